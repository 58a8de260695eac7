"""A text file as blocks of UTF-8, with one kind of line end."""

import codecs
import io
from collections.abc import Iterable, Iterator

from stream_detector.events.table import MAX_EVENT_BYTES
from stream_detector.files.streams import FileError

BLOCK_CHARACTERS = 1 << 20
# A record past MAX_EVENT_BYTES is rejected, and reading goes on. One past this stops the file.
MAX_RUN_ON_BYTES = 16 << 20


def wrong_encoding(encoding: str) -> FileError:
    return FileError(
        f"it is not {encoding} text. Save it as UTF-8, or set input.encoding: Windows programs "
        'often write "cp1252" or "utf-16".'
    )


def endless(record: str) -> FileError:
    return FileError(
        f"{record} has no end within {MAX_RUN_ON_BYTES >> 20} MiB. "
        f"An event may take up to {MAX_EVENT_BYTES:,} bytes."
    )


def read_blocks(file: io.BufferedReader, encoding: str) -> Iterator[bytes]:
    """Bytes that are not UTF-8 pass through, so that they spoil only the value that holds them."""
    if codecs.lookup(encoding).name == "utf-8":
        if file.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise wrong_encoding(encoding)
        encoding = "utf-8-sig"
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    try:
        while block := text.read(BLOCK_CHARACTERS):
            yield block.encode(errors="surrogateescape")
    except UnicodeError:
        raise wrong_encoding(encoding) from None


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The same text, in blocks that each end with a line end."""
    rest = b""
    for block in blocks:
        if end := block.rfind(b"\n") + 1:
            yield b"".join((rest, memoryview(block)[:end]))
            rest = b""
        rest += block[end:]
        if len(rest) > MAX_RUN_ON_BYTES:
            raise endless("a line")
    if rest:
        yield rest + b"\n"
