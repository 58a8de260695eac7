"""The key table: which row belongs to which key, and the arrays that hold all state."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, cast

import numpy as np
import orjson
from numpy.typing import DTypeLike, NDArray

from stream_detector.arrays import Ints, Repeats, pick, to_integers
from stream_detector.errors import UserError

State = dict[str, NDArray[Any]]

_EVICTED_AT_ONCE = 1 / 16  # so that the search for the idlest keys is rare
_FIRST_CAPACITY = 16


class KeyTable:
    """Gives each key a row in every declared array, for at most `limit` keys.

    A row of zeros is a new key. Arrays move when the table grows, so look one up by name
    for each batch. Snapshots know an array by its name, so a name never changes.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.index: dict[str, int] = {}
        self.keys: list[str | None] = []  # by row; None where the row is free
        self._arrays: State = {}
        self._shared: State = {}
        self._free: list[int] = []
        self._capacity = min(limit, _FIRST_CAPACITY)
        self.declare("keys.last_event", dtype=np.int64)
        self._events = self.declare_shared("keys.events", np.zeros(1, np.int64))

    def declare(self, name: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        """Add an array with one entry of `shape` for each key."""
        self._refuse_repeat(name)
        self._arrays[name] = np.zeros((self._capacity, *shape), dtype)

    def declare_shared(self, name: str, initial: NDArray[Any]) -> NDArray[Any]:
        """Add a small array that belongs to no key. It never moves, so it may be kept."""
        self._refuse_repeat(name)
        self._shared[name] = initial
        return initial

    def scope(self, name: str) -> "Scope":
        return Scope(self, name)

    def read(self, name: str, rows: Ints) -> NDArray[Any]:
        """A copy of these rows of an array, with zeros for the row -1."""
        found: NDArray[Any] = self._arrays[name][rows]
        found[rows < 0] = np.zeros((), found.dtype)
        return found

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][: len(self.keys)]

    def __len__(self) -> int:
        return len(self.index)

    @property
    def bytes_per_key(self) -> int:
        return sum(array[0].nbytes for array in self._arrays.values())

    def find(self, keys: Sequence[str]) -> Ints:
        """The row of each key, or -1. Changes nothing."""
        if isinstance(keys, Repeats):
            return self.find(keys.distinct)[keys.which]
        try:
            return to_integers(pick(self.index, keys))
        except KeyError:
            return to_integers(list(map(self.index.get, keys, repeat(-1))))

    def admit(self, keys: Sequence[str]) -> Ints:
        """Rows for the longest run of `keys` that fits. After a short one, drop the `idlest`.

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
        np.maximum.at(self["keys.last_event"], rows, np.arange(1, len(rows) + 1) + self._events[0])
        self._events += len(rows)
        return rows

    def idlest(self) -> Ints:
        """The rows to drop to make room: those of the keys that have been idle longest."""
        count = len(self) - self.limit + max(1, int(self.limit * _EVICTED_AT_ONCE))
        used = np.flatnonzero(self["keys.last_event"])
        return used[np.argpartition(self["keys.last_event"][used], count - 1)[:count]]

    def drop(self, rows: Ints) -> None:
        for key in self.keys_at(rows):
            self.keys[self.index.pop(key)] = None
        for array in self._arrays.values():
            array[rows] = np.zeros((), array.dtype)
        self._free = sorted([*self._free, *rows.tolist()], reverse=True)

    def keys_at(self, rows: Ints) -> list[str]:
        return cast(list[str], list(pick(self.keys, rows.tolist())))

    def export(self) -> State:
        """A copy of everything, as arrays of numbers."""
        keys = np.frombuffer(orjson.dumps(self.keys), np.uint8)
        per_key = {
            name: _whole(self[name]).copy().view(array.dtype)
            for name, array in self._arrays.items()
        }
        return {"keys": keys} | per_key | {name: a.copy() for name, a in self._shared.items()}

    def restore(self, state: Mapping[str, NDArray[Any]], droppable: Collection[str] = ()) -> None:
        """Take over what `export` gave. An array that it lacks is new, and starts as zeros.

        One that has no place here is refused, unless it is `droppable`: loading only the
        rest would score wrongly. The fields of a record are matched by position.
        """
        self.keys = orjson.loads(state["keys"].tobytes())
        self.index = {key: row for row, key in enumerate(self.keys) if key is not None}
        self._free = [row for row, key in enumerate(self.keys) if key is None][::-1]
        self._reallocate(max(len(self.keys), 1), kept=0)
        places = {name: self[name] for name in self._arrays} | self._shared
        for name, stored in state.items():
            place = places.get(name)
            if place is not None and (place.shape, place.nbytes) == (stored.shape, stored.nbytes):
                place[:] = stored
            elif name != "keys" and name not in droppable:
                raise UserError(
                    f'The stored state has an array, "{name}", that does not fit these settings '
                    "in this release. Upgrade stream-detector."
                )

    def _refuse_repeat(self, name: str) -> None:
        if name in self._arrays or name in self._shared:
            raise ValueError(f'"{name}" is declared twice. Give each model a scope of its own.')

    def _add(self, keys: list[str]) -> None:
        reused = [self._free.pop() for _ in keys[: len(self._free)]]
        for row, key in zip(reused, keys, strict=False):
            self.keys[row] = key
        first = len(self.keys)
        self.keys += keys[len(reused) :]
        self.index.update(zip(keys, chain(reused, range(first, len(self.keys))), strict=True))
        if len(self.keys) > self._capacity:
            self._reallocate(min(self.limit, max(2 * self._capacity, len(self.keys))), kept=first)

    def _reallocate(self, capacity: int, kept: int) -> None:
        self._capacity = capacity
        for name, old in self._arrays.items():
            self._arrays[name] = np.zeros((capacity, *old.shape[1:]), old.dtype)
            _whole(self._arrays[name])[:kept] = _whole(old)[:kept]


@dataclass(frozen=True, slots=True)
class Scope:
    """The arrays of a table under one prefix, so that a model can be a part of another."""

    table: KeyTable
    prefix: str

    def declare(self, name: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        self.table.declare(f"{self.prefix}.{name}", *shape, dtype=dtype)

    def scope(self, name: str) -> "Scope":
        return Scope(self.table, f"{self.prefix}.{name}")

    def arrays(self, *names: str) -> list[NDArray[Any]]:
        return [self.table[f"{self.prefix}.{name}"] for name in names]


Store = KeyTable | Scope  # where a model keeps its state


def _whole(array: NDArray[Any]) -> NDArray[Any]:
    """Records as opaque bytes, which NumPy copies several times faster than field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array
