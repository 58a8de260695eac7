"""Parquet. A dotted path reaches into structs and maps."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from stream_detector.events.paths import splits
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import MAX_EVENT_BYTES
from stream_detector.files.arrow_table import Steps, to_table
from stream_detector.files.header import find_columns
from stream_detector.files.outputs import copy_to_temporary
from stream_detector.files.records import FileBatch, batch_rows
from stream_detector.files.streams import FileError, check_expansion

_BATCH_BYTES = 8 << 20
_STREAMING = {"buffer_size": 1 << 16, "pre_buffer": False}


def read_parquet(file: io.BufferedReader, plan: FieldPlan) -> Iterator[FileBatch]:
    with ExitStack() as stack:
        source: IO[bytes] = file
        if not file.seekable():  # the index is at the end
            source = stack.enter_context(tempfile.TemporaryFile())
            copy_to_temporary(file, source)
        try:
            yield from _read(source, plan)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise FileError(f"it is damaged or cut short ({str(error).strip()}).") from None


def _read(source: IO[bytes], plan: FieldPlan) -> Iterator[FileBatch]:
    metadata = pq.read_metadata(source)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    check_expansion(source.seek(0, io.SEEK_END), sum(group.total_byte_size for group in groups))
    leaves = list(map(metadata.schema.column, range(metadata.num_columns)))
    lists = [index for index, leaf in enumerate(leaves) if leaf.max_repetition_level]
    counts = _count_values(source, metadata, lists)
    sizes = list(map(_batch_size, groups, counts))
    known = dict(_paths(metadata.schema.to_arrow_schema(), (), plan))
    steps = list(known.values())
    paths = {field: steps[index] for field, index in find_columns(list(known), plan).items()}
    columns = None if plan.whole_events else sorted({path[0] for path in paths.values()})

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
        yield FileBatch(to_table(batch, paths, plan), partial(_place, first))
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
    """The number of values in these columns, for each row group."""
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


def _paths(members: Any, above: Steps, plan: FieldPlan) -> Iterator[tuple[str, Steps]]:
    for member in members:
        steps = (*above, member.name)
        name = ".".join(steps)
        if pa.types.is_struct(member.type):
            yield from _paths(member.type, steps, plan)
        elif pa.types.is_map(member.type):
            for field in plan.fields:
                yield from ((field, (*steps, key)) for outer, key in splits(field) if outer == name)
        elif plan.fields or not pa.types.is_nested(member.type):
            yield name, steps
