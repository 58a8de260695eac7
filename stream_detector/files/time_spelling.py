"""How one file writes its times, where the settings do not say and a value alone cannot."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from stream_detector.config.input import DateOrder, InputSettings, TimeUnit
from stream_detector.events.numbers import to_numbers
from stream_detector.events.table import Column, Table
from stream_detector.events.times.dates import YEAR_LAST, order_shown, to_iso
from stream_detector.files.ambiguity import Ambiguity, once_clear
from stream_detector.files.records import FileBatch
from stream_detector.files.streams import FileError

_VALUES_JUDGED = 100
_SPREADSHEET_DAYS = 32_874, 54_789  # 1990 to 2050
MEANINGS = {"spreadsheet": "a spreadsheet's count of days", "yyyymmdd": "a date in digits"}
_SET_ORDER = 'Set input.date_order to "day-first" or "month-first".'


def with_clear_times(pieces: Iterable[FileBatch], source: InputSettings) -> Iterator[FileBatch]:
    if not (field := source.time):
        yield from pieces
        return
    dates = DateOrders(field)
    if not source.date_order:
        pieces = once_clear(pieces, dates, dates.learn)
    for index, piece in enumerate(pieces):
        if index == 0 and not source.time_unit:
            _refuse_disguised_dates(piece, field)
        if dates.seen:
            column = [_respell(value, dates.order) for value in piece.table.column(field)]
            piece = piece._replace(table=_WithColumn(piece.table, field, column))
        yield piece


def _respell(value: Any, order: DateOrder | None) -> Any:
    # With no order known, only dates such as 01/01/2026 have come this far.
    return (isinstance(value, str) and to_iso(value, order or "day-first")) or value


class DateOrders:
    """Learns whether the day or the month comes first from a date such as 31/01/2026."""

    def __init__(self, field: str) -> None:
        self._field = field
        self.order: DateOrder | None = None
        self.seen = False

    @property
    def known(self) -> bool:
        return self.order is not None

    def learn(self, piece: FileBatch) -> Ambiguity | None:
        column = piece.table.column(self._field)
        if isinstance(column, np.ndarray):
            return None
        glance = column[:: 1 + len(column) // 16]
        if not self.seen and not any(YEAR_LAST.search(v) for v in glance if isinstance(v, str)):
            return None
        if self.order:
            dates = YEAR_LAST.findall("\n".join(v for v in column if isinstance(v, str)))
            if {order_shown(*parts) for parts in set(dates)} <= {None, self.order}:
                return None
        doubt = None
        for position, value in enumerate(column):
            if not (written := isinstance(value, str) and YEAR_LAST.search(value)):
                continue
            self.seen = True
            order = order_shown(*written.groups())
            if order and self.order not in (None, order):
                where = f'at {piece.place(position)}, "{self._field}" is {value!r:.60}'
                raise FileError(f"{where}, but earlier dates are {self.order}. {_SET_ORDER}")
            self.order = self.order or order
            if not (doubt or self.order) and to_iso(value, "day-first") != to_iso(
                value, "month-first"
            ):
                what = f'"{self._field}" is {value!r:.60}, which could be read two ways.'
                doubt = Ambiguity(position, f"{what} {_SET_ORDER}")
        return doubt


def disguised_unit(column: Column) -> TimeUnit | None:
    """What these times are, if they are numbers that look more like dates than epoch times."""
    numbers = to_numbers(column[:_VALUES_JUDGED])[0]
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return None
    if _SPREADSHEET_DAYS[0] <= numbers.min() and numbers.max() <= _SPREADSHEET_DAYS[1]:
        return "spreadsheet"
    return "yyyymmdd" if all(map(_is_date_in_digits, numbers.tolist())) else None


def _is_date_in_digits(number: float) -> bool:
    digits = f"{number:.0f}"
    if len(digits) not in (8, 12, 14) or number % 1:
        return False
    try:
        return 1970 <= date.fromisoformat(digits[:8]).year < 2100
    except ValueError:
        return False


def _refuse_disguised_dates(piece: FileBatch, field: str) -> None:
    column = piece.table.column(field)
    if unit := disguised_unit(column):
        numbers = to_numbers(column[:_VALUES_JUDGED])[0]
        position = int(np.isfinite(numbers).argmax())
        raise FileError(
            f'at {piece.place(position)}, "{field}" is {numbers[position]:.15g}, which looks like '
            f'{MEANINGS[unit]}. Set input.time_unit to "{unit}" if it is, or else to its unit, '
            'such as "seconds".'
        )


@dataclass(slots=True)
class _WithColumn:
    """A table with one column replaced."""

    table: Table
    field: str
    values: Column

    @property
    def faults(self) -> Any:
        return self.table.faults

    @property
    def empty(self) -> Any:
        return self.table.empty

    def __len__(self) -> int:
        return len(self.table)

    def column(self, field: str) -> Column:
        return self.values if field == self.field else self.table.column(field)

    def event(self, position: int) -> bytes:
        return self.table.event(position)
