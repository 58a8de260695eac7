"""CSV and TSV."""

import re
import unicodedata
from collections.abc import Iterator
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import orjson

from stream_detector.arrays import Repeats
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import Column, Reason, Rejection, Table
from stream_detector.files import arrow
from stream_detector.files.ambiguity import Ambiguity, hold_while_ambiguous
from stream_detector.files.decimals import Decimals
from stream_detector.files.header import (
    Header,
    check_named,
    find_columns,
    find_header,
    without_comments,
)
from stream_detector.files.records import FileBatch, on_lines
from stream_detector.files.rows import Rows, find_rows
from stream_detector.files.text import wrong_encoding

_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,18})(\.\d+)?([eE][-+]?\d\d?)?", re.ASCII)
_TOTALS = re.compile(rb"\W*((grand |sub)?totals?|sum|average)[\s:]*\n", re.IGNORECASE)


def read_delimited(blocks: Iterator[bytes], plan: FieldPlan) -> Iterator[FileBatch]:
    """`blocks` hold whole lines."""
    start = next(blocks)
    header = find_header(start, plan.fields)
    if not (header.names and plan.fields):
        check_named(header.names)
    file = _DelimitedFile(header, plan)
    body: Iterator[bytes] = chain(start.split(b"\n", header.lines)[-1:], blocks)
    if header.is_comment:
        body = (without_comments(block, header) for block in body)
    rows = _reject_totals(find_rows(body, header.separator, len(header.names), header.lines + 1))
    held = hold_while_ambiguous(map(file.cells, rows), file.learn, lambda: file.decimals.mark)
    yield from map(file.convert, held)


def _reject_totals(batches: Iterator[Rows]) -> Iterator[Rows]:
    """A last row of totals is no event. A label that the rows before have too is just a key."""
    recent: list[Rows] = []
    for rows in batches:
        recent, last = [*recent[-1:], rows], len(rows.lines) - 1
        if rows.last and (label := _TOTALS.match(b"\n".join(rows.row(last)))):
            mentions = sum(each.text.tobytes().count(label[1]) for each in recent)
            if mentions == 1 and sum(len(each.lines) for each in recent) > 1:
                rows.rejections[last] = Rejection(Reason.MALFORMED, "the row holds totals")
        yield rows


class _Cells(NamedTuple):
    """Some rows, with each wanted column as text until the decimal mark is known."""

    rows: Rows
    texts: dict[str, arrow.Array]


class _DelimitedFile:
    """Turns one file's rows into tables, by its header and its decimal mark."""

    def __init__(self, header: Header, plan: FieldPlan) -> None:
        self._plan = plan
        self._columns = find_columns(header.names, plan)
        spellings = {index: field for field, index in self._columns.items()}
        self._names = [spellings.get(index, name) for index, name in enumerate(header.names)]
        # Where semicolons separate, the comma is often the decimal mark.
        semicolons = header.separator == ";" and len(header.names) > 1
        self.decimals = Decimals(plan.input.decimal, point_is_usual=not semicolons)

    def cells(self, rows: Rows) -> _Cells:
        try:
            texts = {f: arrow.from_cells(*rows.column(index)) for f, index in self._columns.items()}
        except UnicodeError:
            raise wrong_encoding(self._plan.input.encoding) from None
        return _Cells(rows, texts)

    def learn(self, cells: _Cells) -> Ambiguity | None:
        fields = [f for f in self._columns if f in self._plan.numbers or not self._plan.fields]
        return self.decimals.learn(cells.texts, fields, on_lines(cells.rows.lines))

    def convert(self, cells: _Cells) -> FileBatch:
        rows, lines = cells.rows, cells.rows.lines
        columns = {field: self._column(field, texts) for field, texts in cells.texts.items()}
        event = partial(self._event, rows, copy(self.decimals))  # the mark as it is known now
        return FileBatch(Table(columns, len(lines), event, rows.rejections), on_lines(lines))

    def _column(self, field: str, texts: arrow.Array) -> Column:
        if self._plan.is_text(field):
            values, which = arrow.distinct(texts)
            return Repeats([text and _tidy(text) for text in values], which)
        may_be_time = self._plan.may_be_time(field)
        if may_be_time and arrow.holds_any(texts, b":/"):
            return list(texts.to_pylist())
        numbers = self.decimals.read(texts, keep_words=field in self._plan.texts or may_be_time)
        return arrow.exact(numbers, texts) if may_be_time else numbers

    def _event(self, rows: Rows, decimals: Decimals, position: int) -> bytes:
        texts = [_tidy(cell.decode(errors="replace")) for cell in rows.row(position)]
        named = zip(self._names, texts, strict=True)
        return orjson.dumps({f: self._value(f, text, decimals) for f, text in named if f})

    def _value(self, field: str, text: str, decimals: Decimals) -> Any:
        if field in self._plan.texts:
            return text or None
        respell = decimals.mark == "," or field in self._plan.numbers
        plain = decimals.plain(text) if respell else text
        return orjson.Fragment(plain) if _JSON_NUMBER.fullmatch(plain) else text or None


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
