"""Binary records into a table, by way of the objects that a library parses them into."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from stream_detector.arrays import map_recovering
from stream_detector.events.table import Rejection, Table

# Objects are many times the size of their bytes, so only this much is parsed at a time.
_CHUNK_BYTES = 1 << 15


class RejectedError(Exception):
    """Raised by a codec, with the `Rejection` of the record that it is parsing."""


class Codec(Protocol):
    """Reads the records of one schema. Values are those that the same event has in JSON."""

    def parse(self, payload: bytes) -> Any:
        """Any exception rejects the record."""

    def rejection(self, error: Exception) -> Rejection:
        """What an exception from the format's library means."""

    def column(self, objects: Sequence[Any], path: str) -> Sequence[Any]: ...

    def json(self, parsed: Any) -> bytes: ...


def decode_objects(codec: Codec, fields: Sequence[str], values: Sequence[bytes]) -> Table:
    columns: dict[str, Any] = {field: [] for field in fields}
    rejections: dict[int, Rejection] = {}

    def reject(start: int, index: int, error: Exception) -> None:
        explained = isinstance(error, RejectedError)
        rejections[start + index] = error.args[0] if explained else codec.rejection(error)

    for chunk in _chunks(values):
        recover = partial(reject, chunk.start)
        objects = map_recovering(codec.parse, values[chunk], (Exception,), recover)
        if rejections:
            objects = [each for i, each in enumerate(objects, chunk.start) if i not in rejections]
        for field, column in columns.items():
            column += codec.column(objects, field)
    if rejections:
        read = [position not in rejections for position in range(len(values))]
        columns = {field: spread(column, read) for field, column in columns.items()}
    return Table(columns, len(values), lambda i: codec.json(codec.parse(values[i])), rejections)


def _chunks(values: Sequence[bytes]) -> Iterator[slice]:
    ends = np.cumsum(np.fromiter(map(len, values), np.int64, len(values)))
    cuts = (np.flatnonzero(np.diff(ends // _CHUNK_BYTES)) + 1).tolist()
    return map(slice, [0, *cuts], [*cuts, len(values)])


def spread(values: Sequence[Any], present: Sequence[bool]) -> list[Any]:
    """The values, in the places that are marked present, and None in the others."""
    take = iter(values).__next__
    return [take() if there else None for there in present]
