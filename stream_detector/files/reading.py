"""Reads files one after another, a batch at a time. A file's content tells its format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.events.plan import FieldPlan, plan_fields
from stream_detector.events.reshaping import ReshapingDecoder
from stream_detector.files.json_text import is_json, read_json
from stream_detector.files.outputs import STANDARD_STREAM
from stream_detector.files.records import FileBatch, FileRecords
from stream_detector.files.streams import FileError, Progress, open_bytes
from stream_detector.files.text import read_blocks, whole_lines
from stream_detector.files.time_spelling import with_clear_times


def name_of(path: Path) -> str:
    """Bytes of a name that are not UTF-8 become escapes, since alerts must be."""
    return "stdin" if path == STANDARD_STREAM else bytes(path).decode(errors="backslashreplace")


def read_files(
    paths: Sequence[Path],
    settings: Settings,
    extra_fields: Iterable[str] = (),
    progress: Progress | None = None,
) -> Iterator[FileRecords]:
    """A record's partition is its file's index, and its offset is its data row, from 0."""
    for path in paths:
        if path != STANDARD_STREAM and not path.exists():
            raise UserError(f"{name_of(path)}: there is no such file.")
    batches = _read_files(paths, plan_fields(settings, extra_fields), progress)
    # A thread that waits on a pipe would keep the process from ending.
    return _one_ahead(batches) if all(map(Path.is_file, paths)) else batches


def _one_ahead(batches: Iterator[FileRecords]) -> Iterator[FileRecords]:
    """Reads the next batch on another core while this one is scored."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, batches, None)
        while (batch := upcoming.result()) is not None:
            upcoming = reader.submit(next, batches, None)
            yield batch


def _read_files(
    paths: Sequence[Path], plan: FieldPlan, progress: Progress | None
) -> Iterator[FileRecords]:
    for index, path in enumerate(paths):
        row = 0
        for batch in read_batches(path, plan, progress):
            size = batch.table.owner(len(batch.table) - 1) + 1  # of records, not of their events
            partitions, offsets = np.full(size, index), np.arange(row, row + size)
            yield FileRecords(batch.table, partitions, offsets, name=name_of(path), batch=batch)
            row += size


def read_batches(
    path: Path, plan: FieldPlan, progress: Progress | None = None
) -> Iterator[FileBatch]:
    try:
        batches = _in_any_format(path, plan, progress or (lambda size: None))
        yield from with_clear_times(batches, plan.input) if plan.fields else batches
    except FileError as error:
        raise UserError(f"{name_of(path)}: {error}") from None


def _in_any_format(path: Path, plan: FieldPlan, progress: Progress) -> Iterator[FileBatch]:
    # Each format's parts of Arrow take a while to import.
    with open_bytes(path, progress) as file:
        if file.peek().startswith(b"PAR1"):
            from stream_detector.files.parquet import read_parquet

            yield from _reshaped(partial(read_parquet, file), plan)
            return
        blocks = read_blocks(file, plan.input.encoding)
        start = next(blocks, b"")
        if not start.strip():
            raise FileError("it is empty, or begins with nothing but blank lines.")
        if is_json(start):
            yield from read_json(start, blocks, plan)
        else:
            from stream_detector.files.delimited import read_delimited

            lines = whole_lines(chain([start], blocks))
            yield from _reshaped(partial(read_delimited, lines), plan)


def _reshaped(
    read: Callable[[FieldPlan], Iterator[FileBatch]], plan: FieldPlan
) -> Iterator[FileBatch]:
    if not (plan.fields and plan.input.reshapes):
        yield from read(plan)
        return
    if plan.input.format == "otlp":
        raise FileError('it is not JSON, which a file must be with input.format = "otlp".')
    decoder = ReshapingDecoder(plan)
    for table, place in read(FieldPlan(plan.input, {}, texts=plan.texts, whole_events=True)):
        yield FileBatch.of_events(decoder.reshape(table), place)
