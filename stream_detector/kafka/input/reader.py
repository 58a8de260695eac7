"""Fetches the input topic into buffers."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, TopicPartition

from stream_detector.arrays import Ints, to_integers
from stream_detector.config import Settings
from stream_detector.config.input import RECORD_KEY
from stream_detector.errors import TryAgainError
from stream_detector.events.plan import plan_fields
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.failures import Request
from stream_detector.kafka.input.merge_buffer import BATCH_RECORDS, MergeBuffer
from stream_detector.kafka.input.partition_buffer import PartitionBuffer

# Few enough that their messages are made, read and freed within the processor's cache.
_RECORDS_AT_ONCE = 2048
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)


class Reader:
    """One consumer, assigned to whichever partitions the buffers that it is given have room for."""

    def __init__(
        self, cluster: Cluster, settings: Settings, on_gap: Callable[[int, int, int], None]
    ) -> None:
        """`on_gap(partition, start, end)` is told of offsets that retention has removed."""
        self._cluster, self._topic, self._on_gap = cluster, settings.topic, on_gap
        self._request = Request(f'read "{self._topic}"', "Read")
        self._with_keys = RECORD_KEY in plan_fields(settings).fields
        self._consumer = cluster.clients.reader()
        self._fetching: dict[int, MergeBuffer] = {}
        self._emptied = True  # the client's queue, by the last fetch

    def wait(self, buffers: Sequence[MergeBuffer], timeout: float) -> int:
        """Return as soon as one record or notice has come, with how many did."""
        with self._request:
            self._assign(buffers)
            return self._take(1, timeout)

    def fetch(self, buffers: Sequence[MergeBuffer], timeout: float) -> int:
        """Take about a batch of records, waiting only for the first few. Returns how many came.

        What no batch needs yet is left with the client, where it costs nothing.
        """
        with self._request:
            self._assign(buffers)
            # After a lull, any partition's records may be further back in the client's queue.
            rested = [b for b in buffers if self._emptied and b.record_count < _RECORDS_AT_ONCE]
            total = count = self._take(_RECORDS_AT_ONCE, timeout)
            while count == _RECORDS_AT_ONCE:
                done = total >= BATCH_RECORDS or not any(b.wants_more for b in buffers)
                if done and not any(buffer.may_miss_records for buffer in rested):
                    break
                count = self._take(_RECORDS_AT_ONCE, 0)
                total += count
        self._emptied = count < _RECORDS_AT_ONCE
        return total

    def close(self) -> None:
        self._consumer.close()

    def _take(self, most: int, timeout: float) -> int:
        messages: list[Any] = self._consumer.consume(most, timeout)
        if not messages:
            return 0
        stamps, start = to_integers([message.timestamp()[1] for message in messages]), 0
        for position in np.flatnonzero(stamps < 0).tolist():  # a notice has no timestamp
            if messages[position].error():
                self._deliver(messages[start:position], stamps[start:position])
                self._handle(messages[position])
                start = position + 1
        self._deliver(messages[start:] if start else messages, stamps[start:])
        return len(messages)

    def _assign(self, buffers: Iterable[MergeBuffer]) -> None:
        fetching = self._fetching
        wanted = {
            partition: buffer
            for buffer in buffers
            for partition in buffer.partitions
            if buffer.wants(partition, fetching.get(partition) is buffer)
        }
        if wanted == fetching:
            return
        self._stop([p for p, buffer in fetching.items() if wanted.get(p) is not buffer])
        new = {p: buffer.partitions[p] for p, buffer in wanted.items() if p not in fetching}
        for part in new.values():
            part.caught_up = False
        starts = [TopicPartition(self._topic, p, part.fetched) for p, part in new.items()]
        self._consumer.incremental_assign(starts)
        self._fetching = wanted

    def _stop(self, partitions: list[int]) -> None:
        if partitions:
            self._consumer.incremental_unassign(
                [TopicPartition(self._topic, p) for p in partitions]
            )
        for partition in partitions:
            self._fetching.pop(partition).partitions[partition].caught_up = False

    def _deliver(self, messages: list[Any], stamps: Ints) -> None:
        end = 0
        for partition, same in groupby(messages, type(messages[0]).partition) if messages else ():
            run = list(same)
            end += len(run)
            if not (buffer := self._fetching.get(partition)):
                continue
            part = buffer.partitions[partition]
            # What was fetched before a stop may come again after it.
            if run[0].offset() < part.fetched:
                run = [message for message in run if message.offset() >= part.fetched]
            if run:
                self._add(partition, part, run, stamps[end - len(run) : end])

    def _add(self, partition: int, part: PartitionBuffer, run: list[Any], stamps: Ints) -> None:
        first, last = run[0].offset(), run[-1].offset()
        gapless = last - first == len(run) - 1
        offsets = np.arange(first, last + 1) if gapless else to_integers([m.offset() for m in run])
        values = list(map(type(run[0]).value, run))
        if not all(values):
            values = [value or b"" for value in values]
        keys = [message.key() for message in run] if self._with_keys else []
        part.add(values, keys, offsets, stamps)
        known = TopicPartition(self._topic, partition)
        _, high = self._consumer.get_watermark_offsets(known, cached=True)
        part.caught_up = 0 <= high <= part.fetched

    def _handle(self, message: Any) -> None:
        error, partition = message.error(), message.partition()
        buffer = self._fetching.get(partition)
        if error.code() == KafkaError._PARTITION_EOF:
            if buffer:  # the offset is past any transaction markers
                part = buffer.partitions[partition]
                part.fetched, part.caught_up = max(part.fetched, message.offset()), True
        elif error.code() not in _OUT_OF_RANGE:
            raise self._request.failure(error)
        elif buffer:
            part = buffer.partitions[partition]
            first = self._cluster.first_offsets(self._topic, [partition])[partition]
            if first <= part.fetched:
                raise TryAgainError(f'"{self._topic}" no longer reaches offset {part.fetched}.')
            self._on_gap(partition, part.fetched, first)
            self._stop([partition])
            part.fetched = first
