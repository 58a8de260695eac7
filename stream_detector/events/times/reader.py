"""Column values into epoch seconds.

Every spelling is first made whole microseconds, so one instant always gives the same float.
"""

import struct
from contextlib import suppress
from copy import copy
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Flags, Floats, Ints, to_floats, to_integers
from stream_detector.config import Settings
from stream_detector.events.table import Column
from stream_detector.events.texts import to_text, to_texts
from stream_detector.events.times.dates import time_of_day_to_iso, to_iso
from stream_detector.events.times.iso import EARLIEST, LATEST, UNREAD, parse_lines
from stream_detector.jit import kernel

_NANOSECONDS_IN = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 1000, "nanoseconds": 1}
_SPREADSHEET_1970 = 25_569  # spreadsheets count days from 30 December 1899
_EXACT_IN_A_FLOAT = 2**53


class TimeReader:
    """Reads epoch seconds, milliseconds, microseconds or nanoseconds, and dates."""

    def __init__(self, settings: Settings) -> None:
        zone = settings.model.timezone
        self._zone = None if zone == "UTC" else ZoneInfo(zone)
        self._order, self._unit = settings.input.date_order, settings.input.time_unit
        self._nanoseconds = _NANOSECONDS_IN.get(self._unit or "", 0)
        self._field, self._time_of_day_field = settings.input.time, settings.input.time_of_day

    def read(self, column: Column, times_of_day: Column | None = None) -> Floats:
        """Seconds, to the microsecond. NaN where the value is missing or not a time.

        With `times_of_day`, `column` holds their dates.
        """
        if not len(column):
            return np.empty(0)
        if times_of_day is not None:
            clocks = map(time_of_day_to_iso, to_texts(times_of_day))
            pairs = zip(self._days(column), clocks, strict=True)
            return self._from_iso([f"{day}T{clock}" for day, clock in pairs])
        if isinstance(column, np.ndarray):
            return self._from_numbers(column)
        if (numbers := _as_numbers(column)) is not None:
            return self._from_numbers(numbers)
        if not isinstance(column[0], str) and None in column:
            present = [position for position, value in enumerate(column) if value is not None]
            seconds = np.full(len(column), np.nan)
            seconds[present] = self.read([column[position] for position in present])
            return seconds
        seconds = self._from_iso(column)
        unread = np.flatnonzero(np.isnan(seconds)).tolist()
        if unread:
            seconds[unread] = self._from_anything([column[position] for position in unread])
        return seconds

    def fault(self, value: object, time_of_day: object = None) -> str:
        """Why `read` gave NaN for an event, with the name of the field."""
        if not self._time_of_day_field or np.isnan(self.read([value])[0]):
            return f'"{self._field}" {self.problem(value)}'
        if self._days([value]) == ["NaT"]:
            return f'"{self._field}" has a time of day already, so remove input.time_of_day'
        text = to_text(time_of_day)
        problem = f"is {text!r:.60}, which is not a time of day" if text else "is missing"
        return f'"{self._time_of_day_field}" {problem}'

    def problem(self, value: object) -> str:
        """Why `read` gave NaN, to follow the name of the field."""
        if value is None or value == "" or value != value:
            return "is missing"
        shown = f"{value.item() if isinstance(value, np.generic) else value!r:.60}"
        if isinstance(value, str) and (to_iso(value, "day-first") or to_iso(value, "month-first")):
            if self._order is None and not to_iso(value, None):
                return f'is {shown}; set input.date_order to "day-first" or "month-first"'
            if not to_iso(value, self._order):
                return f'is {shown}, which does not fit input.date_order = "{self._order}"'
        return f"is {shown}, which is not a time"

    def _days(self, dates: Column) -> list[str]:
        """Each as 2026-01-31, or "NaT" unless it is a date alone or its midnight."""
        as_written = copy(self)
        as_written._zone = None
        days = as_written.read(dates) / 86_400
        days[days % 1 != 0] = np.nan
        return list(np.datetime_as_string(days.astype("datetime64[D]")).tolist())

    def _from_anything(self, values: list[Any]) -> Floats:
        """Respells each value as a whole number, a float or ISO text, and reads those."""
        plain = [self._plain(value) for value in values]
        seconds = self._from_iso(plain)
        for kind in (int, float):
            if at := [position for position, value in enumerate(plain) if type(value) is kind]:
                seconds[at] = self._from_numbers(np.array([plain[i] for i in at], kind))
        return seconds

    def _plain(self, value: Any) -> int | float | str | None:
        if isinstance(value, date):
            return value.isoformat()
        if value is None or isinstance(value, bool):
            return None
        if isinstance(value, str) and (":" in value or "/" in value):
            return to_iso(value, self._order)
        with suppress(ValueError):
            if isinstance(value, int | str) and abs(int(value)) < 2**63:
                return int(value)
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            return to_iso(value, self._order) if isinstance(value, str) else None

    def _from_numbers(self, numbers: NDArray[Any]) -> Floats:
        if self._unit == "yyyymmdd":
            return self._from_iso([_spell_digits(number) for number in numbers.tolist()])
        if self._unit == "spreadsheet":
            days = np.where(np.abs(numbers) < 2e6, numbers, np.nan) - _SPREADSHEET_1970
            millis = np.rint(days * 86_400_000)  # a spreadsheet holds nothing finer
            micros = np.where(np.isnan(millis), UNREAD, millis * 1000).astype(np.int64)
            return self._to_seconds(micros, np.ones(len(micros), np.bool_))
        seconds = np.empty(len(numbers))
        # Numba compiles once for each kind of array, and read-only ones are a kind.
        _scale(np.require(numbers, requirements=["C", "W"]), self._nanoseconds, seconds)
        return seconds

    def _from_iso(self, values: Any) -> Floats:
        parsed = None
        with suppress(TypeError):
            parsed = parse_lines("\n".join(values), len(values))
        if parsed is None:
            return self._from_iso([v if type(v) is str and "\n" not in v else "" for v in values])
        return self._to_seconds(*parsed)

    def _to_seconds(self, micros: Ints, local: Flags) -> Floats:
        """A local time that a change of the clocks repeats is taken as the first of the two."""
        unread = micros == UNREAD
        if self._zone:
            local &= ~unread
            wall = np.clip(micros[local] // 60_000_000, int(EARLIEST // 60), int(LATEST // 60))
            minutes, which = np.unique(wall, return_inverse=True)
            offsets = map(self._zone.utcoffset, minutes.astype("datetime64[m]").tolist())
            micros[local] -= np.array(list(offsets), "timedelta64[us]").astype(np.int64)[which]
        seconds = micros / 1e6
        seconds[unread] = np.nan
        return seconds


def _as_numbers(values: Any) -> NDArray[Any] | None:
    """None unless every value is a number that the array holds exactly."""
    if isinstance(values[0], str):
        with suppress(TypeError, ValueError):
            if values[0].isdigit() and "".join(values).isdigit():
                return _as_numbers(list(map(int, values)))
        return None
    for convert in (to_integers, to_floats):
        try:
            numbers = convert(values)
        except (struct.error, OverflowError, TypeError):
            continue
        if not numbers.min() > 1 and bool in map(type, values):
            return None
        exact = convert is to_integers or np.abs(numbers).max() < _EXACT_IN_A_FLOAT
        return numbers if exact else None
    return None


@kernel
def _scale(numbers: NDArray[Any], nanoseconds: int, seconds: Floats) -> None:
    """With no unit given, size tells it: 1e11 seconds is the year 5138, and 1e11 ms is 1973."""
    for i in range(len(numbers)):
        number = numbers[i]
        size = abs(float(number))
        unit = nanoseconds or (
            10**9 if size < 1e11 else 10**6 if size < 1e14 else 1000 if size < 1e17 else 1
        )
        if not size < min(9e18, 3e20 / unit):
            seconds[i] = np.nan if not size < np.inf else LATEST if number > 0 else EARLIEST
            continue
        whole = np.int64(number)
        if unit == 1:
            micros = (whole + 500) // 1000
        else:
            micros = whole * (unit // 1000) + np.int64(np.rint((number - whole) * (unit // 1000)))
        seconds[i] = min(max(micros / 1e6, EARLIEST), LATEST)


def _spell_digits(number: float) -> str:
    """20260131, 202601310900 or 20260131090000 as ISO text."""
    digits = f"{number:.0f}"
    if len(digits) not in (8, 10, 12, 14) or number % 1:
        return ""
    return "{}{}-{}-{}T{}:{}:{}".format(*(f"{digits:0<14}"[at : at + 2] for at in range(0, 14, 2)))
