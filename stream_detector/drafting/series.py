"""Shapes in the sample that bear on the model: order, wandering and long tails."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.drafting.fields import by_key, ranks, steps_within

_KEYS_EXAMINED = 100
_SKEWED = 2.0  # the upper tail is this many times as long as the lower
_ORDERED, _WANDERING = 0.3, 0.9  # correlations of each value with the one before


class Series(NamedTuple):
    """The sample as the model would see it: filtered, summed up and differenced."""

    keys: Ints
    times: Floats
    values: Floats  # a column for each feature

    def is_ordered(self) -> bool:
        """Whether there are times, or else values that resemble the one before."""
        if not np.isnan(self.times).all():
            return True
        return any(_persistence(self.keys, column) > _ORDERED for column in self.values.T)

    def busiest_keys(self) -> list[Ints]:
        return sorted(by_key(self.keys), key=len, reverse=True)[:_KEYS_EXAMINED]


def wanders(series: Series, feature: int) -> bool:
    """Whether each reading stays close to the one before, for most keys."""
    values = series.values[:, feature]
    found = [_persistence(series.keys[own], values[own]) for own in series.busiest_keys()]
    return bool(np.median(found) > _WANDERING)


def _persistence(keys: Ints, values: Floats) -> float:
    """The rank correlation of each value with the one before it in its key."""
    later, earlier = steps_within(keys, ranks(values))
    if len(later) <= 10 or not (np.ptp(later) and np.ptp(later - earlier)):
        return 0.0
    return float(1 - np.var(later - earlier) / (2 * np.var(later)))


def straightening_transform(series: Series, feature: int) -> str | None:
    """For a feature with a long upper tail that logarithms would even out."""
    values = series.values[:, feature]
    present = values[~np.isnan(values)]
    if not len(present):
        return None
    name, function = ("log", np.log) if present.min() > 0 else ("asinh", np.arcsinh)
    before, after = (np.median(_tail_skew(series, v)) for v in (values, function(values)))
    return name if before > np.log(_SKEWED) and abs(after) < 0.6 * before else None


def _tail_skew(series: Series, values: Floats) -> list[float]:
    """For each key, the log of how much longer the upper tail is than the lower."""
    found = []
    for positions in series.busiest_keys():
        own = values[positions][~np.isnan(values[positions])]
        if len(own) >= 50:
            low, middle, high = np.quantile(own, [0.02, 0.5, 0.98])
            found.append(np.log((high - middle) / (middle - low)) if low < middle < high else 0.0)
    return found or [0.0]
