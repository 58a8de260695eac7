"""The key table: which row belongs to which key, and the arrays that hold all state."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain, repeat
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_detector.arrays import Ints, Repeats, pick, to_integers
from stream_detector.errors import UserError
from stream_detector.state.growing import opaque, pages_of, resize, zeros

State = dict[str, NDArray[Any]]

UNLIMITED = sys.maxsize
_EVICTED_AT_ONCE = 1 / 16  # so that the search for the idlest keys is rare
_MOST_FREE = 1 / 8  # of the rows. More are left only by a lower limit, or by longer keys
_MOVED_AT_ONCE = 256  # rows
_GROWTH = 1.25  # small, since rows that wait for keys take address space
# Fixed, and not measured, so that every machine evicts the same keys.
_INDEX_BYTES = 200  # for a key's objects, and its entry in a dict that is at its emptiest
_ASCII_BYTES, _OTHER_BYTES = 2, 12  # at most, a character: in the index, and in a snapshot's copy


class KeyLimit(NamedTuple):
    """The most keys that a table keeps, and the most bytes that they may take."""

    keys: int
    memory: int = UNLIMITED


class Bound(StrEnum):
    """The setting that a table has run into."""

    KEYS = "model.max_keys"
    MEMORY = "model.max_memory"


class KeyTable:
    """Gives each key a row in every declared array, for as many keys as `limit` allows.

    A row of zeros is a new key. Arrays move when the table grows, so look one up by name
    for each batch, and keep no view of it. Snapshots know an array by its name, so a name
    never changes.
    """

    def __init__(self, keys: int, memory: int = UNLIMITED) -> None:
        self.limit = KeyLimit(keys, memory)
        self.index: dict[str, int] = {}
        self.keys: list[str | None] = []  # by row; None where the row is free
        self.bytes_per_key = 0  # in the arrays
        self.memory = 0  # that the keys take, with their text and the index
        self._arrays: State = {}
        self._shared: State = {}
        self._free: list[int] = []
        self._capacity = 1  # never 0, so that `read` has a row -1
        self.declare("keys.last_event", dtype=np.int64)
        self._events = self.declare_shared("keys.events", np.zeros(1, np.int64))

    def declare(self, name: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        """Add an array with one entry of `shape` for each key."""
        self._refuse_repeat(name)
        self._arrays[name] = zeros((self._capacity, *shape), np.dtype(dtype))
        self.bytes_per_key += self._arrays[name][:1].nbytes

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

    @contextmanager
    def undoing(self, rows: Ints) -> Iterator[None]:
        """Whatever is written to these rows within the context is taken back at its end."""
        saved = {name: opaque(array)[rows] for name, array in self._arrays.items()}
        try:
            yield
        finally:
            for name, values in saved.items():
                opaque(self._arrays[name])[rows] = values

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][: len(self.keys)]

    def __len__(self) -> int:
        return len(self.index)

    @property
    def least_key_memory(self) -> int:
        """What a key takes, apart from its text."""
        return self.bytes_per_key + _INDEX_BYTES

    @property
    def bound(self) -> Bound:
        """Which limit a full table has run into."""
        return Bound.KEYS if len(self) >= self.limit.keys else Bound.MEMORY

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
            new = list(dict.fromkeys(strangers))
            room = self._room_for(new)
            self._add(new[:room])
            rows[unknown] = self.find(strangers)
            if len(new) > room:
                rows = rows[: unknown[strangers.index(new[room])]]
        np.maximum.at(self["keys.last_event"], rows, np.arange(1, len(rows) + 1) + self._events[0])
        self._events += len(rows)
        return rows

    def idlest(self) -> Ints:
        """The rows to drop to make room: those of the keys that have been idle longest.

        They bring the table a sixteenth under the limit that it ran into, and within the other.
        """
        most_keys, most_memory = self.limit
        if self.bound is Bound.KEYS:
            most_keys -= max(1, int(most_keys * _EVICTED_AT_ONCE))
        else:
            most_memory = min(self.memory - 1, int(most_memory * (1 - _EVICTED_AT_ONCE)))
        extra_keys, extra_memory = len(self) - most_keys, self.memory - most_memory
        enough = min(len(self), max(extra_keys, 1 + extra_memory // self.least_key_memory))
        last_event = self["keys.last_event"]
        rows = np.flatnonzero(last_event)
        rows = rows[np.argpartition(last_event[rows], enough - 1)[:enough]]
        rows = rows[np.argsort(last_event[rows])]
        freed = self._memory_of(self.keys_at(rows)).cumsum()
        return rows[: max(extra_keys, 1 + int(freed.searchsorted(extra_memory)))]

    def drop(self, rows: Ints) -> None:
        """Forget these keys. The others may get new rows."""
        keys = self.keys_at(rows)
        self.memory -= int(self._memory_of(keys).sum())
        for key in keys:
            self.keys[self.index.pop(key)] = None
        self._clear(rows)
        self._free = sorted([*self._free, *rows.tolist()], reverse=True)
        if len(self._free) > _MOST_FREE * len(self.keys):
            self._close_up()

    def keys_at(self, rows: Ints) -> list[str]:
        return cast(list[str], list(pick(self.keys, rows.tolist())))

    def export(self, copy: bool = True) -> State:
        """Everything, as arrays of numbers. Without `copy`, change nothing until they are used."""
        text = bytearray()
        msgspec.json.Encoder().encode_into(self.keys, text)
        state = {name: self[name] for name in self._arrays} | self._shared
        if copy:
            state = {name: opaque(a).copy().view(a.dtype) for name, a in state.items()}
        return {"keys": np.frombuffer(text, np.uint8)} | state

    def restore(self, state: Mapping[str, NDArray[Any]], droppable: Collection[str] = ()) -> None:
        """Take over what `export` gave. An array that it lacks is new, and starts as zeros.

        One that has no place here is refused, unless it is `droppable`: loading only the
        rest would score wrongly. The fields of a record are matched by position. A large array
        from an archive is not copied, but becomes the table's own. No limit applies here.
        """
        self.keys = msgspec.json.decode(state["keys"].data)
        self.index = {key: row for row, key in enumerate(self.keys) if key is not None}
        self.memory = int(self._memory_of(self.index).sum())
        self._free = [row for row, key in enumerate(self.keys) if key is None][::-1]
        self._capacity = max(len(self.keys), 1)
        unused = {name: array for name, array in state.items() if name != "keys"}
        for name, old in self._arrays.items():
            shape = (len(self.keys), *old.shape[1:])
            if name in unused and _can_stand_for(unused[name], shape, old.dtype):
                self._arrays[name] = unused.pop(name).view(old.dtype)
            else:
                self._arrays[name] = zeros((self._capacity, *shape[1:]), old.dtype)
        places = {name: self[name] for name in self._arrays} | self._shared
        for name, stored in unused.items():
            place = places.get(name)
            if place is not None and (place.shape, place.nbytes) == (stored.shape, stored.nbytes):
                place[:] = stored
            elif name not in droppable:
                raise UserError(
                    f'The stored state has an array, "{name}", that does not fit these settings '
                    "in this release. Upgrade stream-detector."
                )

    def _refuse_repeat(self, name: str) -> None:
        if name in self._arrays or name in self._shared:
            raise ValueError(f'"{name}" is declared twice. Give each model a scope of its own.')

    def _memory_of(self, keys: Collection[str]) -> Ints:
        text = [len(key) * (_ASCII_BYTES if key.isascii() else _OTHER_BYTES) for key in keys]
        return to_integers(text) + self.least_key_memory

    def _room_for(self, new: list[str]) -> int:
        """How many of these keys fit. One always does in an empty table, whatever its text."""
        needed = self._memory_of(new[: max(0, self.limit.keys - len(self))]).cumsum()
        room = int(needed.searchsorted(self.limit.memory - self.memory, "right"))
        return room if self.index else max(1, room)

    def _add(self, keys: list[str]) -> None:
        self.memory += int(self._memory_of(keys).sum())
        reused = [self._free.pop() for _ in keys[: len(self._free)]]
        for row, key in zip(reused, keys, strict=False):
            self.keys[row] = key
        first = len(self.keys)
        self.keys += keys[len(reused) :]
        self.index.update(zip(keys, chain(reused, range(first, len(self.keys))), strict=True))
        if len(self.keys) > self._capacity:
            most = min(self.limit.keys, self.limit.memory // self.least_key_memory)
            self._resize(max(len(self.keys), min(int(_GROWTH * self._capacity), most)))

    def _close_up(self) -> None:
        """Move the last keys into the free rows, and give back the memory of the rest."""
        count = len(self)
        targets = [row for row in self._free if row < count][::-1]
        sources = [row for row in range(count, len(self.keys)) if self.keys[row] is not None]
        for key, row in zip(self.keys_at(to_integers(sources)), targets, strict=True):
            self.keys[row], self.index[key] = key, row
        for start in range(0, len(targets), _MOVED_AT_ONCE):
            part = slice(start, start + _MOVED_AT_ONCE)
            self._move(to_integers(sources[part]), to_integers(targets[part]))
        del self.keys[count:]
        self._free = []
        self._resize(max(count, 1))

    def _move(self, sources: Ints, targets: Ints) -> None:
        for array in map(opaque, self._arrays.values()):
            array[targets] = array[sources]
        self._clear(sources)

    def _clear(self, rows: Ints) -> None:
        for array in map(opaque, self._arrays.values()):
            array[rows] = np.zeros((), array.dtype)

    def _resize(self, capacity: int) -> None:
        self._capacity = capacity
        for name in list(self._arrays):
            resize(self._arrays, name, capacity)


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


def _can_stand_for(stored: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """Whether it can grow in place, and has this layout, whatever its fields are called."""
    if pages_of(stored) is None or stored.shape != shape:
        return False
    if dtype.fields is None or stored.dtype.fields is None:
        return stored.dtype == dtype
    same_fields = list(stored.dtype.fields.values()) == list(dtype.fields.values())
    return same_fields and stored.itemsize == dtype.itemsize
