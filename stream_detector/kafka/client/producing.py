"""Records on their way to Kafka."""

from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec import Struct
from msgspec.structs import astuple

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.failures import Request, error_of

ANY_PARTITION = -1
_FLUSH_TIMEOUT = 15.0


class ProducerRecord(Struct, gc=False):
    """A record to be written."""

    topic: str
    key: str | bytes | None
    value: bytes | None
    partition: int = ANY_PARTITION
    headers: Any = None


def send(producer: Producer, records: Iterable[ProducerRecord]) -> Callable[[], None]:
    """Start sending. Returns a function that waits, and fails unless all were acknowledged."""
    failures: list[tuple[str | None, KafkaError]] = []

    def report(error: KafkaError | None, message: Message) -> None:
        if error:
            failures.append((message.topic(), error))

    def wait() -> None:
        try:
            with Request("write", "Write"):
                unsent = producer.flush(_FLUSH_TIMEOUT)
        except SystemError:
            # The client raises a fatal error and still calls `report`, which Python takes amiss.
            raise TryAgainError("Could not write: the producer has been fenced.") from None
        if failures:
            # One refusal purges the rest of a transaction, and those errors say nothing.
            topic, error = min(failures, key=lambda failed: failed[1].code() < 0)
            raise Request(f'write to "{topic}"', "Write").failure(error)
        if unsent:
            raise TryAgainError("Could not write: the broker does not answer.")

    for topic, key, value, partition, headers in map(astuple, records):
        while True:
            try:
                # By position, as keywords would take longer than all the rest.
                producer.produce(topic, value, key, partition, report, None, 0, headers)
                break
            except BufferError:
                wait()
            except KafkaException as exception:
                wait()
                raise Request(f'write to "{topic}"', "Write").failure(error_of(exception)) from None
    return wait
