"""Finds the numbers that stand for no reading, such as -999."""

import re

import numpy as np

from stream_detector.arrays import Floats

_NINES = re.compile(r"-999+(\.\d+)?|-99\.9+|999\.9+|9999+(\.9+)?")
_INTEGER_LIMITS = [
    float(limit)
    for bits in (16, 32, 64)
    for limit in (2**bits - 1, 2**bits // 2 - 1, -(2**bits) // 2)
]
_HUGE = 1e30  # as netCDF's 9.97e36 and the largest float are
_ENDS_JUDGED = 5
_LEAST_REPEATS = 5


def find_fillers(numbers: Floats) -> list[float]:
    """Those that look like fillers and lie far from the other numbers."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    ends = np.ones(len(values), np.bool_)
    ends[_ENDS_JUDGED:-_ENDS_JUDGED] = False
    pairs = zip(values[ends].tolist(), counts[ends].tolist(), strict=True)
    suspects = [value for value, count in pairs if _is_suspect(value, count)]
    rest = numbers[np.isfinite(numbers) & ~np.isin(numbers, suspects)]
    if not suspects or not len(rest):
        return []
    lowest, low, high, highest = np.quantile(rest, [0.001, 0.05, 0.95, 0.999])
    gap = max(high - low, 10)
    below = max(lowest - gap, -98) if lowest >= 0 else lowest - gap
    return [value for value in suspects if not below <= value <= highest + gap]


def _is_suspect(value: float, count: int) -> bool:
    if _NINES.fullmatch(f"{value:.15g}") or value in _INTEGER_LIMITS or abs(value) > _HUGE:
        return True
    # Such as -200, -127 and 999 may well be readings, unless they come again and again.
    return count >= _LEAST_REPEATS and (value == 999 or (value < 0 and value.is_integer()))
