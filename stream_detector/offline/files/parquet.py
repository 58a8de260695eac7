"""Parquet. A dotted path reaches into structs and maps."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stream_detector.events.table import MAX_EVENT_BYTES, Column, Fault
from stream_detector.offline.files import arrow
from stream_detector.offline.files.header import find_columns
from stream_detector.offline.files.records import Piece, Wanted, batch_rows
from stream_detector.offline.files.streams import FileError, check_expansion

_BATCH_BYTES = 8 << 20

_Steps = tuple[str, ...]


def read_parquet(file: io.BufferedReader, wanted: Wanted) -> Iterator[Piece]:
    with ExitStack() as stack:
        source: IO[bytes] = file
        if not file.seekable():  # the index is at the end
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, source)
        try:
            yield from _read(source, wanted)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise FileError(f"it is damaged or cut short ({str(error).strip()}).") from None


def _read(source: IO[bytes], wanted: Wanted) -> Iterator[Piece]:
    metadata = pq.read_metadata(source)
    leaves = [metadata.schema.column(i) for i in range(metadata.num_columns)]
    # As dictionaries, texts that repeat take their room once.
    texts = [
        c.path for c in leaves if c.physical_type == "BYTE_ARRAY" and not c.max_repetition_level
    ]
    file = pq.ParquetFile(
        source, metadata=metadata, read_dictionary=texts, buffer_size=1 << 16, pre_buffer=False
    )
    known = dict(_paths(file.schema_arrow, (), wanted))
    steps = list(known.values())
    paths = {field: steps[index] for field, index in find_columns(list(known), wanted).items()}
    columns = None if wanted.events else sorted({path[0] for path in paths.values()})
    first = 0
    for group in range(metadata.num_row_groups):
        size = _batch_size(metadata.row_group(group))
        for batch in file.iter_batches(size, [group], columns, use_threads=False):
            yield Piece(_Table(batch, paths, wanted), list(paths), partial(_place, first))
            first += len(batch)


def _place(first: int, position: int) -> str:
    return f"row {first + position}"


def _batch_size(group: Any) -> int:
    chunks = [group.column(i) for i in range(group.num_columns)]
    expanded = sum(chunk.total_uncompressed_size for chunk in chunks)
    check_expansion(sum(chunk.total_compressed_size for chunk in chunks), expanded)
    row_bytes = max(expanded, sum(chunk.num_values for chunk in chunks), 1) / max(1, group.num_rows)
    if row_bytes > MAX_EVENT_BYTES:
        raise FileError(f"its rows are larger than an event may be, {MAX_EVENT_BYTES:,} bytes.")
    return int(min(batch_rows(group.num_columns), _BATCH_BYTES / row_bytes))


def _paths(members: Any, above: _Steps, wanted: Wanted) -> Iterator[tuple[str, _Steps]]:
    for member in members:
        steps = (*above, member.name)
        name = ".".join(steps)
        if pa.types.is_struct(member.type):
            yield from _paths(member.type, steps, wanted)
        elif pa.types.is_map(member.type):
            inside = [field for field in wanted.fields if field.startswith(f"{name}.")]
            yield from ((field, (*steps, field[len(name) + 1 :])) for field in inside)
        elif wanted.fields or not pa.types.is_nested(member.type):
            yield name, steps


class _Table:
    empty = ()

    def __init__(self, batch: Any, paths: dict[str, _Steps], wanted: Wanted) -> None:
        self._batch, self._wanted = batch, wanted
        self.faults: dict[int, Fault] = {}
        self._columns = {field: self._convert(field, steps) for field, steps in paths.items()}

    def __len__(self) -> int:
        return len(self._batch)

    def column(self, field: str) -> Column:
        return self._columns[field]

    def _convert(self, field: str, steps: _Steps) -> Column:
        array = self._batch[steps[0]]
        for step in steps[1:]:
            in_map = pa.types.is_map(array.type)
            array = (
                pc.map_lookup(array, step, "first") if in_map else pc.struct_field(array, [step])
            )
        kind, types = array.type, pa.types
        if (
            types.is_timestamp(kind)
            and field == self._wanted.input.time
            and not self._wanted.input.time_unit
        ):
            if kind.tz:
                return _epoch_seconds(array)
            return list(array.cast(pa.string()).to_pylist())
        if types.is_duration(kind):
            return arrow.to_floats(array.view(pa.int64())) / _PER_SECOND[kind.unit]
        if types.is_temporal(kind) or types.is_decimal(kind):
            array = array.cast(pa.string())  # a decimal is then rounded as its digits would be
        number = types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind)
        if number and not self._wanted.is_text(field):
            floats = arrow.to_floats(array)
            return arrow.exact(floats, array) if self._wanted.may_be_time(field) else floats
        if types.is_nested(kind) or types.is_floating(kind) or types.is_null(kind):
            return list(array.to_pylist())
        if isinstance(kind, pa.BaseExtensionType):
            return [value and str(value) for value in array.to_pylist()]
        if types.is_dictionary(kind) and len(array.dictionary) > len(array):
            used = array.indices.unique().drop_null()  # the dictionary is the whole row group's
            array = pa.DictionaryArray.from_arrays(
                pc.index_in(array.indices, used), array.dictionary.take(used)
            )
        return arrow.repeat(*arrow.distinct(array))

    def event(self, position: int) -> bytes:
        row = zip(self._batch.schema.names, self._batch.columns, strict=True)
        return orjson.dumps({name: _value(column[position]) for name, column in row}, default=_text)


_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _epoch_seconds(array: arrow.Array) -> Column:
    ticks, per_second = arrow.to_numpy(array, np.int64), _PER_SECOND[array.type.unit]
    seconds = (ticks + 500) // 1000 / 1e6 if per_second > 10**6 else ticks / per_second
    return np.where(arrow.nulls(array), np.nan, np.minimum(seconds, 1e11 - 1))


def _value(scalar: Any) -> Any:
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(scalar.type):
        return {member.name: _value(scalar[i]) for i, member in enumerate(scalar.type)}
    if pa.types.is_map(scalar.type):
        return {str(pair[0].as_py()): _value(pair[1]) for pair in scalar.values}
    if pa.types.is_nested(scalar.type):
        return list(map(_value, scalar.values))
    # Python's own types cannot hold nanoseconds.
    return (scalar.cast(pa.string()) if pa.types.is_temporal(scalar.type) else scalar).as_py()


def _text(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
