"""Changes between a key's readings, the rates of counters, and which series are counters."""

import numpy as np

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.events.series_kinds import SeriesKind
from stream_detector.jit import kernel, step

_VALUE, _TIME, _SEEN = range(3)  # of the last reading
_FALLS = 2  # in place of _SEEN, for the reading before a fall: how many have come since, or 0
_COUNT = 2  # in place of _SEEN, for a running sum: how many it is of, or 0
_BLANK_READINGS = 3  # of 0 in a row, which a meter may give before its total is back

_KIND, _READINGS, _RISES, _DROPS = range(4)  # of a series
SERIES_FIELDS = 4
_READINGS_TO_JUDGE, _RISES_OF_A_COUNTER = 12, 9
_LIKELY, _GAUGE = int(SeriesKind.LIKELY_COUNTER), int(SeriesKind.GAUGE)
_SEEMS_A_COUNTER = max(SeriesKind) + 1


@kernel
def take_changes(
    previous: Floats,
    before_fall: Floats,
    rows: Ints,
    times: Floats,
    values: Floats,
    columns: Ints,
    first_rate: int,
) -> None:
    """Replace values by their change; from `first_rate` on, by a counter's increase a second."""
    for i in range(len(rows)):
        for k in range(len(columns)):
            value, last = values[i, columns[k]], previous[rows[i], k]
            if np.isfinite(value) and k >= first_rate:
                fall = before_fall[rows[i], k - first_rate]
                values[i, columns[k]] = _rate(last, fall, value, times[i])
            elif np.isfinite(value):
                values[i, columns[k]] = value - last[_VALUE] if last[_SEEN] else np.nan
                last[_VALUE], last[_TIME], last[_SEEN] = value, times[i], 1


@step
def _rate(last: Floats, before_fall: Floats, value: float, time: float) -> float:
    """Takes the reading as the last. A fall is a restart, unless the old total comes back."""
    if not last[_SEEN]:
        last[_VALUE], last[_TIME], last[_SEEN] = value, time, 1
        return np.nan
    if time <= last[_TIME]:
        # At the same time, the increase counts towards the next reading. At an earlier one,
        # either time may be the wrong one, so neither is kept.
        last[_SEEN], before_fall[_FALLS] = time == last[_TIME], 0
        return np.nan
    falls, start, began = before_fall[_FALLS], last[_VALUE], last[_TIME]
    is_back = falls > 0 and value >= before_fall[_VALUE]
    if is_back:
        start, began = before_fall[_VALUE], before_fall[_TIME]
    elapsed = (1 + falls * is_back) if np.isnan(time) else time - began
    if value < start:
        before_fall[_VALUE], before_fall[_TIME], before_fall[_FALLS] = start, began, 1
    else:
        before_fall[_FALLS] = falls + 1 if falls and value == 0 else 0
    last[_VALUE], last[_TIME] = value, time
    # After a restart nobody knows how long the counter has been counting.
    return np.nan if 0 < before_fall[_FALLS] <= _BLANK_READINGS else (value - start) / elapsed


@kernel
def take_series(
    previous: Floats,
    before_fall: Floats,
    series: Codes,
    rows: Ints,
    times: Floats,
    values: Floats,
    kinds: Floats,
) -> None:
    """Replace a counter's values by its rate. A series gives none while its kind is unknown."""
    for i in range(len(rows)):
        value, own, last = values[i, 0], series[rows[i]], previous[rows[i], 0]
        if own[_KIND] == _GAUGE or not np.isfinite(value):
            continue
        change = value - last[_VALUE] if last[_SEEN] and not times[i] <= last[_TIME] else np.nan
        if own[_KIND] < _GAUGE:
            _judge(own, int(kinds[i]), change)
        if own[_KIND] == _GAUGE:
            continue
        fall, elapsed = (
            before_fall[rows[i], 0],
            1.0 if np.isnan(times[i]) else times[i] - last[_TIME],
        )
        # It is no counter after all, but its model has learned rates, and so goes on with them.
        is_sinking = own[_KIND] == _SEEMS_A_COUNTER and fall[_FALLS] and -value < change < 0
        rate = _rate(last, fall, value, times[i])
        values[i, 0] = np.nan if own[_KIND] < _GAUGE else change / elapsed if is_sinking else rate


@step
def _judge(own: Codes, known: int, change: float) -> None:
    """One drop may be a restart or a late reading; under a counter's name, so may a second."""
    own[_READINGS] += np.isfinite(change)
    own[_RISES] += change > 0
    own[_DROPS] += change < 0
    if known >= _GAUGE:
        own[_KIND] = known
    elif own[_DROPS] > (2 if known == _LIKELY else 1):
        own[_KIND] = _GAUGE
    elif own[_READINGS] >= _READINGS_TO_JUDGE:
        counts = known == _LIKELY or own[_RISES] >= _RISES_OF_A_COUNTER
        own[_KIND] = _SEEMS_A_COUNTER if counts else _GAUGE


@kernel
def take_means(totals: Floats, rows: Ints, times: Floats, values: Floats, counts: Floats) -> None:
    """Where there is a count, replace a running sum by the mean of what has been added to it."""
    for i in range(len(rows)):
        value, count, last = values[i, 0], counts[i], totals[rows[i]]
        if not (count > 0 and np.isfinite(value)):
            continue
        values[i, 0] = np.nan
        if last[_COUNT] and times[i] <= last[_TIME]:
            # As for a rate: of two times out of order, either may be the wrong one.
            last[_COUNT] *= times[i] == last[_TIME]
            continue
        if 0 < last[_COUNT] < count:  # a fall is a restart
            values[i, 0] = (value - last[_VALUE]) / (count - last[_COUNT])
        last[_VALUE], last[_TIME], last[_COUNT] = value, times[i], count


def are_counters(series: Codes) -> Flags:
    return series[:, _KIND] > _GAUGE
