"""Epoch seconds as a wall clock in a time zone shows them."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from stream_detector.arrays import Floats

_QUARTER_HOUR = 900  # clocks change only on one
_LATEST = 2.5e11  # near the last year that Python has


def local_seconds(times: Floats, zone: str) -> Floats:
    if zone == "UTC":
        return times
    quarters = np.nan_to_num(times).clip(0, _LATEST) // _QUARTER_HOUR
    distinct, which = np.unique(quarters, return_inverse=True)
    shifted: Floats = times + np.array([_offset(q, zone) for q in distinct.tolist()])[which]
    return shifted


@lru_cache(maxsize=1 << 16)
def _offset(quarter: float, zone: str) -> float:
    offset = datetime.fromtimestamp(quarter * _QUARTER_HOUR, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
