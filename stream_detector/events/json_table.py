"""JSON objects into columns. Only the fields asked for are built; the rest is skipped over."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from math import nan
from operator import iadd
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from stream_detector.events.numbers import to_numbers
from stream_detector.events.table import MAX_EVENT_BYTES, MAX_NESTING, Column, Reason, Rejection
from stream_detector.events.texts import none_longer

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)', re.DOTALL)
_NOT_FOR_A_STRUCT = re.compile(r'[\\"\x00-\x1f]')  # msgspec refuses these in a member's name
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_VALUES_AT_ONCE, _LEAST_RECORDS_AT_ONCE = 12_000, 256


class _Shape:
    """The wanted part of one object. The path a.b is the member "a.b", or "b" within "a"."""

    def __init__(self, paths: Mapping[str, object], in_dict: bool = False) -> None:
        """`paths` has, for each, what stands in when it is absent: None or NaN."""
        self.leaves = paths
        below: dict[str, dict[str, object]] = defaultdict(dict)
        for path, absent in paths.items():
            for dot in re.finditer(r"\.", path):
                below[path[: dot.start()]][path[dot.end() :]] = absent
        # msgspec tries members in this order, and settings tend to name them as events do.
        self.members = members = list(dict.fromkeys([*paths, *below]))
        in_dict = in_dict or any(map(_NOT_FOR_A_STRUCT.search, members))
        self.children = {name: _Shape(rest, in_dict) for name, rest in below.items()}
        self.type: Any = dict if in_dict else self._struct()
        self._values: Any = (lambda event: map(event.get, members)) if in_dict else astuple
        self.blank = self.type()

    def _struct(self) -> type:
        other = list[Any] | str | int | float | bool | None
        types = {name: child.type | other for name, child in self.children.items()}
        return msgspec.defstruct(
            "Event",
            [
                (f"m{i}", types.get(name, Any), self.leaves.get(name))
                for i, name in enumerate(self.members)
            ],
            rename={f"m{i}": name for i, name in enumerate(self.members)},
            gc=False,
        )

    def columns(self, objects: Sequence[Any]) -> dict[str, Sequence[Any]]:
        transposed = zip(*map(self._values, objects), strict=False)
        members = dict(zip(self.members, transposed, strict=True))
        columns: dict[str, Sequence[Any]] = {path: members[path] for path in self.leaves}
        for name, child in self.children.items():
            wanted, blank = child.type, child.blank
            if wanted not in map(type, members[name]):
                continue
            nested = [value if type(value) is wanted else blank for value in members[name]]
            for rest, column in child.columns(nested).items():
                columns[f"{name}.{rest}"] = _first_present(columns[f"{name}.{rest}"], column)
        return columns


def _first_present(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    absent = first[0]
    if (absent is None or absent is nan) and first.count(absent) == len(first):
        return second
    return [b if a is None or a is nan else a for a, b in zip(first, second, strict=True)]


def _join(parts: list[Column]) -> Column:
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return reduce(iadd, (p.tolist() if isinstance(p, np.ndarray) else p for p in parts), [])


@dataclass(slots=True)
class JsonTable:
    values: Sequence[bytes]
    columns: dict[str, Column]
    faults: dict[int, Rejection]
    empty: list[int]
    standardised: dict[int, bytes] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def column(self, field: str) -> Column:
        return self.columns[field]

    def event(self, position: int) -> bytes:
        text = self.standardised.get(position) or self.values[position]
        line = text.replace(b"\n", b" ").replace(b"\r", b" ")  # in JSON, never within a string
        # Members that were skipped have not been checked for UTF-8.
        return line if line.isascii() else line.decode(errors="replace").encode()


class JsonDecoder:
    """Reads `fields`, which are dotted paths, from records that each hold one JSON object."""

    def __init__(self, fields: Iterable[str], numeric: Collection[str] = ()) -> None:
        """The `numeric` fields are wanted only as numbers, so their columns may be floats."""
        self._numeric = frozenset(numeric)
        self._shape = _Shape({name: nan if name in numeric else None for name in fields})
        self._decode = msgspec.json.Decoder(self._shape.type).decode
        self._at_once = max(
            _LEAST_RECORDS_AT_ONCE, _VALUES_AT_ONCE // (len(self._shape.leaves) + 1)
        )

    def decode(self, values: Sequence[bytes]) -> JsonTable:
        table = JsonTable(values, {}, {}, [])
        parts: dict[str, list[Column]] = {name: [] for name in self._shape.leaves}
        # A little at a time, so that each number's object is freed while it is still in the cache.
        for start in range(0, len(values), self._at_once):
            objects = self._objects(values[start : start + self._at_once], start, table)
            for name, column in self._shape.columns(objects).items():
                numbers, others = to_numbers(column) if name in self._numeric else (column, [])
                parts[name].append(column if others else numbers)
        table.columns = {name: _join(each) for name, each in parts.items()}
        return table

    def decode_keys(self, keys: Sequence[bytes | None]) -> Column:
        return keys

    def _objects(self, values: Sequence[bytes], start: int, table: JsonTable) -> list[Any]:
        """An object for each of the table's records from `start`. Notes those that fail."""
        if refused := _past_limits(values):
            table.faults |= {start + i: fault for i, fault in refused.items()}
            values = [b"{}" if i in refused else value for i, value in enumerate(values)]
        objects: list[Any] = []
        unread = iter(values)
        while len(objects) < len(values):
            try:
                objects.extend(map(self._decode, unread))  # keeps what came before a failure
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                position, found = start + len(objects), self._shape.blank
                result = self._second_look(values[len(objects)], error)
                if result is None:
                    table.empty.append(position)
                elif isinstance(result, Rejection):
                    table.faults[position] = result
                else:
                    table.standardised[position], found = result, self._decode(result)
                objects.append(found)
        return objects

    def _second_look(self, value: bytes, error: Exception) -> bytes | Rejection | None:
        """JSON that can be decoded after all, a fault, or None for an empty record."""
        if not value.strip():
            return None
        if _too_deep(value):
            return _TOO_DEEP
        try:
            self._decode(standard := _standardise(value))
            return standard
        except msgspec.ValidationError:
            return Rejection(Reason.NOT_AN_OBJECT, "the record is JSON, but not an object")
        except (ValueError, msgspec.DecodeError):
            if value[0] == 0:
                return _FRAMED
            return Rejection(Reason.MALFORMED, f"the record is not JSON ({error})")


def _standardise(value: bytes) -> bytes:
    """Many writers emit NaN and Infinity, which JSON lacks. They become null."""
    return msgspec.json.encode(json.loads(value))


_FRAMED = Rejection(
    Reason.UNKNOWN_SCHEMA,
    "the record begins with a zero byte, as a Schema Registry's do: set input.registry.url",
)
_TOO_DEEP = Rejection(Reason.TOO_DEEP, f"the record is nested more than {MAX_NESTING} levels deep")
TOO_LARGE = Rejection(Reason.TOO_LARGE, f"the record is larger than {MAX_EVENT_BYTES:,} bytes")


def _past_limits(values: Sequence[bytes]) -> dict[int, Rejection]:
    if none_longer(values, 2 * MAX_NESTING):
        return {}
    return {
        position: TOO_LARGE if len(value) > MAX_EVENT_BYTES else _TOO_DEEP
        for position, value in enumerate(values)
        if len(value) > MAX_EVENT_BYTES or _too_deep(value)
    }


def _too_deep(value: bytes) -> bool:
    # Taking a rare byte out is several times quicker than `count`.
    if len(value) - len(value.replace(b"[", b"").replace(b"{", b"")) <= MAX_NESTING:
        return False
    brackets = _STRING.sub(b"", value).translate(None, _NOT_BRACKETS)
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    return any(depth > MAX_NESTING for depth in depths)
