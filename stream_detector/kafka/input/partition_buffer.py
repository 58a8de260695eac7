"""One partition's records that have been fetched and not yet taken."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from stream_detector.arrays import Ints

_BYTES_PER_RECORD = 64


class _Queue:
    """Kept in the pieces in which it came, so that taking from the front moves little."""

    def __init__(self) -> None:
        self.pieces: deque[list[Any]] = deque()

    def first(self, count: int) -> Iterator[Any]:
        return islice(chain.from_iterable(self.pieces), count)

    def drop(self, count: int) -> None:
        while self.pieces and count >= len(self.pieces[0]):
            count -= len(self.pieces.popleft())
        if self.pieces:
            del self.pieces[0][:count]


class PartitionBuffer:
    """A queue of records in columns. It covers the offsets from `position` up to `fetched`."""

    def __init__(self, offset: int) -> None:
        self.position = offset  # all before it has been taken
        self.fetched = offset
        self.caught_up = False
        self.values, self.keys = _Queue(), _Queue()
        self._offsets, self._timestamps = bytearray(), bytearray()  # these too drop a front cheaply
        self._record_bytes = 0

    def __len__(self) -> int:
        return len(self._offsets) // 8

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return len(self) * self._record_bytes

    def add(
        self, values: list[bytes], keys: list[bytes | None], offsets: Ints, timestamps: Ints
    ) -> None:
        sample = values[:: 1 + len(values) // 16]
        self._record_bytes = _BYTES_PER_RECORD + sum(map(len, sample)) // len(sample)
        self.values.pieces.append(values)
        self.keys.pieces.append(keys)
        self._offsets += offsets.data
        self._timestamps += timestamps.data
        self.fetched = int(offsets[-1]) + 1

    def count_before(self, end: int) -> int:
        return bisect_left(memoryview(self._offsets).cast("q"), end)

    def offset_at(self, index: int) -> int:
        return memoryview(self._offsets).cast("q")[index]

    def offsets(self, count: int) -> Ints:
        return np.frombuffer(self._offsets[: 8 * count], np.int64)

    def timestamps(self, count: int) -> Ints:
        return np.frombuffer(self._timestamps[: 8 * count], np.int64)

    def drop_before(self, end: int) -> None:
        count = self.count_before(end)
        self.values.drop(count)
        self.keys.drop(count)
        del self._offsets[: 8 * count], self._timestamps[: 8 * count]
        self.position = max(self.position, end)
