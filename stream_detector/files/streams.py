"""A file's bytes: decompressed, counted, and held to limits."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from stream_detector.errors import UserError
from stream_detector.files.outputs import STANDARD_STREAM

# Measurements with times rarely shrink to less than a fiftieth.
MAX_EXPANSION = 500
ALWAYS_ALLOWED_BYTES = 32 << 20

Progress = Callable[[int], None]  # is told how many more bytes have been read

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, MemoryError)
_WORKBOOK = "it is a spreadsheet workbook. Save the sheet as CSV."


class FileError(UserError):
    """The whole file cannot be read. Its name is put before the message."""


class _Metered(io.RawIOBase):
    """Tells `count` the size of each read, and reads in full, so that a peek sees enough."""

    def __init__(self, file: IO[bytes], count: Progress, seekable: bool = False) -> None:
        self._file, self._count, self._seekable = file, count, seekable

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        except _DAMAGE as error:
            raise FileError(f"it is damaged or cut short ({error}).") from None
        self._count(size)
        return size

    def seekable(self) -> bool:
        return self._seekable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)


def check_expansion(stored: int, expanded: int) -> None:
    if expanded > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * stored):
        raise FileError(
            f"it expands to more than {MAX_EXPANSION} times its size. "
            "If that is as it should be, store it without compression."
        )


@contextmanager
def open_bytes(path: Path, progress: Progress) -> Iterator[io.BufferedReader]:
    """Compression is told by the first bytes, not by the name."""
    stored = expanded = 0

    def count_stored(size: int) -> None:
        nonlocal stored
        stored += size
        progress(size)

    def count_expanded(size: int) -> None:
        nonlocal expanded
        expanded += size
        check_expansion(stored, expanded)

    with ExitStack() as stack:
        try:
            piped = path == STANDARD_STREAM
            raw = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise FileError(f"{error.strerror}.") from None
        file: io.BufferedReader = io.BufferedReader(_Metered(raw, count_stored, raw.seekable()))
        inner = _decompressed(file)
        if inner is not None:
            file = io.BufferedReader(_Metered(inner, count_expanded))
        yield file


def _decompressed(file: io.BufferedReader) -> IO[bytes] | None:
    start = file.peek()
    if start.startswith(_OLD_EXCEL):
        raise FileError(_WORKBOOK)
    if start.startswith(_ZIP):
        return _only_member(file)
    return next(
        (open_(file) for magic, open_ in _DECOMPRESSORS.items() if start.startswith(magic)), None
    )


def _only_member(file: io.BufferedReader) -> IO[bytes]:
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if {"[Content_Types].xml", "mimetype"} & {*names}:
            raise FileError(_WORKBOOK)
        if len(names) != 1:
            raise FileError(f"it is a zip archive of {len(names)} files. Unpack it first.")
        return archive.open(names[0])
    except (*_DAMAGE, RuntimeError) as error:
        raise FileError(f"this zip archive cannot be read ({error}). Unpack it first.") from None
