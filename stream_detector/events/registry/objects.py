"""Binary records into a table, by way of the objects that a library parses them into."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Protocol

import numpy as np

from stream_detector.events.table import Column, Rejection

# Objects are many times the size of their bytes, so only this much is parsed at a time.
_CHUNK_BYTES = 1 << 15


class RejectedError(Exception):
    def __init__(self, fault: Rejection) -> None:
        self.fault = fault


class Codec(Protocol):
    """Reads the records of one schema. Values are those that the same event has in JSON."""

    def parse(self, payload: bytes) -> Any:
        """Any exception is the record's fault."""

    def fault(self, error: Exception) -> Rejection:
        """What an exception from the format's library means."""

    def column(self, objects: Sequence[Any], path: str) -> Sequence[Any]: ...

    def json(self, parsed: Any) -> bytes: ...


@dataclass(slots=True)
class ObjectTable:
    codec: Codec
    payloads: Sequence[bytes]
    columns: dict[str, list[Any]]
    faults: dict[int, Rejection]
    empty: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.payloads)

    def column(self, field: str) -> Column:
        return self.columns[field]

    def event(self, position: int) -> bytes:
        return self.codec.json(self.codec.parse(self.payloads[position]))


class ObjectDecoder:
    def __init__(self, codec: Codec, fields: Sequence[str]) -> None:
        self._codec, self._fields = codec, fields

    def decode(self, values: Sequence[bytes]) -> ObjectTable:
        codec = self._codec
        columns: dict[str, list[Any]] = {field: [] for field in self._fields}
        faults: dict[int, Rejection] = {}
        for chunk in _chunks(values):
            objects: list[Any] = []
            unread = iter(values[chunk])
            done = chunk.start
            while done < chunk.stop:
                before = len(objects)
                try:
                    objects.extend(map(codec.parse, unread))  # keeps what came before a failure
                except Exception as error:
                    fault = error.fault if isinstance(error, RejectedError) else codec.fault(error)
                    faults[done + len(objects) - before] = fault
                    done += 1
                done += len(objects) - before
            for field, column in columns.items():
                column += codec.column(objects, field)
        if faults:
            read = np.ones(len(values), np.bool_)
            read[list(faults)] = False
            flags = read.tolist()
            columns = {field: spread(column, flags) for field, column in columns.items()}
        return ObjectTable(codec, values, columns, faults)


def _chunks(values: Sequence[bytes]) -> Iterator[slice]:
    ends = np.cumsum(np.fromiter(map(len, values), np.int64, len(values)))
    cuts = (np.flatnonzero(np.diff(ends // _CHUNK_BYTES)) + 1).tolist()
    return map(slice, [0, *cuts], [*cuts, len(values)])


def spread(values: Sequence[Any], present: Sequence[bool]) -> list[Any]:
    """The values, in the places that are marked present, and None in the others."""
    take = iter(values).__next__
    return [take() if there else None for there in present]


def follow(objects: Sequence[Any], path: str) -> Sequence[Any]:
    """A path's value in each of some dicts. As in JSON, a member's own name may hold dots."""
    found = _member(objects, path)
    for dot in re.finditer(r"\.", path):
        inner = _member(objects, path[: dot.start()])
        if dict in map(type, inner):
            deeper = follow(inner, path[dot.end() :])
            found = [b if a is None else a for a, b in zip(found, deeper, strict=True)]
    return found


def _member(objects: Sequence[Any], name: str) -> list[Any]:
    try:
        return list(map(dict.get, objects, repeat(name)))
    except TypeError:
        return [value.get(name) if type(value) is dict else None for value in objects]
