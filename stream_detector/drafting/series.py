"""Shapes in the sample that bear on the model: order, long tails and seasons."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.drafting.fields import by_key, ranks, steps_within
from stream_detector.history.coverage import DAY

_KEYS_EXAMINED = 100
_SKEWED = 2.0  # the upper tail is this many times as long as the lower
_EVEN = 1.25
_SEASONAL = 0.3  # the share of variance that the hour must predict


class Series(NamedTuple):
    """The sample as the model would see it: filtered, summed up and differenced."""

    keys: Ints
    times: Floats
    values: Floats  # a column for each feature

    def is_ordered(self) -> bool:
        """Whether there are times, or else values that resemble the one before."""
        if not np.isnan(self.times).all():
            return True
        for column in self.values.T:
            later, earlier = steps_within(self.keys, ranks(column))
            if len(later) > 10 and 0 < np.var(later - earlier) < 1.4 * np.var(later):
                return True  # which is a correlation above 0.3
        return False

    def busiest_keys(self) -> list[Ints]:
        return sorted(by_key(self.keys), key=len, reverse=True)[:_KEYS_EXAMINED]


def straightening_transform(series: Series, feature: int) -> str | None:
    """For a feature with a long upper tail that logarithms would even out."""
    values = series.values[:, feature]
    present = values[~np.isnan(values)]
    if not len(present):
        return None
    name, function = ("log", np.log) if present.min() > 0 else ("asinh", np.arcsinh)
    before, after = (np.median(_tail_skew(series, v)) for v in (values, function(values)))
    return name if before > np.log(_SKEWED) and abs(after) < 0.6 * before else None


def is_log_normal(series: Series, feature: int) -> bool:
    """Whether, for most keys, logarithms leave no tail longer than the other."""
    values = series.values[:, feature]
    if (values <= 0).any():
        return False
    return bool(np.quantile(np.abs(_tail_skew(series, np.log(values))), 0.75) < np.log(_EVEN))


def _tail_skew(series: Series, values: Floats) -> list[float]:
    """For each key, the log of how much longer the upper tail is than the lower."""
    found = []
    for positions in series.busiest_keys():
        own = values[positions][~np.isnan(values[positions])]
        if len(own) >= 50:
            low, middle, high = np.quantile(own, [0.02, 0.5, 0.98])
            found.append(np.log((high - middle) / (middle - low)) if low < middle < high else 0.0)
    return found or [0.0]


def season(series: Series) -> str | None:
    """The value for model.season, if on most keys some feature follows the clock."""
    daily, weekly = [], []
    for positions in series.busiest_keys():
        positions = positions[~np.isnan(series.times[positions])]
        times = series.times[positions]
        days = np.ptp(times) / DAY if len(times) else 0
        if days < 3 or len(times) < 12 * days:
            continue
        hours = (times // 3600 % 24).astype(np.int64)
        weekends = (times // DAY + 3) % 7 >= 5  # 1970 began on a Thursday
        ranked = [ranks(column) for column in series.values[positions].T]
        daily.append(max(_predicted(s, hours, times // DAY) for s in ranked))
        if days >= 14:
            slots = np.where(weekends, hours + 24, hours)
            weekly.append(max(_predicted(s, slots, times // (7 * DAY)) for s in ranked))
    by_day, by_week = (float(np.median(shares or [0])) for shares in (daily, weekly))
    if by_week > max(_SEASONAL, by_day + 0.1):
        return "1w"
    return "1d" if by_day > _SEASONAL else None


def _predicted(values: Floats, slots: Ints, cycles: Floats) -> float:
    """The share of variance that each slot's mean in odd cycles explains in even ones, and back."""
    present = ~np.isnan(values)
    values, slots, odd = values[present], slots[present], cycles[present] % 2 == 1
    if not len(values) or not np.ptp(values):
        return 0.0
    values = values - values.mean()
    missed = 0.0
    for fitted in (odd, ~odd):
        counts = np.bincount(slots[fitted], minlength=48)
        means = np.bincount(slots[fitted], values[fitted], 48) / np.maximum(counts, 1)
        missed += float(((values[~fitted] - means[slots[~fitted]]) ** 2).sum())
    return 1 - missed / float((values**2).sum())
