"""Cuts delimited text into rows and cells. Arrow's reader would let a bad row spoil others."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Ints
from stream_detector.events.table import MAX_EVENT_BYTES, TOO_LARGE, Reason, Rejection
from stream_detector.files.records import batch_rows
from stream_detector.jit import inline, kernel

_Bytes = NDArray[np.uint8]
_Offsets = NDArray[np.uint32]
_NEWLINE, _SPACE, _TAB, _QUOTE = b'\n \t"'
_OPEN_QUOTE, _OVERSIZE, _UNFINISHED = -1, -2, -3  # in place of a number of cells
_LINE, _CELLS = range(2)
_MOST_CELLS = 1 << 22  # in a batch: a short, faulty row takes as many as any other


class Rows(NamedTuple):
    """Rows that all have the header's width. A rejected row has been made blank."""

    text: _Bytes  # the cells, without their quotes, each followed by one byte
    starts: _Offsets  # of each cell in `text`, row after row, and of one past the last
    width: int
    lines: Ints
    rejections: dict[int, Rejection]
    last: bool

    def row(self, position: int) -> list[bytes]:
        starts = self.starts[position * self.width : (position + 1) * self.width + 1]
        text, bounds = self.text[starts[0] : starts[-1]].tobytes(), (starts - starts[0]).tolist()
        return [text[start : following - 1] for start, following in pairwise(bounds)]

    def column(self, index: int) -> tuple[_Offsets, _Bytes]:
        """Its cells laid end to end, after their bounds."""
        return _gather(self.text, self.starts, index, self.width)


def find_rows(blocks: Iterable[bytes], separator: str, width: int, line: int) -> Iterator[Rows]:
    """`blocks` hold whole lines, of which the first has the number `line`."""
    blocks, most = iter(blocks), min(batch_rows(width), 1 + _MOST_CELLS // width)
    text, upcoming = b"", next(blocks, None)
    while upcoming is not None:
        text, upcoming = text + upcoming, next(blocks, None)
        data, at = np.frombuffer(text, np.uint8), 0
        while at < len(data):
            out = np.empty(len(data) - at + most * width, np.uint8)
            starts, found = np.empty(most * width + 1, np.uint32), np.empty((2, most), np.int64)
            count, at, line = _cut(
                data, at, line, ord(separator), width, upcoming is None, out, starts, found
            )
            if not count:
                break
            starts, (lines, cells) = starts[: count * width + 1], found[:, :count]
            rejections = {
                i: _rejection(int(cells[i]), width) for i in np.flatnonzero(cells != width).tolist()
            }
            last = upcoming is None and at == len(data)
            yield Rows(out[: starts[-1]], starts, width, lines, rejections, last)
        text = text[at:]


def _rejection(cells: int, width: int) -> Rejection:
    if cells == _OVERSIZE:
        return TOO_LARGE
    if cells == _OPEN_QUOTE:
        return Rejection(Reason.MALFORMED, "a quote is opened and not closed")
    noun = "cell" if cells == 1 else "cells"
    return Rejection(Reason.MALFORMED, f"the row has {cells} {noun}, and the header {width}")


@kernel
def _cut(
    data: _Bytes,
    at: int,
    line: int,
    separator: int,
    width: int,
    final: bool,
    out: _Bytes,
    starts: _Offsets,
    found: Ints,
) -> tuple[int, int, int]:
    """Copies cells to `out` without empty rows, spaces before a cell, or empty cells past `width`.

    Returns how many rows it found, and the position and line that it got to.
    """
    count = starts[0] = 0
    while at < len(data) and count < found.shape[1]:
        start, first = at, count * width
        at, cells, breaks = _copy_row(data, at, separator, width, out, starts, first)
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
                for cell in range(first, first + width):
                    out[starts[cell]], starts[cell + 1] = _NEWLINE, starts[cell] + 1
            found[_LINE, count], found[_CELLS, count] = line, cells
            count += 1
        line += 1 + breaks
    return count, at, line


@inline
def _copy_row(
    data: _Bytes, at: int, separator: int, width: int, out: _Bytes, starts: _Offsets, first: int
) -> tuple[int, int, int]:
    """Returns where the row ends in `data`, its number of cells, and its inner line ends."""
    limit, end = at + MAX_EVENT_BYTES, int(starts[first])
    cells = filled = breaks = 0  # `filled` counts the cells up to the last that has anything
    while True:
        start, byte = end, data[np.uint64(at)]  # an unsigned index spares a test for a negative one
        while byte == _SPACE or (byte == _TAB and separator != _TAB):
            at += 1
            byte = data[np.uint64(at)]
        if byte == _QUOTE:
            at, end, inside = _copy_quoted(data, at + 1, limit, out, end)
            if at == len(data):
                return at, _UNFINISHED, 0
            if data[at] != _QUOTE:
                return at, _OPEN_QUOTE, 0
            at, byte, breaks = at + 1, data[at + 1], breaks + inside
            if inside and byte != separator and byte != _NEWLINE and byte != _SPACE:
                return at, _OPEN_QUOTE, 0
        while byte != separator and byte != _NEWLINE:
            out[np.uint64(end)] = byte
            at, end = at + 1, end + 1
            byte = data[np.uint64(at)]
        at, cells = at + 1, cells + 1
        filled = cells if end > start else filled
        out[np.uint64(end)] = _NEWLINE
        end += 1
        if cells <= width:
            starts[np.uint64(first + cells)] = end
        if breaks and (filled > width or (byte == _NEWLINE and cells < width)):
            return at, _OPEN_QUOTE, 0
        if byte == _NEWLINE:
            cells = width if filled <= width <= cells else cells
            return at, cells if filled else 0, breaks


@inline
def _copy_quoted(data: _Bytes, at: int, limit: int, out: _Bytes, end: int) -> tuple[int, int, int]:
    """Where the closing quote is, or the search ended; the end in `out`; and the line ends met."""
    breaks = 0
    while at < len(data):
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            if data[at + 1] != _QUOTE:
                break
            at += 1
        elif at > limit:
            break
        out[np.uint64(end)] = byte
        breaks += byte == _NEWLINE
        at, end = at + 1, end + 1
    return at, end, breaks


@kernel
def _gather(text: _Bytes, starts: _Offsets, index: int, width: int) -> tuple[_Offsets, _Bytes]:
    firsts, followers = starts[index:-1:width], starts[index + 1 :: width]
    bounds = np.zeros(len(firsts) + 1, np.uint32)
    for row in range(len(firsts)):
        bounds[row + 1] = bounds[row] + followers[row] - firsts[row] - np.uint32(1)
    out = np.empty(bounds[-1], np.uint8)
    for row in range(len(firsts)):
        source, target, stop = np.uint64(firsts[row]), np.uint64(bounds[row]), bounds[row + 1]
        while target < stop:
            out[target] = text[source]
            source, target = source + np.uint64(1), target + np.uint64(1)
    return bounds, out
