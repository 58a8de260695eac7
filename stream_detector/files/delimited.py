"""CSV and TSV."""

import re
import unicodedata
from collections.abc import Iterator
from copy import copy
from itertools import chain
from typing import Any, cast

import orjson

from stream_detector.arrays import Repeats
from stream_detector.events.plan import FieldPlan
from stream_detector.events.table import Column, Reason, Rejection
from stream_detector.files import arrow
from stream_detector.files.ambiguity import Ambiguity, once_clear
from stream_detector.files.decimals import Decimals
from stream_detector.files.header import Header, check_named, find_columns, find_header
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
    layout = _Layout(header, plan)
    body = chain(start.split(b"\n", header.lines)[-1:], blocks)
    found = find_rows(body, header.separator, len(header.names), header.lines + 1)
    pieces = (
        FileBatch(_Table(layout, rows), list(layout.columns), on_lines(rows.lines))
        for rows in found
    )
    for piece in once_clear(pieces, layout.decimals, layout.learn):
        cast(_Table, piece.table).convert(copy(layout.decimals))
        yield piece


class _Layout:
    """What the rows of one file have in common."""

    def __init__(self, header: Header, plan: FieldPlan) -> None:
        self.plan = plan
        self.columns = find_columns(header.names, plan)
        spellings = {index: field for field, index in self.columns.items()}
        self.names = [spellings.get(index, name) for index, name in enumerate(header.names)]
        # Where semicolons separate, the comma is often the decimal mark.
        semicolons = header.separator == ";" and len(header.names) > 1
        self.decimals = Decimals(plan.input.decimal, point_is_usual=not semicolons)
        self.previous: Rows | None = None  # the last batch

    def learn(self, piece: FileBatch) -> Ambiguity | None:
        fields = [f for f in self.columns if f in self.plan.numbers or not self.plan.fields]
        return self.decimals.learn(cast(_Table, piece.table).texts, fields)

    def texts(self, rows: Rows) -> dict[str, arrow.Array]:
        try:
            return {f: arrow.from_cells(*rows.column(index)) for f, index in self.columns.items()}
        except UnicodeError:
            raise wrong_encoding(self.plan.input.encoding) from None


class _Table:
    empty = ()

    def __init__(self, layout: _Layout, rows: Rows) -> None:
        self._layout, self._rows = layout, rows
        self._columns: dict[str, Column] = {}
        self._decimals = layout.decimals
        self.texts = layout.texts(rows)
        self.faults = rows.faults
        if rows.last and self._ends_with_totals():
            self.faults[len(self) - 1] = Rejection(Reason.MALFORMED, "the row holds totals")
        layout.previous = rows

    def _ends_with_totals(self) -> bool:
        """A label that the rows before have too is a key like any other."""
        if not (label := _TOTALS.match(b"\n".join(self._rows.row(len(self) - 1)))):
            return False
        recent = [rows for rows in (self._layout.previous, self._rows) if rows is not None]
        mentions = sum(rows.text.tobytes().count(label[1]) for rows in recent)
        return mentions == 1 and sum(len(rows.lines) for rows in recent) > 1

    def __len__(self) -> int:
        return len(self._rows.lines)

    def column(self, field: str) -> Column:
        return self._columns[field]

    def convert(self, decimals: Decimals) -> None:
        """Makes the columns, by what is now known of the decimal mark."""
        self._decimals = decimals
        self._columns = {field: self._convert(field) for field in self.texts}

    def _convert(self, field: str) -> Column:
        texts, plan, decimals = self.texts[field], self._layout.plan, self._decimals
        if plan.is_text(field):
            values, which = arrow.distinct(texts)
            return Repeats([text and _tidy(text) for text in values], which)
        may_be_time = plan.may_be_time(field)
        if may_be_time and arrow.holds_any(texts, b":/"):
            return list(texts.to_pylist())
        numbers = decimals.read(texts, keep_words=field in plan.texts or may_be_time)
        return arrow.exact(numbers, texts) if may_be_time else numbers

    def event(self, position: int) -> bytes:
        cells = [_tidy(cell.decode(errors="replace")) for cell in self._rows.row(position)]
        named = zip(self._layout.names, cells, strict=True)
        return orjson.dumps({name: self._value(name, text) for name, text in named if name})

    def _value(self, field: str, text: str) -> Any:
        if field in self._layout.plan.texts:
            return text or None
        decimals = self._decimals
        respell = decimals.mark == "," or field in self._layout.plan.numbers
        plain = decimals.plain(text) if respell else text
        return orjson.Fragment(plain) if _JSON_NUMBER.fullmatch(plain) else text or None


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
