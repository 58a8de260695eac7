"""The control topic: where alerts began, and each decision about ε.

Every record has a key of its own, so compaction removes none and all copies read one order.
"""

import logging
import time
from collections.abc import Iterable
from datetime import datetime
from uuid import uuid4

import msgspec
from confluent_kafka import Consumer, Message, TopicPartition

from stream_detector.config import Settings
from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.cluster import Cluster, Offsets, TopicInfo
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.control.thresholds import (
    ControlRecord,
    SettingsRecord,
    ThresholdHistory,
    ThresholdRecord,
)

log = logging.getLogger(__name__)

_MOST_TIMES_MISSING = 30  # a broker that has just started may not know it for a moment


class StartRecord(ControlRecord, tag="start"):
    """`kafka.start`, resolved once. Otherwise an early crash would move it and lose events."""

    topic: str
    topic_id: str
    generation: int
    offsets: Offsets

    def offsets_for(self, partitions: Iterable[int]) -> Offsets:
        """A partition that was added later starts at its beginning."""
        return {partition: self.offsets.get(partition, 0) for partition in partitions}


_DECODER = msgspec.json.Decoder(StartRecord | SettingsRecord | ThresholdRecord)


class ControlTopic:
    """Appends to the control topic, and keeps what its records say so far."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self.starts: list[StartRecord] = []
        self.thresholds = ThresholdHistory()
        self.position = 0  # the offset of the next record
        self._consumer: Consumer | None = None
        self._id, self._times_missing = "", 0

    def catch_up(self) -> None:
        """Read all that the topic holds now."""
        cluster, topic = self._cluster, self._topic
        start = {0: max(self.position, cluster.first_offsets(topic, [0])[0])}
        for message in cluster.read(topic, start, cluster.end_offsets(topic, [0])):
            self._take(message)

    def append(self, record: ControlRecord) -> None:
        """Write a record, and read up to it."""
        value = msgspec.json.encode(record)
        self._cluster.write([ProducerRecord(self._topic, uuid4().hex, value, partition=0)])
        self.catch_up()

    def poll(self) -> None:
        """Take up what has been written since, without waiting."""
        if self._consumer is None:
            self._consumer = self._cluster.clients.reader(wait_ms=500)
            self._consumer.assign([TopicPartition(self._topic, 0, self.position)])
        while (message := self._consumer.poll(0)) is not None:
            if not message.error():
                self._take(message)

    def require_same(self, info: TopicInfo | None) -> None:
        """Given the topic as the broker now describes it. Only a new start can follow a new one."""
        self._times_missing = 0 if info else self._times_missing + 1
        if self._times_missing > _MOST_TIMES_MISSING or (info and not info.may_be(self._id)):
            raise UserError(
                f'"{self._topic}" has been deleted, and with it the history of ε. Start this copy '
                "again, and give it any tuned ε with `threshold set`."
            )
        if info and info.id:
            self._id = info.id

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    @property
    def next_generation(self) -> int:
        """Counts the times that the input topic has been made. Alert ids include it."""
        return 1 + max((start.generation for start in self.starts), default=0)

    def find_start(self, topic: TopicInfo) -> StartRecord | None:
        """The first with the topic's id or, where ids are unknown, of the last generation."""
        named = [start for start in self.starts if topic.id and start.topic_id == topic.id]
        latest = [start for start in self.starts if start.generation == self.next_generation - 1]
        if not named and all(topic.may_be(start.topic_id) for start in latest):
            named = latest
        return named[0] if named else None

    def start_of(self, settings: Settings, topic: TopicInfo) -> StartRecord:
        """Where alerts begin on the input topic, which is recorded now if no copy has yet."""
        if other := next((s.topic for s in self.starts if s.topic != settings.topic), None):
            raise UserError(
                f'The group "{settings.group}" belongs to a detector of the topic "{other}". '
                "Give this one a kafka.group of its own."
            )
        if not (start := self.find_start(topic)):
            self.append(self._new_start(settings, topic))
        elif topic.id and topic.id != start.topic_id:  # an upgrade of the brokers has given it one
            self.append(msgspec.structs.replace(start, topic_id=topic.id, time=time.time()))
        if start := self.find_start(topic):
            return start
        raise TryAgainError(f'"{self._topic}" does not yet show what was written to it.')

    def _new_start(self, settings: Settings, topic: TopicInfo) -> StartRecord:
        name, partitions, start = settings.topic, range(topic.partitions), settings.kafka.start
        if self.starts:
            log.error('"%s" was deleted and made again. Learning afresh from its beginning.', name)
            offsets = self._cluster.first_offsets(name, partitions)
        elif isinstance(start, datetime):
            offsets = self._cluster.offsets_at(name, partitions, start.timestamp())
        elif start == "earliest":
            offsets = self._cluster.first_offsets(name, partitions)
        else:
            offsets = self._cluster.end_offsets(name, partitions)
        return StartRecord(name, topic.id, self.next_generation, offsets, time=time.time())

    def _take(self, message: Message) -> None:
        offset = message.offset() or 0
        if offset < self.position:
            return
        self.position = offset + 1
        try:
            record = _DECODER.decode(message.value() or b"")
            if isinstance(record, StartRecord):
                record.check()
                self.starts.append(record)
            else:
                self.thresholds.add(record)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            log.error('Ignoring offset %d of "%s": %s.', offset, self._topic, error)
