"""JSON Lines."""

from collections.abc import Iterator
from typing import BinaryIO

from stream_detector.events.json_table import JsonDecoder
from stream_detector.offline.files.records import Piece, Wanted


def read_json_lines(file: BinaryIO, wanted: Wanted) -> Iterator[Piece]:
    decoder = JsonDecoder(wanted.settings)
    first = 1
    while lines := file.readlines(1 << 20):
        yield Piece(decoder.decode(lines), lambda at, first=first: f"line {first + at}")  # type: ignore[misc]
        first += len(lines)
