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
_OPEN_QUOTE, _OVERSIZE, _UNFINISHED = -1, -2, -3  # in place of a number of cells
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
        at, end, cells, breaks = _copy_row(data, at, separator, width, out, begin)
        if cells == _UNFINISHED and not final:
            return count, start, line
        if cells < 0:
            # A stray quote must not swallow the lines after it, so only this line is given up.
            at, breaks, cells = start + 1, 0, _OPEN_QUOTE
            while data[at - 1] != _NEWLINE:
                at += 1
        cells = _OVERSIZE if at - start > MAX_EVENT_BYTES else cells
        if cells:
            if cells != width:
                end = begin + width - 1
                out[begin:end] = separator
            out[end] = _NEWLINE
            found[_LINE, count], found[_CELLS, count] = line, cells
            count += 1
            found[_END, count] = end + 1
        line += 1 + breaks
    return count, at, line


@kernel
def _copy_row(
    data: _Bytes, at: int, separator: int, width: int, out: _Bytes, end: int
) -> tuple[int, int, int, int]:
    """Returns where the row ends in `data` and in `out`, its cells, and its inner line ends."""
    limit, kept = at + MAX_EVENT_BYTES, end
    cells = filled = breaks = 0  # `filled` counts the cells up to the last that has anything
    while True:
        while data[at] == _SPACE or (data[at] == _TAB and separator != _TAB):
            at += 1
        start = end
        if data[at] == _QUOTE:
            closing, inside = _closing_quote(data, at + 1, limit)
            if closing == len(data):
                return at, end, _UNFINISHED, 0
            after = np.int64(data[closing + 1]) if data[closing] == _QUOTE else _QUOTE
            if after == _QUOTE or (inside and after not in (separator, _NEWLINE, _SPACE)):
                return at, end, _OPEN_QUOTE, 0
            breaks += inside
            if closing > at + 1 or after not in (separator, _NEWLINE):  # "" is an empty cell
                for i in range(at, closing + 1):
                    out[np.uint64(end + i - at)] = data[np.uint64(i)]
                end += closing + 1 - at
            at = closing + 1
        byte = data[at]
        while byte != separator and byte != _NEWLINE:
            out[np.uint64(end)] = byte  # an unsigned index spares Numba's test for a negative one
            at, end = at + 1, end + 1
            byte = data[np.uint64(at)]
        at, cells = at + 1, cells + 1
        filled = cells if end > start else filled
        kept = end if cells == width else kept
        if breaks and (filled > width or (byte == _NEWLINE and cells < width)):
            return at, end, _OPEN_QUOTE, 0
        if byte == _NEWLINE:
            cells = width if filled <= width <= cells else cells
            return at, kept, cells if filled else 0, breaks
        out[end] = separator
        end += 1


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
