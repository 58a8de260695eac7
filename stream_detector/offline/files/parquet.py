"""Parquet. A dotted path reaches into structs and maps."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from itertools import islice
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
_STREAMING = {"buffer_size": 1 << 16, "pre_buffer": False}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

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
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    check_expansion(source.seek(0, io.SEEK_END), sum(group.total_byte_size for group in groups))
    leaves = list(map(metadata.schema.column, range(metadata.num_columns)))
    lists = [index for index, leaf in enumerate(leaves) if leaf.max_repetition_level]
    counts = _count_values(source, metadata, lists)
    sizes = list(map(_batch_size, groups, counts))
    known = dict(_paths(metadata.schema.to_arrow_schema(), (), wanted))
    steps = list(known.values())
    paths = {field: steps[index] for field, index in find_columns(list(known), wanted).items()}
    columns = None if wanted.events else sorted({path[0] for path in paths.values()})

    def batches(dictionaries: list[str]) -> Iterator[Any]:
        file = pq.ParquetFile(source, metadata=metadata, read_dictionary=dictionaries, **_STREAMING)
        for index, size in enumerate(sizes):
            yield from file.iter_batches(size, [index], columns, use_threads=False)

    # As a dictionary, a text that repeats takes its room once; but unique texts would pile up.
    texts = [
        c.path for i, c in enumerate(leaves) if c.physical_type == "BYTE_ARRAY" and i not in lists
    ]
    unique = {path for batch in islice(batches(texts), 1) for path in _mostly_unique(batch)}
    first = 0
    for batch in batches([path for path in texts if path not in unique]):
        yield Piece(_Table(batch, paths, wanted), list(paths), partial(_place, first))
        first += len(batch)


def _mostly_unique(batch: Any) -> Iterator[str]:
    table = pa.Table.from_batches([batch])
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    for path, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type) and column.num_chunks:
            indices = column.chunk(0).indices.drop_null()
            if 2 * len(indices.unique()) > len(indices):
                yield path


def _place(first: int, position: int) -> str:
    return f"row {first + position}"


def _count_values(source: IO[bytes], metadata: Any, columns: list[int]) -> Iterator[int]:
    """For each row group."""
    reader = pq.ParquetFile(source, metadata=metadata, **_STREAMING).reader
    for index in range(metadata.num_row_groups):
        # Where a column's metadata is damaged, asking for it aborts the process. Reading no
        # rows of the column makes the same checks, and raises an error.
        if columns:
            next(reader.iter_batches(0, [index], columns, use_threads=False), None)
        yield sum(metadata.row_group(index).column(column).num_values for column in columns)


def _batch_size(group: Any, listed: int) -> int:
    """`listed` counts the values in its lists, which may be stored in very few bytes."""
    row_bytes = max(group.total_byte_size, listed, 1) / max(1, group.num_rows)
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
        self._batch = batch
        self.faults: dict[int, Fault] = {}
        self._columns = {f: _column(_follow(batch, steps), f, wanted) for f, steps in paths.items()}

    def __len__(self) -> int:
        return len(self._batch)

    def column(self, field: str) -> Column:
        return self._columns[field]

    def event(self, position: int) -> bytes:
        row = zip(self._batch.schema.names, self._batch.columns, strict=True)
        return orjson.dumps({name: _value(column[position]) for name, column in row}, default=_text)


def _follow(batch: Any, steps: _Steps) -> arrow.Array:
    array = batch[steps[0]]
    for step in steps[1:]:
        in_map = pa.types.is_map(array.type)
        array = pc.map_lookup(array, step, "first") if in_map else pc.struct_field(array, [step])
    return array


def _column(array: arrow.Array, field: str, wanted: Wanted) -> Column:
    kind, types = array.type, pa.types
    epoch_wanted = field == wanted.input.time and not wanted.input.time_unit
    if types.is_timestamp(kind) and kind.tz and epoch_wanted:
        return _epoch_seconds(array)
    if types.is_duration(kind):
        return arrow.to_floats(array.view(pa.int64())) / _PER_SECOND[kind.unit]
    if types.is_temporal(kind) or types.is_decimal(kind):
        array = array.cast(pa.string())  # a decimal is then rounded as its digits would be
    number = types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind)
    if number and not wanted.is_text(field):
        floats = arrow.to_floats(array)
        return arrow.exact(floats, array) if wanted.may_be_time(field) else floats
    if isinstance(kind, pa.BaseExtensionType):
        return [value and str(value) for value in array.to_pylist()]
    if types.is_dictionary(kind):  # its dictionary may be the whole row group's
        used = array.indices.dictionary_encode()
        values = array.dictionary.take(used.dictionary)
        return arrow.repeat(*arrow.distinct(pa.DictionaryArray.from_arrays(used.indices, values)))
    return list(array.to_pylist())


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
    if pa.types.is_dictionary(scalar.type):
        return _value(scalar.value)
    if isinstance(scalar, pa.StringScalar | pa.LargeStringScalar):
        return scalar.as_buffer().to_pybytes()  # which may not be UTF-8
    # Python's own types cannot hold nanoseconds.
    return (scalar.cast(pa.string()) if pa.types.is_temporal(scalar.type) else scalar).as_py()


def _text(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
