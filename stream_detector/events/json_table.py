"""JSON objects into columns. Only the fields asked for are built; the rest is skipped over."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import accumulate
from math import nan
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from stream_detector.arrays import map_recovering
from stream_detector.events.numbers import to_numbers
from stream_detector.events.paths import first_present, splits
from stream_detector.events.table import (
    MAX_EVENT_BYTES,
    MAX_NESTING,
    TOO_LARGE,
    Column,
    Reason,
    Rejection,
    Table,
    join_columns,
)
from stream_detector.events.texts import none_longer

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)', re.DOTALL)
_NOT_FOR_A_STRUCT = re.compile(r'[\\"\x00-\x1f]')  # msgspec refuses these in a member's name
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_VALUES_AT_ONCE, _LEAST_RECORDS_AT_ONCE = 12_000, 256
_RAW = object()
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)
_FRAMED = Rejection(
    Reason.UNKNOWN_SCHEMA,
    "the record begins with a zero byte, as a Schema Registry's do: set input.registry.url",
)
_NOT_AN_OBJECT = Rejection(Reason.NOT_AN_OBJECT, "the record is JSON, but not an object")
_AN_ARRAY = Rejection(
    Reason.NOT_AN_OBJECT, 'the record is an array; for the events in it, set input.events = "."'
)
_TOO_DEEP = Rejection(Reason.TOO_DEEP, f"the record is nested more than {MAX_NESTING} levels deep")


class _Shape:
    """The wanted members of one object, as a type for msgspec to decode it into."""

    def __init__(self, paths: Mapping[str, object], in_dict: bool = False) -> None:
        """`paths` has, for each, what stands in when it is absent: None or NaN; or else _RAW."""
        self.leaves = paths
        self._raw = [path for path, absent in paths.items() if absent is _RAW]
        below: dict[str, dict[str, object]] = defaultdict(dict)
        for path, absent in paths.items():
            for name, rest in splits(path):
                below[name][rest] = absent
        # msgspec tries members in this order, and settings tend to name them as events do.
        self.members = members = list(dict.fromkeys([*paths, *below]))
        self._in_dict = in_dict = in_dict or any(map(_NOT_FOR_A_STRUCT.search, members))
        self.children = {name: _Shape(rest, in_dict) for name, rest in below.items()}
        self.type: Any = dict if in_dict else self._struct()
        self._values: Any = (lambda event: map(event.get, members)) if in_dict else astuple
        self.blank = self.type()

    def _struct(self) -> type:
        other = list[Any] | str | int | float | bool | None
        types = {name: child.type | other for name, child in self.children.items()}
        types |= dict.fromkeys(self._raw, msgspec.Raw)
        absent = {**self.leaves, **dict.fromkeys(self._raw)}
        return msgspec.defstruct(
            "Event",
            [
                (f"m{i}", types.get(name, Any), absent.get(name))
                for i, name in enumerate(self.members)
            ],
            rename={f"m{i}": name for i, name in enumerate(self.members)},
            gc=False,
        )

    def from_raw(self, text: msgspec.Raw | None) -> Any:
        """None unless it is an object."""
        with suppress(msgspec.DecodeError, UnicodeError, TypeError):
            return msgspec.json.decode(text, type=self.type)  # type: ignore[arg-type]
        return None

    def columns(self, objects: Sequence[Any]) -> dict[str, Sequence[Any]]:
        values: list[Any] = reduce(iadd, map(self._values, objects), [])
        members = {name: values[i :: len(self.members)] for i, name in enumerate(self.members)}
        columns: dict[str, Sequence[Any]] = {path: members[path] for path in self.leaves}
        for name in self._raw:
            if self._in_dict:
                columns[name] = [
                    None if v is None else msgspec.json.encode(v) for v in members[name]
                ]
            elif child := self.children.get(name):
                members[name] = list(map(child.from_raw, members[name]))
        for name, child in self.children.items():
            wanted, blank = child.type, child.blank
            if wanted not in map(type, members[name]):
                continue
            nested = [value if type(value) is wanted else blank for value in members[name]]
            for rest, column in child.columns(nested).items():
                columns[f"{name}.{rest}"] = first_present(columns[f"{name}.{rest}"], column)
        return columns


class JsonDecoder:
    """Reads `fields`, which are dotted paths, from records that each hold one JSON object."""

    def __init__(
        self, fields: Iterable[str], numeric: Collection[str] = (), raw: Iterable[str] = ()
    ) -> None:
        """The `numeric` fields are wanted only as numbers, so their columns may be floats.

        The `raw` ones are left as JSON, in something that `bytes` takes, or None where absent.
        """
        self._numeric = frozenset(numeric)
        paths: dict[str, object] = {name: nan if name in numeric else None for name in fields}
        self._shape = _Shape(paths | dict.fromkeys(raw, _RAW))
        self._decode = msgspec.json.Decoder(self._shape.type).decode
        self._at_once = max(
            _LEAST_RECORDS_AT_ONCE, _VALUES_AT_ONCE // (len(self._shape.leaves) + 1)
        )

    def decode(self, values: Sequence[bytes]) -> Table:
        rejections: dict[int, Rejection] = {}
        empty: list[int] = []
        standardised: dict[int, bytes] = {}

        def recover(start: int, index: int, error: Exception) -> Any:
            position, value = start + index, values[start + index]
            if not value.strip():
                empty.append(position)
            elif _too_deep(value):
                rejections[position] = _TOO_DEEP
            else:
                try:
                    standardised[position] = standardise(value)
                    return self._decode(standardised[position])
                except msgspec.ValidationError:
                    is_array = value.lstrip().startswith(b"[")
                    rejections[position] = _AN_ARRAY if is_array else _NOT_AN_OBJECT
                except (ValueError, msgspec.DecodeError):
                    malformed = Rejection(Reason.MALFORMED, f"the record is not JSON ({error})")
                    rejections[position] = _FRAMED if value[0] == 0 else malformed
            return self._shape.blank

        parts: dict[str, list[Column]] = {name: [] for name in self._shape.leaves}
        # A little at a time, so that each number's object is freed while it is still in the cache.
        for start in range(0, len(values), self._at_once):
            some = values[start : start + self._at_once]
            if refused := _past_limits(some):
                rejections |= {start + i: rejection for i, rejection in refused.items()}
                some = [b"{}" if i in refused else value for i, value in enumerate(some)]
            objects = map_recovering(self._decode, some, NOT_JSON, partial(recover, start))
            for name, column in self._shape.columns(objects).items():
                numbers, others = to_numbers(column) if name in self._numeric else (column, [])
                parts[name].append(column if others else numbers)
        columns = {name: join_columns(each) for name, each in parts.items()}
        return Table(columns, len(values), partial(_event, values, standardised), rejections, empty)

    def decode_keys(self, keys: Sequence[bytes | None]) -> Column:
        return keys


def standardise(text: bytes) -> bytes:
    """Many writers emit NaN and Infinity, which JSON lacks. They become null."""
    return msgspec.json.encode(json.loads(text))


def _event(values: Sequence[bytes], standardised: dict[int, bytes], position: int) -> bytes:
    text = standardised.get(position) or values[position]
    line = text.replace(b"\n", b" ").replace(b"\r", b" ")  # in JSON, never within a string
    # Members that were skipped have not been checked for UTF-8.
    return line if line.isascii() else line.decode(errors="replace").encode()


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
