"""The key table: which row belongs to which key, and the arrays that hold all state."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any, cast

import numpy as np
import orjson
from numpy.typing import DTypeLike, NDArray

from stream_detector.arrays import Ints, Repeats, pick, to_integers

State = dict[str, NDArray[Any]]

_EVICTED_AT_ONCE = 1 / 16  # so that the search for the idlest keys is rare
_FIRST_CAPACITY = 16


class KeyTable:
    """Gives each key a row in every declared array, for at most `limit` keys.

    A row of zeros is a new key. Arrays move when the table grows, so look one up by name
    for each batch. `shared` holds the little state that belongs to no key.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.index: dict[str, int] = {}
        self.keys: list[str | None] = []  # by row; None where the row is free
        self.shared: State = {"keys.events": np.zeros(1, np.int64)}
        self._arrays: State = {}
        self._free: list[int] = []
        self._capacity = min(limit, _FIRST_CAPACITY)
        self.declare("keys.last_event", dtype=np.int64)

    def declare(self, name: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        """Add an array with one entry of `shape` for each key. Snapshots know it by name."""
        self._arrays[name] = np.zeros((self._capacity, *shape), dtype)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][: len(self.keys)]

    def __len__(self) -> int:
        return len(self.index)

    @property
    def bytes_per_key(self) -> int:
        return sum(array[0].nbytes for array in self._arrays.values())

    @property
    def size(self) -> int:
        """The bytes that `export` would copy."""
        return len(self.keys) * self.bytes_per_key

    def find(self, keys: Sequence[str]) -> Ints:
        """The row of each key, or -1. Changes nothing."""
        if isinstance(keys, Repeats):
            return self.find(keys.distinct)[keys.which]
        try:
            return to_integers(pick(self.index, keys))
        except KeyError:
            return to_integers(list(map(self.index.get, keys, repeat(-1))))

    def admit(self, keys: Sequence[str]) -> Ints:
        """Rows for the longest run of `keys` that fits. After a short one, `evict` and go on.

        Eviction thus falls at the same event however the stream is cut into batches.
        """
        rows = self.find(keys)
        if len(unknown := np.flatnonzero(rows < 0)):
            strangers = pick(keys, unknown.tolist())
            new, room = list(dict.fromkeys(strangers)), max(0, self.limit - len(self))
            self._add(new[:room])
            rows[unknown] = self.find(strangers)
            if len(new) > room:
                rows = rows[: unknown[strangers.index(new[room])]]
        events = self.shared["keys.events"]
        np.maximum.at(self["keys.last_event"], rows, np.arange(1, len(rows) + 1) + events[0])
        events += len(rows)
        return rows

    def evict(self) -> tuple[Ints, list[str]]:
        """Drop the keys that have been idle longest, and return their rows and names."""
        count = len(self) - self.limit + max(1, int(self.limit * _EVICTED_AT_ONCE))
        used = np.flatnonzero(self["keys.last_event"])
        rows = used[np.argpartition(self["keys.last_event"][used], count - 1)[:count]]
        keys = self.keys_at(rows)
        for key in keys:
            self.keys[self.index.pop(key)] = None
        for array in self._arrays.values():
            array[rows] = np.zeros((), array.dtype)
        self._free = sorted([*self._free, *rows.tolist()], reverse=True)
        return rows, keys

    def key_at(self, row: int) -> str:
        key = self.keys[row]
        assert key is not None
        return key

    def keys_at(self, rows: Ints) -> list[str]:
        return cast(list[str], list(map(self.keys.__getitem__, rows.tolist())))

    def export(self) -> State:
        """A copy of everything, as arrays of numbers."""
        keys = np.frombuffer(orjson.dumps(self.keys), np.uint8)
        per_key = {
            name: _whole(self[name]).copy().view(array.dtype)
            for name, array in self._arrays.items()
        }
        return {"keys": keys} | per_key | {name: a.copy() for name, a in self.shared.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Take over what `export` gave. An array that it lacks starts as zeros."""
        self.keys = orjson.loads(state["keys"].tobytes())
        self.index = {key: row for row, key in enumerate(self.keys) if key is not None}
        self._free = [row for row, key in enumerate(self.keys) if key is None][::-1]
        self._capacity = max(len(self.keys), 1)
        for name, array in self._arrays.items():
            self.declare(name, *array.shape[1:], dtype=array.dtype)
            if name in state:
                self[name][:] = state[name]
        for name in self.shared.keys() & state.keys():
            self.shared[name][:] = state[name]

    def _add(self, keys: list[str]) -> None:
        reused = [self._free.pop() for _ in keys[: len(self._free)]]
        for row, key in zip(reused, keys, strict=False):
            self.keys[row] = key
        first = len(self.keys)
        self.keys += keys[len(reused) :]
        self.index.update(zip(keys, chain(reused, range(first, len(self.keys))), strict=True))
        if len(self.keys) > self._capacity:
            self._grow(first)

    def _grow(self, used: int) -> None:
        self._capacity = min(self.limit, max(2 * self._capacity, len(self.keys)))
        for name, old in self._arrays.items():
            self.declare(name, *old.shape[1:], dtype=old.dtype)
            _whole(self._arrays[name])[:used] = _whole(old)[:used]


def _whole(array: NDArray[Any]) -> NDArray[Any]:
    """Records as opaque bytes, which NumPy copies several times faster than field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array
