"""What a key's model expects of each feature, and the values at which it would fire."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.engine import Engine, ScoredEvents, Status
from stream_detector.models.scores import Explained, Pattern

_REACH = 2.0 ** np.arange(-10, 200, 1 / 8)  # in widths of the expected range
_REFINEMENTS = 3


class Belief(NamedTuple):
    """For each feature, in users' units. NaN where there is no answer."""

    usual: Explained
    fires_below: Floats
    fires_above: Floats
    from_latest: bool  # the other features were held at their latest values, not their usual


def belief_of(
    engine: Engine, settings: Settings, key: str, time: float, latest: Floats
) -> Belief | None:
    """None while the key warms up. Each feature is varied with the others at `latest`,
    or at their usual values if `latest` is itself flagged or not known.
    """

    def ask(values: Floats, explain: bool = False) -> ScoredEvents:
        return engine.ask([key] * len(values), np.full(len(values), time), values, explain=explain)

    width, known = len(latest), ~np.isnan(latest)
    probe = _within_limits(np.where(known, latest, 1.0), settings)
    alone = np.where(np.eye(width, dtype=bool), probe, np.nan)
    each_alone = np.diagonal(ask(alone, explain=True).explained())
    usual = each_alone["expected"]
    scored = ask(np.array([np.where(known, latest, usual), usual]), explain=True)
    if scored.codes[0] != Status.SCORED or np.isnan(usual).all():
        return None
    row = int(scored.flagged[0] and not scored.flagged[1])
    base, ranges, limits = scored.values[row], scored.explained()[row], np.full((2, width), np.nan)
    if (ranges["pattern"] == Pattern.LIMIT).any():  # even the usual values are past a limit
        ranges = each_alone
    for j, feature in enumerate(settings.features.values()):
        if scored.flagged[row] or np.isnan(ranges["expected"][j]):
            continue
        step = ranges["high"][j] - ranges["low"][j] or abs(base[j]) * 1e-9 or 1e-9
        with np.errstate(over="ignore"):
            below = (
                base[j] * 2.0**-_REACH if feature.transform == "log" else base[j] - step * _REACH
            )
            trials = below, base[j] + step * _REACH
        limits[:, j] = [_first_flagged(ask, base, j, values) for values in trials]
    return Belief(ranges, limits[0], limits[1], not row and bool(known.any()))


def _within_limits(values: Floats, settings: Settings) -> Floats:
    """A value past a limit would be explained by that limit, and not by the model."""
    features = settings.features.values()
    lows = np.array([feature.min for feature in features], float)  # None becomes NaN
    highs = np.array([feature.max for feature in features], float)
    within: Floats = np.fmin(np.fmax(values, lows), highs)
    return within


def _first_flagged(
    ask: Callable[[Floats], ScoredEvents], base: Floats, j: int, values: Floats
) -> float:
    values = np.append(base[j], values[np.isfinite(values)])
    for _ in range(1 + _REFINEMENTS):
        rows = np.tile(base, (len(values), 1))
        rows[:, j] = values
        if not (first := int(ask(rows).flagged.argmax())):
            return np.nan
        values = np.linspace(values[first - 1], values[first], 32)
    return float(values[-1])
