"""Fetches the input topic into inboxes."""

import logging
import struct
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, TopicPartition

from stream_detector.arrays import Ints
from stream_detector.config import Settings
from stream_detector.config.input import RECORD_KEY
from stream_detector.errors import TryAgainError
from stream_detector.events.extract import wanted_fields
from stream_detector.kafka.cluster import Cluster
from stream_detector.kafka.failures import attempt, failure
from stream_detector.kafka.inbox import Chunk, Inbox

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 16_384
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)


class Reader:
    def __init__(
        self, cluster: Cluster, settings: Settings, on_gap: Callable[[int, int, int], None]
    ) -> None:
        """`on_gap(partition, start, end)` is told of offsets that retention has removed."""
        self._cluster, self._topic, self._on_gap = cluster, settings.topic, on_gap
        self._with_keys = RECORD_KEY in wanted_fields(settings)
        self._consumer = cluster.clients.reader()
        self._fetching: dict[int, Inbox] = {}

    def fetch(self, inboxes: Iterable[Inbox], timeout: float, most: int = _RECORDS_AT_ONCE) -> int:
        """Wait up to `timeout` for `most` records. Returns how many records and notices came."""
        with attempt(f'read "{self._topic}"'):
            self._follow(inboxes)
            messages: list[Any] = self._consumer.consume(most, timeout)
        if not messages:
            return 0
        stamps, start = _integers([message.timestamp()[1] for message in messages]), 0
        for position in np.flatnonzero(stamps < 0).tolist():  # a notice has no timestamp
            if messages[position].error():
                self._deliver(messages[start:position], stamps[start:position])
                self._handle(messages[position])
                start = position + 1
        self._deliver(messages[start:] if start else messages, stamps[start:])
        return len(messages)

    def close(self) -> None:
        self._consumer.close()

    def _follow(self, inboxes: Iterable[Inbox]) -> None:
        fetching = self._fetching
        wanted = {
            partition: inbox
            for inbox in inboxes
            for partition in inbox.lanes
            if inbox.wants(partition, fetching.get(partition) is inbox)
        }
        if wanted == fetching:
            return
        self._stop([p for p, inbox in fetching.items() if wanted.get(p) is not inbox])
        new = {p: inbox.lanes[p] for p, inbox in wanted.items() if p not in fetching}
        for lane in new.values():
            lane.caught_up = False
        starts = [TopicPartition(self._topic, p, lane.fetched) for p, lane in new.items()]
        self._consumer.incremental_assign(starts)
        self._fetching = wanted

    def _stop(self, partitions: list[int]) -> None:
        if partitions:
            self._consumer.incremental_unassign(
                [TopicPartition(self._topic, p) for p in partitions]
            )
        for partition in partitions:
            lane = self._fetching.pop(partition).lanes[partition]
            lane.caught_up = False

    def _deliver(self, messages: list[Any], stamps: Ints) -> None:
        partitions = _integers([message.partition() for message in messages])
        starts = np.flatnonzero(np.diff(partitions, prepend=-1)).tolist()
        for start, end in pairwise([*starts, len(messages)]):
            run = messages[start:end] if len(starts) > 1 else messages
            first, last = run[0].offset(), run[-1].offset()
            gapless = last - first == len(run) - 1
            offsets = (
                np.arange(first, last + 1) if gapless else _integers([m.offset() for m in run])
            )
            values = [message.value() or b"" for message in run]
            keys = [message.key() for message in run] if self._with_keys else []
            self._add(Chunk(values, keys, partitions[start:end], offsets, stamps[start:end]))

    def _add(self, chunk: Chunk) -> None:
        partition = int(chunk.partitions[0])
        if inbox := self._fetching.get(partition):
            lane = inbox.lanes[partition]
            # What was fetched before a stop may come again after it.
            repeated = int(chunk.offsets.searchsorted(lane.fetched))
            if repeated < len(chunk):
                lane.add(chunk[repeated:] if repeated else chunk)
                known = TopicPartition(self._topic, partition)
                _, high = self._consumer.get_watermark_offsets(known, cached=True)
                lane.caught_up = 0 <= high <= lane.fetched

    def _handle(self, message: Any) -> None:
        error, partition = message.error(), message.partition()
        inbox = self._fetching.get(partition)
        if error.code() == KafkaError._PARTITION_EOF:
            if inbox:  # the offset is past any transaction markers
                lane = inbox.lanes[partition]
                lane.fetched, lane.caught_up = max(lane.fetched, message.offset()), True
        elif error.code() not in _OUT_OF_RANGE:
            raise failure(f'read "{self._topic}"', error)
        elif inbox:
            lane = inbox.lanes[partition]
            first = self._cluster.first_offsets(self._topic, [partition])[partition]
            if first <= lane.fetched:
                raise TryAgainError(f'"{self._topic}" no longer reaches offset {lane.fetched}.')
            self._on_gap(partition, lane.fetched, first)
            self._stop([partition])
            lane.fetched = first


def _integers(numbers: list[int]) -> Ints:
    return np.frombuffer(struct.pack(f"{len(numbers)}q", *numbers), np.int64)
