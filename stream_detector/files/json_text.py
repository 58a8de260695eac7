"""JSON Lines, JSON arrays, and objects written one after another."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Ints
from stream_detector.events.decoders import plain_decoder
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.paths import fields_of
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import Decoder
from stream_detector.files.records import MAX_DISCOVERED_FIELDS, FileBatch, batch_rows, on_lines
from stream_detector.files.streams import FileError
from stream_detector.files.text import MAX_RUN_ON_BYTES, endless, whole_lines
from stream_detector.jit import kernel

_ARRAY_OR_INDENTED = re.compile(rb"\s*(\[\s*(\{|\[|\]\s*\Z|\Z)|\{ *\n\s*\")")
_NEWLINE, _SPACE, _QUOTE, _BACKSLASH, _COMMA = b'\n "\\,'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_RECORDS_FOR_FIELDS = 2000

_Values = tuple[list[bytes], Sequence[int]]  # undecoded records, and the line on which each begins


def is_json(start: bytes) -> bool:
    lines = [line.strip() for line in start.lstrip().split(b"\n", 20)[:20]]
    objects = sum(line.startswith(b"{") for line in lines)
    begins_as_json = start.lstrip().startswith((b'{"', b"{'")) or _ARRAY_OR_INDENTED.match(start)
    return bool(begins_as_json) or 2 * objects >= sum(map(bool, lines))


def read_json(start: bytes, blocks: Iterable[bytes], plan: FieldPlan) -> Iterator[FileBatch]:
    split = _split_values if _ARRAY_OR_INDENTED.match(start) else _split_lines
    decoder: Decoder | None = None
    fields = list(plan.fields)
    for values, lines in split(chain([start], blocks)):
        if decoder is None:
            fields = fields or fields_in(values)
            decoder = plain_decoder(plan) if plan.fields else JsonDecoder(fields)
        size = batch_rows(len(fields))
        for at in range(0, len(values), size):
            table = decoder.decode(values[at : at + size])
            yield FileBatch.of_events(table, on_lines(lines[at : at + size]))


def fields_in(records: Sequence[bytes]) -> list[str]:
    """The dotted path of each single value, in a few of the records."""
    # At random, since a fixed stride could meet only one of several kinds that take turns.
    picks = np.random.default_rng(0).permutation(len(records))[:_RECORDS_FOR_FIELDS]
    table = JsonDecoder([]).decode([records[position] for position in sorted(picks)])
    return fields_of(table, table.decoded_positions(), MAX_DISCOVERED_FIELDS, lists=False)


def _split_lines(blocks: Iterable[bytes]) -> Iterator[_Values]:
    first = 1
    for block in whole_lines(blocks):
        lines = block.split(b"\n")[:-1]
        values = list(filter(bytes.strip, lines))
        numbers: Sequence[int] = range(first, first + len(lines))
        if 0 < len(values) < len(lines):
            numbers = [number for number, line in enumerate(lines, first) if line.strip()]
        if values:
            yield values, numbers
        first += len(lines)


def _split_values(blocks: Iterable[bytes]) -> Iterator[_Values]:
    text, line, in_array = b"", 1, False
    for block in blocks:
        text += block
        found = np.empty((len(text) // 2 + 1, 3), np.int64)
        count, at, line, in_array = _find_values(
            np.frombuffer(text, np.uint8), line, in_array, found
        )
        if count:
            starts, ends, lines = found[:count].T.tolist()
            yield [text[a:b] for a, b in zip(starts, ends, strict=True)], lines
        text = text[at:]
        if len(text) > MAX_RUN_ON_BYTES:
            raise endless(f"the record at line {line}")
    if text or in_array:
        raise FileError(f"its JSON is cut short at line {line}, or a bracket is not closed.")


@kernel
def _find_values(
    text: NDArray[np.uint8], line: int, in_array: bool, found: Ints
) -> tuple[int, int, int, bool]:
    """Finds the start, end and line of each whole value. An outermost array is looked into.

    Returns how many there are, and the position and line from which to go on.
    """
    count = depth = 0
    start, start_line = -1, line
    in_string = escaped = False
    for at in range(len(text)):
        byte = text[at]
        end = -1
        if in_string:
            in_string = (escaped or byte != _QUOTE) and byte != _NEWLINE
            escaped = byte == _BACKSLASH and not escaped
        elif depth == 0 and (byte <= _SPACE or byte in (_COMMA, _CLOSE_LIST)):
            end = at
            in_array &= byte != _CLOSE_LIST
        elif start < 0 and byte == _OPEN_LIST and not in_array:
            in_array = True
        else:
            if start < 0:
                start, start_line = at, line
            in_string = byte == _QUOTE
            if byte in (_OPEN_LIST, _OPEN_OBJECT):
                depth += 1
            elif byte in (_CLOSE_LIST, _CLOSE_OBJECT) and depth > 0:
                depth -= 1
                end = at + 1 if depth == 0 else -1
        if start >= 0 and end >= 0:
            found[count, 0], found[count, 1], found[count, 2] = start, end, start_line
            count, start = count + 1, -1
        line += byte == _NEWLINE
    return (count, len(text), line, in_array) if start < 0 else (count, start, start_line, in_array)
