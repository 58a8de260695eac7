"""Questions and one-off requests to a Kafka cluster."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, NewTopic, OffsetSpec

from stream_detector.config.kafka import KafkaSettings
from stream_detector.errors import TryAgainError, UserError, did_you_mean
from stream_detector.kafka.client.clients import Clients
from stream_detector.kafka.client.failures import Request, error_of, refusal, unreachable
from stream_detector.kafka.client.producing import ProducerRecord, send

Offsets = dict[int, int]  # by partition
TIMEOUT = 5.0
_ZERO_ID = "AAAAAAAAAAAAAAAAAAAAAA"  # every topic's, until the brokers' protocol is that of 2.8


class TopicInfo(NamedTuple):
    """A topic as the broker describes it."""

    id: str  # differs when the topic is deleted and made again; "" if the broker has none for it
    partitions: int

    def may_be(self, other_id: str) -> bool:
        """Whether this may be the topic that had that id. Only two real ids can tell it is not."""
        return len({self.id, other_id} - {"", _ZERO_ID}) < 2


class Committed(NamedTuple):
    """The group's offset in one partition, and the text stored with it."""

    offset: int
    metadata: str


class Cluster:
    """Each request ends within seconds: with its answer, a TryAgainError or a UserError."""

    def __init__(self, settings: KafkaSettings, group: str) -> None:
        self.brokers = settings.brokers
        self.clients = Clients(settings, group)
        self._admin = self.clients.admin()

    @cached_property
    def snapshot_producer(self) -> Producer:
        """Kept, as connecting takes longer than a small snapshot. For one thread alone."""
        return self.clients.producer()

    def connect(self) -> list[str]:
        """The names of the topics. Fails, with the cause, if no broker answers."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                names = list(self._admin.list_topics(timeout=1).topics)
                self.clients.connected()
                return names
            except KafkaException as exception:
                self._admin.poll(0)
                error = self.clients.last_error or error_of(exception)
            if cause := refusal(error):
                raise UserError(cause)
            if time.monotonic() > deadline:
                raise unreachable(self.brokers, error)

    def require(self, topic: str) -> TopicInfo:
        """Connect, and describe a topic that the user named."""
        names = self.connect()
        if info := self.describe(topic):
            return info
        raise UserError(
            f'There is no topic "{topic}" at {self.brokers}.{did_you_mean(topic, names)}'
        )

    def describe(self, topic: str) -> TopicInfo | None:
        asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)
        try:
            found = asked[topic].result()
        except KafkaException as exception:
            if error_of(exception).code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise Request(f'describe "{topic}"', "Describe").failure(error_of(exception)) from None
        topic_id = str(found.topic_id)
        return TopicInfo("" if topic_id == _ZERO_ID else topic_id, len(found.partitions))

    def partition_count(self, topic: str) -> int:
        """A missing topic counts as one, so that the next request says that it is missing."""
        info = self.describe(topic)
        return info.partitions if info else 1

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        """Raises KafkaException if the broker refuses."""
        wanted = NewTopic(topic, partitions, config=dict(config))
        try:
            self._admin.create_topics([wanted], request_timeout=6 * TIMEOUT)[topic].result()
        except KafkaException as exception:
            if error_of(exception).code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
        deadline = time.monotonic() + TIMEOUT
        while not self.describe(topic) and time.monotonic() < deadline:
            time.sleep(0.02)

    def cleanup_policy(self, topic: str) -> str:
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        with Request(f'describe the configuration of "{topic}"', "DescribeConfigs"):
            found = self._admin.describe_configs([resource], request_timeout=TIMEOUT)[resource]
            return str(found.result()["cleanup.policy"].value)

    def members(self) -> dict[str, str]:
        """The client id of each member of our group, by member id.

        Ask only just after a broker has answered: if this times out, librdkafka may abort.
        """
        group = self.clients.group
        with Request(f'describe the group "{group}"', "Describe"):
            found = self._admin.describe_consumer_groups([group], request_timeout=TIMEOUT)
            return {m.member_id: m.client_id for m in found[group].result().members}

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> Offsets:
        return self._list_offsets(topic, partitions, OffsetSpec.earliest())

    def end_offsets(self, topic: str, partitions: Iterable[int], stable: bool = True) -> Offsets:
        """With `stable`, the end is before any transaction that is still open."""
        return self._list_offsets(topic, partitions, OffsetSpec.latest(), stable)

    def offsets_at(self, topic: str, partitions: Iterable[int], seconds: float) -> Offsets:
        """The first record stamped at or after a time, or else the end."""
        ends = self.end_offsets(topic, partitions)
        spec = OffsetSpec.for_timestamp(max(0, round(seconds * 1000)))
        found = self._list_offsets(topic, ends, spec)
        return {p: end if found[p] < 0 else found[p] for p, end in ends.items()}

    def committed(self, topic: str, partitions: Iterable[int]) -> dict[int, Committed]:
        """The group's offsets, once any transaction that would change them has ended."""
        asked = [TopicPartition(topic, partition) for partition in partitions]
        request = Request(f'read the offsets of the group "{self.clients.group}"', "Describe")
        with request, closing(self.clients.reader()) as reader:
            found = reader.committed(asked, timeout=TIMEOUT)
        if error := next((tp.error for tp in found if tp.error), None):
            raise request.failure(error)
        return {
            tp.partition: Committed(tp.offset, tp.metadata or "") for tp in found if tp.offset >= 0
        }

    def read(
        self, topic: str, starts: Offsets, ends: Offsets, committed_only: bool = True
    ) -> Iterator[Message]:
        """The records between two vectors of offsets, in order within each partition."""
        unread = {p: start for p, start in starts.items() if start < ends[p]}
        if not unread:
            return
        request = Request(f'read "{topic}"', "Read")
        with request, closing(self.clients.reader(committed_only)) as reader:
            reader.assign([TopicPartition(topic, p, start) for p, start in unread.items()])
            while unread:
                message = reader.poll(2 * TIMEOUT)
                if message is None:
                    raise TryAgainError(f'Could not read "{topic}": the broker does not answer.')
                error = message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                partition, offset = message.partition() or 0, message.offset() or 0
                if partition in unread and not error and offset < ends[partition]:
                    yield message
                if error or offset + 1 >= ends[partition]:
                    unread.pop(partition, None)

    def read_all(self, topic: str, most: int = sys.maxsize) -> Iterator[Message]:
        """What a topic holds now, up to the latest `most` of each partition; none if missing."""
        if info := self.describe(topic):
            ends = self.end_offsets(topic, range(info.partitions))
            firsts = self.first_offsets(topic, ends)
            yield from self.read(topic, {p: max(firsts[p], ends[p] - most) for p in ends}, ends)

    def write(self, records: Iterable[ProducerRecord]) -> None:
        """Produce, outside any transaction, and wait until the broker has it all."""
        send(self.clients.producer(), records)()

    def _list_offsets(
        self, topic: str, partitions: Iterable[int], spec: OffsetSpec, stable: bool = True
    ) -> Offsets:
        asked = {TopicPartition(topic, partition): spec for partition in partitions}
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        deadline = time.monotonic() + TIMEOUT
        with Request(f'read the offsets of "{topic}"', "Describe"):
            while asked:
                found = self._admin.list_offsets(
                    asked, isolation_level=level, request_timeout=TIMEOUT
                )
                try:
                    return {tp.partition: answer.result().offset for tp, answer in found.items()}
                except KafkaException:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)  # a new partition takes a moment to get its leader
        return {}
