"""Records on their way to Kafka."""

import time
from collections.abc import Callable, Iterable, Sized
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec import Struct
from msgspec.structs import astuple

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.failures import Request, TooLargeError, error_of

ANY_PARTITION = -1
_STALL_SECONDS = 15.0
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_HEADER_FRAMING_BYTES = 4


class ProducerRecord(Struct, gc=False):
    """A record to be written."""

    topic: str
    key: str | bytes | None
    value: bytes | None
    partition: int = ANY_PARTITION
    headers: Any = None

    @property
    def size(self) -> int:
        """The bytes of its key, value and headers."""
        key = self.key.encode() if isinstance(self.key, str) else self.key or b""
        headers = (len(name) + len(v) + _HEADER_FRAMING_BYTES for name, v in self.headers or ())
        return len(key) + len(self.value or b"") + sum(headers)


def send(
    producer: Producer,
    records: Iterable[ProducerRecord],
    meanwhile: Callable[[], None] = lambda: None,
) -> Callable[[], None]:
    """Start sending. Returns a function that waits, and fails unless all were acknowledged.

    It waits for as long as the broker goes on taking records, and calls `meanwhile` each second.
    """
    failures: list[tuple[str, KafkaError]] = []

    def report(error: KafkaError | None, message: Message) -> None:
        if error:
            failures.append((message.topic() or "", error))

    def wait() -> None:
        try:
            with Request("write", "Write"):
                unsent = _flush(producer, meanwhile, failures)
        except SystemError:
            # The client raises a fatal error and still calls `report`, which Python takes amiss.
            raise TryAgainError("Could not write: the producer has been fenced.") from None
        if failures:
            # One refusal purges the rest of a transaction, and those errors say nothing.
            raise _failure(*min(failures, key=lambda failed: failed[1].code() < 0))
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
                raise _failure(topic, error_of(exception)) from None
    return wait


def _flush(producer: Producer, meanwhile: Callable[[], None], failures: Sized) -> int:
    """Returns how many records were left when the broker stopped taking them."""
    fewest, moved_at = None, time.monotonic()
    # After a failure, the records behind it may stay queued until the transaction is aborted.
    while (unsent := producer.flush(1)) and not failures:
        if unsent != fewest:
            fewest, moved_at = unsent, time.monotonic()
        elif time.monotonic() > moved_at + _STALL_SECONDS:
            break
        meanwhile()
    return unsent


def _failure(topic: str, error: KafkaError) -> Exception:
    if error.code() in _TOO_LARGE:
        return TooLargeError(topic)
    return Request(f'write to "{topic}"', "Write").failure(error)
