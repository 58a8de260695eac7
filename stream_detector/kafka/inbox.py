"""A shard's fetched records, and the order in which they are taken.

A batch is the records between two vectors of offsets. Its order is worked out from those
records alone, so that a recovery which is told the vectors gets the same batches again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd, itemgetter

import numpy as np

from stream_detector.arrays import Ints
from stream_detector.events.table import Decoder, Records
from stream_detector.kafka.cluster import Offsets

BATCH_RECORDS = 16_384
BUFFER_BYTES = 64 << 20  # for a whole shard
_LEAST_BUFFER_BYTES = 4 << 20  # for one partition: a few fetches
_BYTES_PER_RECORD = 64
# A wrong timestamp is seen for what it is only once this many records have followed it.
_LOOKAHEAD = 2


@dataclass(slots=True)
class Chunk:
    """Kafka records, as columns."""

    values: list[bytes]
    keys: list[bytes | None]  # empty unless the settings use them
    partitions: Ints
    offsets: Ints
    timestamps: Ints  # in milliseconds; negative for none

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Chunk":
        arrays = self.partitions[part], self.offsets[part], self.timestamps[part]
        return Chunk(self.values[part], self.keys[part], *arrays)

    @staticmethod
    def join(chunks: Sequence["Chunk"]) -> "Chunk":
        if len(chunks) == 1:
            return chunks[0]
        none = np.empty(0, np.int64)
        return Chunk(
            reduce(iadd, (chunk.values for chunk in chunks), []),
            reduce(iadd, (chunk.keys for chunk in chunks), []),
            np.concatenate([none, *(chunk.partitions for chunk in chunks)]),
            np.concatenate([none, *(chunk.offsets for chunk in chunks)]),
            np.concatenate([none, *(chunk.timestamps for chunk in chunks)]),
        )

    def reordered(self, order: Ints) -> "Chunk":
        if len(order) < 2:
            return self
        pick = itemgetter(*order.tolist())
        return Chunk(
            list(pick(self.values)),
            list(pick(self.keys)) if self.keys else [],
            *(array[order] for array in (self.partitions, self.offsets, self.timestamps)),
        )

    def decode(self, decoder: Decoder) -> Records:
        seconds = np.where(self.timestamps < 0, np.nan, self.timestamps / 1000)
        keys = decoder.decode_keys(self.keys) if self.keys else None
        return Records(decoder.decode(self.values), self.partitions, self.offsets, seconds, keys)


class Lane:
    """One partition's records that have been fetched and not yet taken."""

    def __init__(self, offset: int) -> None:
        self.position = offset  # all before it has been taken
        self.fetched = offset
        self.caught_up = False
        self.held = Chunk.join([])
        self._record_bytes = 0

    @property
    def bytes(self) -> int:
        return len(self.held) * self._record_bytes

    def add(self, chunk: Chunk) -> None:
        sample = chunk.values[:: 1 + len(chunk) // 16]
        self._record_bytes = _BYTES_PER_RECORD + sum(map(len, sample)) // len(sample)
        held = self.held
        held.values += chunk.values
        held.keys += chunk.keys
        held.partitions = np.concatenate([held.partitions, chunk.partitions])
        held.offsets = np.concatenate([held.offsets, chunk.offsets])
        held.timestamps = np.concatenate([held.timestamps, chunk.timestamps])
        self.fetched = int(chunk.offsets[-1]) + 1

    def count_before(self, end: int) -> int:
        return int(self.held.offsets.searchsorted(end))

    def drop_before(self, end: int) -> None:
        held, count = self.held, self.count_before(end)
        del held.values[:count], held.keys[:count]
        held.partitions, held.offsets = held.partitions[count:], held.offsets[count:]
        held.timestamps = held.timestamps[count:]
        self.position = max(self.position, end)


class Inbox:
    def __init__(self, starts: Offsets) -> None:
        self.lanes = {partition: Lane(offset) for partition, offset in sorted(starts.items())}
        self._budget = max(_LEAST_BUFFER_BYTES, BUFFER_BYTES // len(starts))
        self._awaited: Offsets = {}

    @property
    def positions(self) -> Offsets:
        return {partition: lane.position for partition, lane in self.lanes.items()}

    @property
    def drained(self) -> bool:
        return all(lane.caught_up and lane.position >= lane.fetched for lane in self.lanes.values())

    def reached(self, offsets: Offsets) -> bool:
        return all(lane.position >= offsets.get(p, 0) for p, lane in self.lanes.items())

    def wants(self, partition: int, fetching: bool) -> bool:
        """Whether to fetch more. A full lane stays stopped until it is half empty."""
        lane = self.lanes[partition]
        needed = len(lane.held) <= _LOOKAHEAD or lane.fetched < self._awaited.get(partition, 0)
        return needed or lane.bytes < (self._budget if fetching else self._budget // 2)

    def holds(self, ends: Offsets) -> bool:
        """Whether all before `ends` has been fetched. If not, it will be."""
        self._awaited = ends
        return all(self.lanes[partition].fetched >= end for partition, end in ends.items())

    def next_ends(self, limits: Offsets | None = None) -> Offsets:
        """Where the next batch should end, for each partition that would move."""
        look = max(64, BATCH_RECORDS // max(1, sum(bool(x.held) for x in self.lanes.values())))
        merging = len(self.lanes) > 1
        seen: dict[int, tuple[Ints, int]] = {}
        horizon: tuple[int, int] | None = None
        for partition, lane in self.lanes.items():
            stop = lane.fetched if limits is None else min(lane.fetched, limits[partition])
            complete = lane.caught_up if limits is None else stop == limits[partition]
            count = lane.count_before(stop)
            if count > look:
                count, stop, complete = look, int(lane.held.offsets[look]), False
            ranks = _merge_ranks(lane.held.timestamps[:count])
            seen[partition] = ranks, stop
            if merging and not complete:
                if count <= _LOOKAHEAD:
                    return {}  # it has lag, so more is on its way
                last = int(ranks[-1 - _LOOKAHEAD]), partition
                horizon = min(horizon or last, last)
        ends: Offsets = {}
        for partition, (ranks, stop) in seen.items():
            lane = self.lanes[partition]
            if horizon and len(ranks):
                count = int(ranks.searchsorted(horizon[0] + (partition <= horizon[1])))
                stop = int(lane.held.offsets[count]) if count < len(ranks) else stop
            if stop > lane.position:
                ends[partition] = stop
        return ends

    def batch(self, ends: Offsets) -> Chunk:
        """The records before `ends`, merged by timestamp. They stay here until `advance`."""
        lanes = [(self.lanes[partition], end) for partition, end in sorted(ends.items())]
        parts = [lane.held[: lane.count_before(end)] for lane, end in lanes]
        chunk = Chunk.join(parts)
        if len(parts) < 2:
            return chunk
        ranks = np.concatenate([_merge_ranks(part.timestamps) for part in parts])
        return chunk.reordered(ranks.argsort(kind="stable"))

    def advance(self, ends: Offsets) -> None:
        for partition, end in ends.items():
            self.lanes[partition].drop_before(end)


def _merge_ranks(timestamps: Ints) -> Ints:
    """Timestamps made to ascend. One in the far past or future takes its neighbour's place."""
    ranks = timestamps.copy()
    np.maximum(timestamps[1:], timestamps[:-1], out=ranks[1:])
    return np.minimum.accumulate(ranks[::-1])[::-1]
