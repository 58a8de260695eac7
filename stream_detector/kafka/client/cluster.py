"""Questions and one-off requests to a Kafka cluster."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from confluent_kafka import (
    Consumer,
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

from stream_detector.config.kafka import KafkaSettings
from stream_detector.errors import TryAgainError, UserError, did_you_mean
from stream_detector.kafka.client.clients import Clients
from stream_detector.kafka.client.failures import (
    UNSUPPORTED,
    Request,
    error_of,
    refusal,
    unreachable,
)
from stream_detector.kafka.client.members import ask_for_members
from stream_detector.kafka.client.pool import Pool
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.kafka.client.size_limits import SizeLimits

Offsets = dict[int, int]  # by partition
TIMEOUT = 5.0
BROKER_DEFAULT = -1
_FIRST_ANSWER_SECONDS = (1, 4, 15)  # short at first, so that a refused login is soon reported
_NO_MEMBERS = (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD)
_ZERO_ID = "AAAAAAAAAAAAAAAAAAAAAA"  # every topic's, until the brokers' protocol is that of 2.8


class TopicInfo(NamedTuple):
    """A topic as the broker describes it."""

    id: str  # differs when the topic is deleted and made again; "" if the broker has none for it
    partitions: int
    replicas: int = 1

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
        self._settings, self.brokers = settings, settings.brokers
        clients = Clients(settings, group)
        self._admin = clients.admin()
        self._use(clients, partial(_topic_config, self._admin))

    def _use(self, clients: Clients, config_of: Callable[[str], Mapping[str, str]]) -> None:
        # Nothing here refers back to this object, so its clients close as soon as it is dropped.
        self.clients, self.config_of = clients, config_of
        self.limits = SizeLimits(config_of)
        self._readers = Pool[bool, Consumer](clients.reader, end=lambda reader: reader.close())
        self._producers = Pool[int, Producer](
            lambda batch_bytes: clients.producer(batch_bytes=batch_bytes),
            end=lambda producer: producer.purge(blocking=False),  # or it would write them later
        )

    def connect(self, topic: str) -> TopicInfo | None:
        """Describe a topic as the first request. Fails, with the cause, if no broker answers."""
        clients = self.clients
        for seconds in _FIRST_ANSWER_SECONDS:
            try:
                info = self.describe(topic, seconds)
                clients.connected()
                return info
            except TryAgainError as error:
                self._admin.poll(0)
                reason = clients.last_error.str() if clients.last_error else str(error)
            if clients.last_error and (cause := refusal(clients.last_error)):
                raise UserError(cause)
            if clients.all_down and seconds > _FIRST_ANSWER_SECONDS[0]:
                break
        raise unreachable(self.brokers, reason)

    def require(self, topic: str) -> TopicInfo:
        """Connect, and describe a topic that the user named."""
        if info := self.connect(topic):
            return info
        hint = ""
        with suppress(KafkaException):  # a large cluster may not list them all in time
            hint = did_you_mean(topic, self._admin.list_topics(timeout=TIMEOUT).topics)
        raise UserError(f'There is no topic "{topic}" at {self.brokers}.{hint}')

    def describe(self, topic: str, timeout: float = TIMEOUT) -> TopicInfo | None:
        asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=timeout)
        try:
            found = asked[topic].result()
        except KafkaException as exception:
            if error_of(exception).code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise Request(f'describe "{topic}"', "Describe").failure(error_of(exception)) from None
        topic_id = str(found.topic_id)
        # A partition that is being moved has extra replicas.
        replicas = min((len(partition.replicas) for partition in found.partitions), default=1)
        return TopicInfo("" if topic_id == _ZERO_ID else topic_id, len(found.partitions), replicas)

    def partition_count(self, topic: str) -> int:
        """A missing topic counts as one, so that the next request says that it is missing."""
        info = self.describe(topic)
        return info.partitions if info else 1

    def create(
        self, topic: str, partitions: int, config: Mapping[str, str], replicas: int = BROKER_DEFAULT
    ) -> None:
        """Raises KafkaException if the broker refuses."""
        wanted = NewTopic(topic, partitions, replicas, config=dict(config))
        try:
            self._admin.create_topics([wanted], request_timeout=6 * TIMEOUT)[topic].result()
        except KafkaException as exception:
            if error_of(exception).code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
        deadline = time.monotonic() + TIMEOUT
        while not self.describe(topic) and time.monotonic() < deadline:
            time.sleep(0.02)

    def members(self) -> dict[str, str]:
        """The client id of each member of our group, by member id. It takes half a second."""
        return ask_for_members(self._settings, self.clients.group)

    def may_have_members(self) -> bool:
        """False if our group surely has none."""
        with Request("list the groups", "Describe"):
            found = self._admin.list_consumer_groups(request_timeout=TIMEOUT).result()
        states = [each.state for each in found.valid if each.group_id == self.clients.group]
        return states[0] not in _NO_MEMBERS if states else bool(found.errors)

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
        with request, self._readers.borrow(True) as reader:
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
        with request, self._readers.borrow(committed_only) as reader:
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
            reader.unassign()
            reader.poll(0)  # frees what was fetched past the ends

    def read_all(self, topic: str) -> Iterator[Message]:
        """What a topic holds now; nothing if missing."""
        if info := self.describe(topic):
            ends = self.end_offsets(topic, range(info.partitions))
            yield from self.read(topic, self.first_offsets(topic, ends), ends)

    @contextmanager
    def writing(self, topics: set[str]) -> Iterator[Producer]:
        """A producer whose batches fit these topics, outside any transaction."""
        batch_bytes = self.limits.batch_bytes(topics)
        with self.limits.learning(), self._producers.borrow(batch_bytes) as producer:
            yield producer

    def write(
        self, records: Iterable[ProducerRecord], meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """Produce, outside any transaction, and wait until the broker has it all."""
        records = list(records)
        with self.writing({record.topic for record in records}) as producer:
            send(producer, records, meanwhile)()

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


def _topic_config(admin: AdminClient, topic: str) -> dict[str, str]:
    """Empty if the broker has no such request, as Azure Event Hubs may not."""
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
    try:
        found = admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result()
    except KafkaException as exception:
        error = error_of(exception)
        if error.code() in UNSUPPORTED:
            return {}
        request = Request(f'describe the configuration of "{topic}"', "DescribeConfigs")
        raise request.failure(error) from None
    return {name: entry.value for name, entry in found.items() if entry.value is not None}
