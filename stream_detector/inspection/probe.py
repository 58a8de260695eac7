"""Asks a key's model about values that never came."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.engine.engine import Engine
from stream_detector.engine.features import Features
from stream_detector.engine.results import ScoredEvents
from stream_detector.models.scores import Status

_REACH = 2.0 ** np.arange(-10, 200, 1 / 8)  # in widths of the expected range
_REFINEMENTS = 3


class Belief(NamedTuple):
    """For each feature, in users' units. NaN where there is no answer."""

    expected: Floats
    low: Floats
    high: Floats
    fires_below: Floats
    fires_above: Floats
    from_latest: bool  # the other features were held at their latest values, not their usual


class Probe:
    """Takes the engine over, which is then of no use for events."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        # Values are given as users see them, so ratios and changes must not be taken again.
        direct = {
            name: feature.model_copy(
                update={"divide_by": None}
                | ({"transform": None} if feature.transform in ("diff", "rate") else {})
            )
            for name, feature in settings.features.items()
        }
        engine.features = Features(settings.model_copy(update={"feature": direct}), engine.table)
        engine.bands = True
        self._engine = engine
        self._positive = [feature.transform == "log" for feature in direct.values()]

    def score(self, key: str, time: float, values: Floats) -> ScoredEvents:
        """Each row of `values`, as if it were the key's next event."""
        return self._engine.peek([key] * len(values), np.full(len(values), time), values)

    def belief(self, key: str, time: float, latest: Floats) -> Belief | None:
        """None while the key warms up. Each feature is varied with the others at `latest`,
        or at their usual values if `latest` is itself flagged or not known.
        """
        width = len(latest)
        known = ~np.isnan(latest)
        guess = np.where(known, latest, 1.0)
        alone = self.score(key, time, np.where(np.eye(width, dtype=bool), guess, np.nan))
        usual = np.diagonal(alone.bands[:, 0]).copy()
        base = np.where(known, latest, usual)
        scored = self.score(key, time, np.array([base, usual]))
        if scored.codes[0] != Status.SCORED:
            return None
        row = int(scored.flagged[0] and not scored.flagged[1])
        base, (expected, low, high) = scored.values[row], scored.bands[row]
        limits = np.full((2, width), np.nan)
        for j in () if scored.flagged[row] else np.flatnonzero(~np.isnan(expected)).tolist():
            step = high[j] - low[j] or abs(base[j]) * 1e-9 or 1e-9
            with np.errstate(over="ignore"):
                below = base[j] * 2.0**-_REACH if self._positive[j] else base[j] - step * _REACH
                trials = below, base[j] + step * _REACH
            limits[:, j] = [self._first_flagged(key, time, base, j, values) for values in trials]
        return Belief(expected, low, high, limits[0], limits[1], not row and bool(known.any()))

    def _first_flagged(self, key: str, time: float, base: Floats, j: int, values: Floats) -> float:
        values = np.append(base[j], values[np.isfinite(values)])
        for _ in range(1 + _REFINEMENTS):
            rows = np.tile(base, (len(values), 1))
            rows[:, j] = values
            if not (first := int(self.score(key, time, rows).flagged.argmax())):
                return np.nan
            values = np.linspace(values[first - 1], values[first], 32)
        return float(values[-1])
