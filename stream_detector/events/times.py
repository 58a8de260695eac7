"""Column values into epoch seconds."""

import math
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.events.numbers import to_number
from stream_detector.events.table import Column

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST, _LATEST = -62_135_510_400.0, 253_402_214_400.0  # the years 1 to 9999
# An epoch number's unit is told by its size: 1e11 seconds is the year 5138, and 1e11 ms is 1973.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_UNITS_PER_SECOND = np.array([1.0, 1e3, 1e6, 1e9])


class TimeReader:
    """Reads epoch seconds, milliseconds, microseconds or nanoseconds, and dates."""

    def __init__(self, settings: Settings) -> None:
        self._zone = ZoneInfo(settings.model.timezone)

    def read(self, column: Column) -> Floats:
        """Seconds, to the microsecond. NaN where the value is missing or not a time."""
        if not isinstance(column, np.ndarray):
            column = np.array([self._read_one(value) for value in column], np.float64)
        units = _UNITS_PER_SECOND[np.searchsorted(_UNIT_BOUNDS, np.abs(column), side="right")]
        seconds = np.clip(np.where(np.isfinite(column), column / units, np.nan), _EARLIEST, _LATEST)
        return np.round(seconds, 6)

    def problem(self, value: object) -> str:
        """Why `read` gave NaN, to follow the name of the field."""
        return "is missing" if value is None else f"is {value!r:.60}, which is not a time"

    def _read_one(self, value: object) -> float | None:
        if isinstance(value, str) and ("-" in value or ":" in value):
            try:
                value = datetime.fromisoformat(value.strip())
            except ValueError:
                return to_number(value)
        if not isinstance(value, date):
            return math.nan if isinstance(value, bool) else to_number(value)
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
        return min(seconds, _UNIT_BOUNDS[0] - 1)


def format_time(seconds: float) -> str | None:
    """ISO 8601 in UTC, to the millisecond, or None for an event without a time."""
    if math.isnan(seconds):
        return None
    moment = _EPOCH + timedelta(seconds=min(max(seconds, _EARLIEST), _LATEST))
    return moment.isoformat(timespec="milliseconds")[:-6] + "Z"


def format_times(seconds: Floats) -> NDArray[np.bytes_]:
    """As `format_time`, with b"" for an event without a time."""
    return np.array([format_time(one) or "" for one in seconds.tolist()], "S24")
