"""Routines: errors that come every hour, on most days, or all the time, and so are no news.

A key remembers the peaks of its level of surprise, where 1 is enough to alert. An event must
beat what has recurred at its time.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_detector.jit import Record, hot_step, step
from stream_detector.models.numerics.basics import median_of

_MINUTES, _HALF_HOURS, _DAYS = 60, 48, 7
_CLOCK_MARGIN, _RECENT_MARGIN = 1.2, 1.15
_NOTABLE = 0.7  # the least level that can make a time a scheduled one
_LOWEST, _STEPS = 0.2, 32  # a peak is kept in one byte, with this many steps to a doubling
_LEVELS = _LOWEST * 2 ** (np.arange(256) / _STEPS)

ROUTINE_FIELDS = [
    ("minute", np.int64),
    ("minute_peak", np.float32),
    ("half_hour_peak", np.float32),
    ("stretch_peak", np.float32),
    ("hourly", np.float32),  # the lower peak at this minute of the last two hours
    ("daily", np.float32),  # the second highest at this half hour of the last seven days
    ("most_days", np.float32),  # the third highest
    ("mean_hourly", np.float32),
    ("mean_most_days", np.float32),
    ("stretches", np.float32, (3,)),  # the peaks of the last three, newest first
    ("in_stretch", np.int32),
    ("by_minute", np.uint8, (2 * _MINUTES,)),
    ("by_half_hour", np.uint8, (_DAYS * _HALF_HOURS,)),
]


class Routine(NamedTuple):
    """What is to be expected of one event."""

    by_clock: float  # the level that it must beat, for its time
    level: float  # the same, or what has lately recurred if that is more
    hourly: bool  # a job runs at this minute of each hour
    scheduled: bool  # the same, or at this time on most days


@hot_step
def routine_at(key: Record, time: float) -> Routine:
    """Move on to this time, which may be NaN."""
    lately = _RECENT_MARGIN * median_of(key.stretches[0], key.stretches[1], key.stretches[2])
    if math.isnan(time):
        return Routine(1e-9, max(lately, 1e-9), False, False)
    minute = math.floor(time * (1 / 60))
    if minute != key.minute:
        _start_minute(key, minute)
    by_clock = max(_CLOCK_MARGIN * max(key.hourly, key.daily), 1e-9)
    hourly = key.hourly > max(_NOTABLE, 2 * key.mean_hourly)
    daily = key.most_days > max(_NOTABLE, 2 * key.mean_most_days)
    return Routine(by_clock, max(by_clock, lately), hourly, hourly or daily)


@hot_step
def remember(key: Record, routine: Routine, level: float) -> None:
    level = min(level, 1e30)
    key.minute_peak = max(key.minute_peak, level)
    if not routine.hourly:  # or a job of two minutes would hide the whole half hour
        key.half_hour_peak = max(key.half_hour_peak, level)
    if level > routine.by_clock or not routine.scheduled:
        key.stretch_peak = max(key.stretch_peak, level)
    key.in_stretch += 1
    if key.in_stretch >= key.stretch:
        peaks = key.stretches
        peaks[0], peaks[1], peaks[2] = key.stretch_peak, peaks[0], peaks[1]
        key.stretch_peak = key.in_stretch = 0


@step
def forget_lately(key: Record) -> None:
    """One long change is no routine, and must not hide the faults that follow it."""
    key.stretches[0] = key.stretches[1] = key.stretch_peak = key.stretches[2]


@step
def _start_minute(key: Record, minute: int) -> None:
    ended, key.minute, peaks = key.minute, minute, key.by_minute
    peaks[ended % len(peaks)], key.minute_peak = _encoded(key.minute_peak), 0
    key.hourly = _LEVELS[min(peaks[minute % len(peaks)], peaks[(minute + _MINUTES) % len(peaks)])]
    key.mean_hourly += (key.hourly - key.mean_hourly) / (_MINUTES / 2)
    if minute // 30 == ended // 30:
        return
    peaks = key.by_half_hour
    peaks[ended // 30 % len(peaks)], key.half_hour_peak = _encoded(key.half_hour_peak), 0
    first = second = third = 0
    for day in range(_DAYS):
        peak = int(peaks[minute // 30 % _HALF_HOURS + day * _HALF_HOURS])
        third = max(third, min(second, peak))
        first, second = max(first, peak), max(second, min(first, peak))
    key.daily, key.most_days = _LEVELS[second], _LEVELS[third]
    key.mean_most_days += (key.most_days - key.mean_most_days) / (_HALF_HOURS / 2)


@hot_step
def _encoded(level: float) -> int:
    return min(int(_STEPS * math.log2(level / _LOWEST) + 0.5), 255) if level > _LOWEST else 0
