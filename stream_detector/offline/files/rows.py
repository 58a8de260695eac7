"""Finds the rows of delimited text, so that Arrow is given only rows that it can parse."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Ints
from stream_detector.engine.kernel import kernel
from stream_detector.events.json_table import TOO_LARGE
from stream_detector.events.table import MAX_EVENT_BYTES, Fault, Reason
from stream_detector.offline.files.records import batch_rows

_Bytes = NDArray[np.uint8]
_NEWLINE, _SPACE, _TAB, _QUOTE = b'\n \t"'
_OPEN_QUOTE, _OVERSIZE = -1, -2  # in place of a number of cells
_END, _LINE, _CELLS = range(3)


class Rows(NamedTuple):
    """Rows that all have the header's width. A row with a fault has been made blank."""

    text: bytes
    ends: Ints  # row i is text[ends[i] : ends[i + 1]]
    lines: Ints
    faults: dict[int, Fault]
    last: bool

    def row(self, position: int) -> bytes:
        return self.text[self.ends[position] : self.ends[position + 1]]


def find_rows(blocks: Iterable[bytes], separator: str, width: int, line: int) -> Iterator[Rows]:
    """`blocks` hold whole lines, of which the first has the number `line`."""
    blocks = iter(blocks)
    text, upcoming = b"", next(blocks, None)
    while upcoming is not None:
        text, upcoming = text + upcoming, next(blocks, None)
        data, at = np.frombuffer(text, np.uint8), 0
        out = np.empty(len(data) + batch_rows(width) * width, np.uint8)
        while at < len(data):
            found = np.zeros((3, batch_rows(width) + 1), np.int64)
            count, at, line = _tidy(
                data, at, line, ord(separator), width, upcoming is None, out, found
            )
            if not count:
                break
            ends, cells = found[_END, : count + 1], found[_CELLS, :count]
            faults = {
                i: _fault(int(cells[i]), width) for i in np.flatnonzero(cells != width).tolist()
            }
            last = upcoming is None and at == len(data)
            yield Rows(out[: ends[-1]].tobytes(), ends, found[_LINE, :count], faults, last)
        text = text[at:]


def _fault(cells: int, width: int) -> Fault:
    if cells == _OVERSIZE:
        return TOO_LARGE
    if cells == _OPEN_QUOTE:
        return Fault(Reason.MALFORMED, "a quote is opened and not closed")
    return Fault(
        Reason.MALFORMED, f"the row has {cells} cell{'s' * (cells != 1)}, and the header {width}"
    )


@kernel
def _tidy(
    data: _Bytes,
    at: int,
    line: int,
    separator: int,
    width: int,
    final: bool,
    out: _Bytes,
    found: Ints,
) -> tuple[int, int, int]:
    """Copies rows to `out` without empty rows, spaces before a cell, or empty cells past `width`.

    Returns how many rows it found, and the position and line that it got to.
    """
    count = 0
    while at < len(data) and count < found.shape[1] - 1:
        start, begin = at, found[_END, count]
        end = kept = begin
        cells = filled = breaks = 0  # `filled` counts the cells up to the last that has anything
        broken = False
        while True:
            while data[at] == _SPACE or (data[at] == _TAB and separator != _TAB):
                at += 1
            cell = end
            if data[at] == _QUOTE:
                closing, inside = _closing_quote(data, at + 1, start + MAX_EVENT_BYTES)
                if closing == len(data) and not final:
                    return count, start, line
                breaks += inside
                broken = closing == len(data) or data[closing] != _QUOTE
                if broken:
                    break
                after = data[closing + 1]
                broken = inside > 0 and after != separator and after != _NEWLINE and after != _SPACE
                if closing > at + 1:
                    for i in range(at, closing + 1):
                        out[np.uint64(end + i - at)] = data[np.uint64(i)]
                    end += closing + 1 - at
                    at = closing + 1
                else:
                    at += 2 if after in (separator, _NEWLINE) else 0
            byte = data[at]
            while byte != separator and byte != _NEWLINE:
                out[np.uint64(end)] = byte
                at, end = at + 1, end + 1
                byte = data[np.uint64(at)]
            at += 1
            cells += 1
            filled = cells if end > cell else filled
            kept = end if cells == width else kept
            broken |= breaks > 0 and filled > width
            if broken or byte == _NEWLINE:
                break
            out[end] = separator
            end += 1
        if broken or (breaks and cells < width):
            # A stray quote must not swallow the lines after it, so only this line is given up.
            at, breaks, cells = start, 0, _OPEN_QUOTE
            while data[at] != _NEWLINE:
                at += 1
            at += 1
        elif filled <= width <= cells:
            cells = width
        cells = _OVERSIZE if at - start > MAX_EVENT_BYTES else cells
        if filled or cells < 0:
            if cells != width:
                kept = begin + width - 1
                out[begin:kept] = separator
            out[kept] = _NEWLINE
            found[_END, count + 1], found[_LINE, count], found[_CELLS, count] = (
                kept + 1,
                line,
                cells,
            )
            count += 1
        line += 1 + breaks
    return count, at, line


@kernel
def _closing_quote(data: _Bytes, at: int, limit: int) -> tuple[int, int]:
    """Where a quoted cell ends, or where the search did; and the line ends on the way."""
    breaks = 0
    while at < len(data):
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            if data[at + 1] != _QUOTE:
                break
            at += 1
        elif at > limit:
            break
        breaks += byte == _NEWLINE
        at += 1
    return at, breaks
