"""ISO 8601: reads many times in one compiled pass, and writes them in UTC."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.jit import inline, kernel

UNREAD = np.iinfo(np.int64).min
EARLIEST, LATEST = -62_135_510_400.0, 253_402_214_400.0  # the years 1 to 9999
_Bytes = NDArray[np.uint8]

_PADDING = 32  # so that the parser may look ahead without a bounds check
_MONTH_STARTS = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])
_DAYS_BEFORE_1970 = 719_162
_END, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _COLON, _T, _Z = b"\n +,-.0:TZ"


def parse_lines(lines: str, count: int) -> tuple[Ints, Flags] | None:
    """Epoch microseconds or UNREAD for each line, and which ones have no offset.

    None unless there are `count` lines.
    """
    text = np.frombuffer((lines + "\n" + "\0" * _PADDING).encode("ascii", "replace"), np.uint8)
    micros, local = np.empty(count, np.int64), np.empty(count, np.bool_)
    return (micros, local) if _parse(text, micros, local) == len(text) - _PADDING else None


@inline
def _pair(text: _Bytes, at: int) -> int:
    """Two digits, or a number too large for any part of a time."""
    tens, ones = np.int64(text[np.uint64(at)]) - _ZERO, np.int64(text[np.uint64(at + 1)]) - _ZERO
    return 10 * tens + ones if 0 <= tens <= 9 and 0 <= ones <= 9 else 10_000  # type: ignore[return-value]


@inline
def _epoch_day(year: int, month: int, day: int) -> int:
    if not (1 <= year <= 9999 and 1 <= month <= 12):
        return UNREAD
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    start = _MONTH_STARTS[month - 1] + (leap and month > 2)
    if not 1 <= day <= _MONTH_STARTS[month] + (leap and month > 1) - start:
        return UNREAD
    past = year - 1
    leap_days = past // 4 - past // 100 + past // 400
    return int(365 * past + leap_days + start + day - 1 - _DAYS_BEFORE_1970)


@kernel
def _parse(text: _Bytes, micros: Ints, local: Flags) -> int:
    """Takes YYYY-MM-DD[Thh:mm[:ss[.f]][Z|±hh[[:]mm]]]. Returns where it stopped."""
    at = 0
    for i in range(len(micros)):
        year = 100 * _pair(text, at) + _pair(text, at + 2)
        day = _epoch_day(year, _pair(text, at + 5), _pair(text, at + 8))
        micros[i], local[i] = UNREAD, True
        if day != UNREAD and text[at + 4] == _MINUS and text[at + 7] == _MINUS:
            at += 10
            seconds = fraction = 0
            hour, minute = _pair(text, at + 1), _pair(text, at + 4)
            timed = (text[at] == _T or text[at] == _SPACE) and text[at + 3] == _COLON
            if timed and hour <= 24 and minute < 60:
                seconds = 3600 * hour + 60 * minute
                at += 6
                if text[at] == _COLON and _pair(text, at + 1) <= 60:  # 60 is a leap second
                    seconds += _pair(text, at + 1)
                    at += 3
                    if text[at] == _POINT or text[at] == _COMMA:
                        at += 1
                        worth = 1_000_000  # in tenths of a microsecond, for the rounding
                        while _ZERO <= text[at] <= _ZERO + 9:
                            fraction += worth * (np.int64(text[at]) - _ZERO)  # type: ignore[assignment]
                            worth //= 10
                            at += 1
                if text[at] == _Z:
                    local[i] = False
                    at += 1
                elif text[at] == _PLUS or text[at] == _MINUS:
                    last = at + 4 if text[at + 3] == _COLON else at + 3
                    hour, minute = _pair(text, at + 1), _pair(text, last)
                    if text[at + 3] == _END:  # as PostgreSQL writes it
                        minute, last = 0, at + 1
                    if hour < 24 and minute < 60:
                        seconds += (3600 * hour + 60 * minute) * (-1 if text[at] == _PLUS else 1)
                        local[i] = False
                        at = last + 2
            if text[at] == _END:
                micros[i] = (86_400 * day + seconds) * 1_000_000 + (fraction + 5) // 10
        while text[at] != _END:
            at += 1
        at += 1
    return at


def format_times(seconds: Floats) -> NDArray[np.bytes_]:
    """Each as 2026-11-03T09:14:07.120Z, or as b"" for NaN, which is an event without a time."""
    moments = np.clip(seconds, EARLIEST, LATEST)
    whole = np.floor(moments)
    millis = 1000 * whole + np.floor(np.rint((moments - whole) * 1e6) / 1000)
    # A cast is several times quicker than `datetime_as_string`, but it leaves out the zone.
    texts = np.strings.add(millis.astype("datetime64[ms]").astype("S23"), b"Z")
    texts[np.isnan(seconds)] = b""
    return texts


@lru_cache(maxsize=1024)  # many alerts share a window
def format_time(seconds: float) -> str | None:
    """One of `format_times`, or None for an event without a time."""
    text: bytes = format_times(np.array([seconds], np.float64)).item()
    return text.decode() or None
