"""How one file writes its times, where the settings do not say and a value alone cannot."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import numpy as np

from stream_detector.config.input import DateOrder, InputSettings, TimeUnit
from stream_detector.events.numbers import to_numbers
from stream_detector.events.table import Column
from stream_detector.events.times.dates import needs_order, orders_shown, reads_two_ways, to_iso
from stream_detector.files.ambiguity import Ambiguity, hold_while_ambiguous
from stream_detector.files.records import FileBatch
from stream_detector.files.streams import FileError

_VALUES_JUDGED = 100
_SPREADSHEET_DAYS = 32_874, 54_789  # 1990 to 2050
MEANINGS = {"spreadsheet": "a spreadsheet's count of days", "yyyymmdd": "a date in digits"}
_SET_ORDER = 'Set input.date_order to "day-first" or "month-first".'


def with_clear_times(batches: Iterable[FileBatch], source: InputSettings) -> Iterator[FileBatch]:
    if not (field := source.time):
        yield from batches
        return
    dates = _DateOrderLearner(field)
    if not source.date_order:
        batches = hold_while_ambiguous(batches, dates.learn, lambda: dates.order)
    for index, batch in enumerate(batches):
        if index == 0 and not source.time_unit:
            _refuse_disguised_dates(batch, field)
        if dates.seen:
            columns = batch.table.columns
            columns[field] = [_respell(value, dates.order) for value in columns[field]]
        yield batch


def _respell(value: Any, order: DateOrder | None) -> Any:
    # With no order known, only dates such as 01/01/2026 have come this far.
    return (isinstance(value, str) and to_iso(value, order or "day-first")) or value


class _DateOrderLearner:
    """Learns whether the day or the month comes first from a date such as 31/01/2026."""

    def __init__(self, field: str) -> None:
        self._field = field
        self.order: DateOrder | None = None
        self.seen = False  # any date that needs an order

    def learn(self, batch: FileBatch) -> Ambiguity | None:
        column = batch.table.columns[self._field]
        if isinstance(column, np.ndarray):
            return None
        self.seen = self.seen or any(map(needs_order, column[:: 1 + len(column) // 16]))
        if not self.seen:
            return None
        for order, position in orders_shown(column).items():
            if self.order not in (None, order):
                where = f'at {batch.place(position)}, "{self._field}" is {column[position]!r:.60}'
                raise FileError(f"{where}, but earlier dates are {self.order}. {_SET_ORDER}")
            self.order = order
        if not self.order:
            for position, value in enumerate(column):
                if needs_order(value) and reads_two_ways(value):
                    what = f'"{self._field}" is {value!r:.60}, which could be read two ways.'
                    return Ambiguity(batch.place(position), f"{what} {_SET_ORDER}")
        return None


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


def _refuse_disguised_dates(batch: FileBatch, field: str) -> None:
    column = batch.table.columns[field]
    if unit := disguised_unit(column):
        numbers = to_numbers(column[:_VALUES_JUDGED])[0]
        position = int(np.isfinite(numbers).argmax())
        raise FileError(
            f'at {batch.place(position)}, "{field}" is {numbers[position]:.15g}, which looks like '
            f'{MEANINGS[unit]}. Set input.time_unit to "{unit}" if it is, or else to its unit, '
            'such as "seconds".'
        )
