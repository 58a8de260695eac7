"""The standard profile of the Numenta Anomaly Benchmark (Lavin and Ahmad, 2015)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags

_FALSE_COST = 0.11  # where a missed window costs 1
_PROBATION_SHARE, _MOST_PROBATION = 0.15, 750


class Window(NamedTuple):
    """The first and last rows of a labelled anomaly."""

    first: int
    last: int

    @property
    def rows(self) -> int:
        return self.last - self.first + 1


class Tally(NamedTuple):
    """One series' result. A window within the probation is neither found nor missed."""

    points: float
    windows: int
    found: int
    missed: int
    false: int


def tally(detections: Flags, windows: Sequence[Window]) -> Tally:
    probation = min(int(_PROBATION_SHARE * len(detections)), _MOST_PROBATION)
    rewards: dict[Window, float] = {}
    costs = []
    for at in (probation + np.flatnonzero(detections[probation:])).tolist():
        latest = max((window for window in windows if window.first <= at), default=None)
        if latest and at <= latest.last:
            rewards.setdefault(latest, _reward(at, latest))
        else:
            costs.append(_cost(at, latest))
    missed = sum(window.last >= probation for window in windows) - len(rewards)
    points = sum(rewards.values()) - sum(costs) - missed
    return Tally(points, len(windows), len(rewards), missed, len(costs))


def standard_profile(tallies: Sequence[Tally]) -> float:
    """Points, on a scale from 0 for silence to 100 for every window at its first row."""
    silent = -sum(t.found + t.missed for t in tallies)
    perfect = sum(t.windows for t in tallies)
    return 100 * (sum(t.points for t in tallies) - silent) / (perfect - silent)


def _reward(at: int, window: Window) -> float:
    return _sigmoid((at - window.last - 1) / window.rows) / _sigmoid(-1)


def _cost(at: int, previous: Window | None) -> float:
    """A detection that is only a little late costs less."""
    lateness = (at - previous.last) / max(previous.rows - 1, 1) if previous else math.inf
    return _FALSE_COST if lateness > 3 else -_FALSE_COST * _sigmoid(lateness)


def _sigmoid(position: float) -> float:
    """From 1, long before a window's end, to −1 long after. The unit is the window's length."""
    return 2 / (1 + math.exp(5 * position)) - 1
