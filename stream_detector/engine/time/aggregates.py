"""Sums up the events of one window of one key."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.engine.time import digest
from stream_detector.engine.time.state import Times
from stream_detector.jit import hot_step, step

_MEAN, _SUM, _MIN, _MAX, _PERCENTILE = range(5)
_KINDS = {"mean": _MEAN, "count": _SUM, "sum": _SUM, "min": _MIN, "max": _MAX}
_MEASURE = np.dtype([("kind", np.int64), ("quantile", np.float64), ("digest", np.int64)])


def describe_measures(settings: Settings) -> NDArray[Any]:
    """How each is aggregated. Percentiles of the same values share a digest; others have -1."""
    digests: dict[object, int] = {}
    described = []
    for _, field, where, aggregate in settings.measures:
        if aggregate in _KINDS:
            described.append((_KINDS[aggregate], 0.0, -1))
        else:
            shared = digests.setdefault((field, where), len(digests))
            described.append((_PERCENTILE, int(aggregate[1:]) / 100, shared))
    return np.array(described, _MEASURE)


@hot_step
def add(times: Times, row: int, slot: int, values: Floats) -> None:
    totals, fed = times.totals[row, slot], -1
    times.slots[row, slot].events += 1
    for j in range(len(values)):
        value, measure = values[j], times.measures[j]
        if math.isnan(value):
            continue
        count, total = totals[j, 0], totals[j, 1]
        if measure.kind == _MIN:
            total = min(total, value) if count else value
        elif measure.kind == _MAX:
            total = max(total, value) if count else value
        else:
            total += value
        totals[j, 0], totals[j, 1] = count + 1, total
        if measure.digest > fed:
            fed = measure.digest
            digest.add(times.digests[row, slot, fed], value)


@step
def read(times: Times, row: int, slot: int, is_whole: bool, out: Floats) -> bool:
    """A window's aggregates, for the slot -1 those of an empty one. False if all are missing.

    The count or sum of only a part of a window would mislead, and so is missing.
    """
    has_any = False
    for j in range(len(out)):
        measure, count, value = times.measures[j], 0.0, 0.0
        if slot >= 0:
            count, value = times.totals[row, slot, j, 0], times.totals[row, slot, j, 1]
        if measure.kind == _SUM:
            value = value if is_whole else math.nan
        elif count == 0:
            value = math.nan
        elif measure.kind == _MEAN:
            value /= count
        elif measure.kind == _PERCENTILE:
            value = digest.quantile(times.digests[row, slot, measure.digest], measure.quantile)
        out[j] = value if math.isfinite(value) else math.nan
        has_any |= math.isfinite(value)
    return has_any


@step
def clear(times: Times, row: int, slot: int) -> None:
    times.slots[row, slot].events = 0
    for j in range(times.totals.shape[2]):
        times.totals[row, slot, j, 0] = times.totals[row, slot, j, 1] = 0
    for k in range(times.digests.shape[2]):
        times.digests[row, slot, k, 0] = 0
