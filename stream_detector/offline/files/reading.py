"""Reads files one after another, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.offline.files.records import FileRecords, Wanted
from stream_detector.pipeline import FileSource

Progress = Callable[[int], None]  # is told how many more bytes have been read


def source_of(paths: Sequence[Path]) -> FileSource:
    """The names that alerts give these files."""
    return FileSource([str(path) for path in paths])


def read_files(
    paths: Sequence[Path],
    settings: Settings,
    extra_fields: Iterable[str] = (),
    progress: Progress | None = None,
) -> Iterator[FileRecords]:
    """A record's partition is its file's index, and its offset is its data row, from 0."""
    from stream_detector.offline.files.delimited import read_delimited
    from stream_detector.offline.files.json_lines import read_json_lines

    wanted = Wanted.by(settings, extra_fields)
    for index, path in enumerate(paths):
        try:
            file = path.open("rb")
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        with file:
            read = read_json_lines if file.peek().lstrip()[:1] == b"{" else read_delimited
            row = told = 0
            for piece in read(file, wanted):
                size = len(piece.table)
                offsets = np.arange(row, row + size)
                yield FileRecords(
                    piece.table, np.full(size, index), offsets, name=str(path), piece=piece
                )
                row += size
                if progress and file.seekable():
                    progress(file.tell() - told)
                    told = file.tell()
