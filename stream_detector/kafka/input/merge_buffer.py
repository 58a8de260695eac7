"""A shard's fetched records, and the order in which they are taken.

A batch is the records between two vectors of offsets. Its order is worked out from those
records alone, so that a recovery which is told the vectors gets the same batches again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_detector.arrays import Ints, pick
from stream_detector.events.table import Decoder, Records
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.kafka.input.partition_buffer import PartitionBuffer

BATCH_RECORDS = 16_384
_BATCH_BYTES = 6 << 20  # as a record may hold an event for every few of its bytes
BUFFER_BYTES = 64 << 20  # for a whole shard
_LEAST_BUFFER_BYTES = 4 << 20  # for one partition: a few fetches
# A wrong timestamp is seen for what it is only once this many records have followed it.
_LOOKAHEAD = 2
_NONE = np.empty(0, np.int64)


@dataclass(slots=True)
class RawRecords:
    """A batch of Kafka records as columns, not yet decoded."""

    values: Sequence[bytes]
    keys: Sequence[bytes | None]  # empty unless the settings use them
    partitions: Ints
    offsets: Ints
    timestamps: Ints  # in milliseconds; negative for none


_Decoded = tuple[RawRecords, Records | None]


class MergeBuffer:
    """Cuts a shard's partitions into batches by timestamp, waiting only for those with lag."""

    def __init__(self, starts: Offsets) -> None:
        self.partitions = {p: PartitionBuffer(offset) for p, offset in sorted(starts.items())}
        self._budget = max(_LEAST_BUFFER_BYTES, BUFFER_BYTES // len(starts))
        self._awaited: Offsets = {}
        self._ahead: tuple[Offsets, _Decoded] | None = None  # the next batch, and its ends

    @property
    def positions(self) -> Offsets:
        return {partition: part.position for partition, part in self.partitions.items()}

    @property
    def drained(self) -> bool:
        parts = self.partitions.values()
        return all(part.caught_up and part.position >= part.fetched for part in parts)

    @property
    def wants_more(self) -> bool:
        """Whether the next batch would be larger for fetching more."""
        share = self._share_of_batch()
        return any(len(part) <= share and not part.caught_up for part in self.partitions.values())

    @property
    def may_miss_records(self) -> bool:
        """Whether the merge takes a partition for caught up, and there is room to make sure."""
        parts = self.partitions.values()
        idle = len(parts) > 1 and any(part.caught_up and not part for part in parts)
        return idle and sum(part.size for part in parts) < BUFFER_BYTES

    @property
    def record_count(self) -> int:
        return sum(map(len, self.partitions.values()))

    def reached(self, offsets: Offsets) -> bool:
        return all(part.position >= offsets.get(p, 0) for p, part in self.partitions.items())

    def wants(self, partition: int, fetching: bool) -> bool:
        """Whether to fetch more. A full partition stays stopped until it is half empty."""
        part = self.partitions[partition]
        needed = len(part) <= _LOOKAHEAD or part.fetched < self._awaited.get(partition, 0)
        return needed or part.size < (self._budget if fetching else self._budget // 2)

    def has_fetched(self, ends: Offsets) -> bool:
        """Whether all before `ends` has been fetched. If not, it will be."""
        self._awaited = ends
        return all(self.partitions[partition].fetched >= end for partition, end in ends.items())

    def next_ends(self, limits: Offsets | None = None) -> Offsets:
        """Where the next batch should end, for each partition that would move."""
        if self._ahead:
            return self._ahead[0]
        share, merging = self._share_of_batch(), len(self.partitions) > 1
        seen: dict[int, tuple[Ints, int]] = {}
        horizon: tuple[int, int] | None = None
        for partition, part in self.partitions.items():
            stop = part.fetched if limits is None else min(part.fetched, limits[partition])
            complete = part.caught_up if limits is None else stop == limits[partition]
            count = part.count_before(stop)
            if count > share:
                count, stop, complete = share, part.offset_at(share), False
            ranks = _merge_ranks(part.timestamps(count)) if merging else _NONE
            seen[partition] = ranks, stop
            if merging and not complete:
                if count <= _LOOKAHEAD:
                    return {}  # it has lag, so more is on its way
                last = int(ranks[-1 - _LOOKAHEAD]), partition
                horizon = min(horizon or last, last)
        ends: Offsets = {}
        for partition, (ranks, stop) in seen.items():
            part = self.partitions[partition]
            if horizon and len(ranks):
                count = int(ranks.searchsorted(horizon[0] + (partition <= horizon[1])))
                stop = part.offset_at(count) if count < len(ranks) else stop
            if stop > part.position:
                ends[partition] = stop
        return ends

    def _batch(self, ends: Offsets) -> RawRecords:
        """The records before `ends`, merged by timestamp."""
        counts = {p: self.partitions[p].count_before(end) for p, end in sorted(ends.items())}
        values: list[bytes] = []
        keys: list[bytes | None] = []
        offsets, stamps = [_NONE], [_NONE]
        for partition, count in counts.items():
            part = self.partitions[partition]
            values += part.values.first(count)
            keys += part.keys.first(count)
            offsets.append(part.offsets(count))
            stamps.append(part.timestamps(count))
        partitions = np.array([*counts], np.int64).repeat([*counts.values()])
        all_offsets, timestamps = np.concatenate(offsets), np.concatenate(stamps)
        if np.count_nonzero(list(counts.values())) < 2:
            return RawRecords(values, keys, partitions, all_offsets, timestamps)
        order = np.concatenate([_merge_ranks(each) for each in stamps]).argsort(kind="stable")
        places = order.tolist()
        merged, merged_keys = pick(values, places), pick(keys, places) if keys else []
        return RawRecords(
            merged, merged_keys, partitions[order], all_offsets[order], timestamps[order]
        )

    def take(self, ends: Offsets, decoder: Decoder) -> _Decoded:
        """Remove a batch, and decode it unless it is empty. If the decoder fails, it stays."""
        ahead, self._ahead = self._ahead, None
        decoded = ahead[1] if ahead and ahead[0] == ends else self._decode(ends, decoder)
        for partition, end in ends.items():
            self.partitions[partition].drop_before(end)
        return decoded

    def decode_ahead(self, decoder: Decoder, least: int) -> bool:
        """Get the next batch ready for `take`, if it is not yet, and has `least` records."""
        if self._ahead or self.record_count < least:
            return False
        ends = self.next_ends()
        if sum(self.partitions[p].count_before(end) for p, end in ends.items()) >= least:
            self._ahead = ends, self._decode(ends, decoder)
        return self._ahead is not None

    def _decode(self, ends: Offsets, decoder: Decoder) -> _Decoded:
        batch = self._batch(ends)
        if not batch.values:
            return batch, None
        seconds = np.where(batch.timestamps < 0, np.nan, batch.timestamps / 1000)
        keys = decoder.decode_keys(batch.keys) if batch.keys else None
        table = decoder.decode(batch.values)
        return batch, Records(table, batch.partitions, batch.offsets, seconds, keys)

    def _share_of_batch(self) -> int:
        parts = [part for part in self.partitions.values() if part]
        by_count = max(64, BATCH_RECORDS // max(1, len(parts)))
        by_size = _BATCH_BYTES // max(1, sum(part.size // len(part) for part in parts))
        return min(by_count, max(2 * _LOOKAHEAD, by_size))


def _merge_ranks(timestamps: Ints) -> Ints:
    """Timestamps made to ascend. One in the far past or future takes its neighbour's place."""
    ranks = timestamps.copy()
    np.maximum(timestamps[1:], timestamps[:-1], out=ranks[1:])
    return np.minimum.accumulate(ranks[::-1])[::-1]
