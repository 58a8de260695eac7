"""`season`: take out of each feature what is usual for the time of day, or of the week."""

import math
from typing import Any

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config.model import ModelSettings
from stream_detector.config.values import parse_duration
from stream_detector.jit import Record, hot_step, loop, step
from stream_detector.models.base import as_record
from stream_detector.models.baselines.local_time import local_seconds
from stream_detector.models.baselines.slot import FADE, SLOT, fade, noise, observe, predict
from stream_detector.models.combine import Adjusted
from stream_detector.models.numerics.basics import FINITE, bounded
from stream_detector.models.pace import CALM, PACE_FIELDS, end_episode, follow_episode, pace_rules
from stream_detector.models.scores import Batch, Learning
from stream_detector.state.table import Store

_SLOTS = {"1d": 48, "1w": 168}
_UNLEARNED = 5  # a feature's first values only show the size of its steps
_VAGUEST = 10.0  # a prediction with more than this variance is not used
_OUTLYING = 5.0  # mean absolute residuals, which is four standard deviations
_WILD = 100.0  # the same for a step into a slot that is still unknown
_STRIKES = 3  # a slot that is wrong on this many visits in a row is learned afresh

_FEATURE = np.dtype(
    [
        ("origin", np.float64),  # adjusted values lie about origin + level
        ("level", np.float64),  # the sum of lasting changes, which the slots do not learn
        ("recent", np.float64),  # the latest mean of the residuals
        ("scale", np.float64),  # the mean size of a residual
        ("scale_weight", np.float64),
        ("last", np.float64),
        ("step", np.float64),  # the smallest change seen
        ("count", np.int64),
        ("anchored", np.bool_),  # origin is set
        *PACE_FIELDS,
    ]
)


class Season:
    """The model sees each value less its prediction, over the prediction's relative spread.

    A time of day is known from its second visit on. Outliers are not learned, so an outage does
    not become the season; but what comes back on three visits in a row does.
    """

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        assert settings.season
        self._state, self._zone = store.scope("season"), settings.timezone
        period, pace = parse_duration(settings.season), pace_rules(settings, features, 1)
        self._rules = as_record(period=period, robust=settings.robust, **pace)
        self._state.declare("features", features, dtype=_FEATURE)
        self._state.declare("slots", _SLOTS[settings.season], features, dtype=SLOT)

    def adjust(self, batch: Batch) -> Adjusted:
        rows, times, clocks, values, learning, _ = batch
        state = self._rules, *self._state.arrays("features", "slots")
        local, out = local_seconds(times, self._zone), np.empty((4, *values.shape))
        _adjust(state, (rows, clocks, times, local, values), int(learning), out)
        adjusted, centre, expected, spread = out

        def undo(positions: Ints, numbers: Floats) -> Floats:
            with np.errstate(over="ignore"):
                restored = expected[positions] + (numbers - centre[positions]) * spread[positions]
            return np.asarray(restored.clip(-FINITE, FINITE))

        return Adjusted(adjusted, undo, expected - centre)


@hot_step
def _strikes(slot: Record) -> int:
    return min(slot.strikes + 1, _STRIKES) if slot.balance > 0 else 0


@hot_step
def _expect(feature: Record, slot: Record, place: float, new_visit: bool) -> tuple[float, float]:
    """The value that the slot predicts and its relative spread, or NaN if it cannot yet."""
    stale = new_visit and _strikes(slot) == _STRIKES
    if slot.weight == 0 or slot.visits + new_visit < 2 or stale:
        return math.nan, math.nan
    mean, variance = predict(slot, place)
    if variance > _VAGUEST:
        return math.nan, math.nan
    return mean + feature.level, math.sqrt(variance)


@hot_step
def _widening(feature: Record, slot: Record) -> float:
    """Above 1 for a slot that is clearly noisier than the rest, as when a job runs in it."""
    usual = max(3 * feature.scale**2, feature.step**2)
    return math.sqrt(noise(slot) / usual * 2 - 1) if noise(slot) > usual > 0 else 1.0


@hot_step
def _residual(feature: Record, value: float, expected: float, spread: float) -> float:
    """Whole steps stay whole near the prediction, because the models' floors rely on them."""
    miss, step_size = value - expected, feature.step
    on_grid = not 0 < abs(value - feature.last) < 0.99 * step_size
    if abs(miss) < 1.5 * step_size and on_grid:
        return float(step_size * np.rint(miss / step_size))
    return miss / spread


@step
def _start_visit(feature: Record, slot: Record, cycle: int, slots: int) -> None:
    slot.strikes, slot.balance, slot.cycle = _strikes(slot), 0.0, cycle
    fade(slot, 0.0 if slot.strikes == _STRIKES else FADE)
    slot.visits = min(slot.visits + 1, 2) if slot.weight else 1
    feature.scale_weight *= 1 - (1 - FADE) / slots


@hot_step
def _learn(
    rules: Record, feature: Record, slot: Record, place: float, value: float, residual: float
) -> bool:
    """Returns whether the value is an outlier. Without a residual, its step stands in."""
    known, change = not math.isnan(residual), abs(value - feature.last)
    size = abs(residual) if known else change
    limit = (_OUTLYING if known else _WILD) * feature.scale
    # A slot that has nothing left to go by takes what comes.
    outlier: bool = rules.robust and size > limit and (known or slot.strikes == 0)
    if feature.count and change > 1e-13 * abs(value) and not 0 < feature.step <= change:
        feature.step = change
    feature.last, feature.count = value, feature.count + 1
    if feature.count <= _UNLEARNED:
        return False
    feature.scale_weight += 1
    taken = min(size, max(_OUTLYING * feature.scale, feature.step))
    feature.scale += (taken - feature.scale) / feature.scale_weight
    slot.balance += 9 if outlier else -1
    if not outlier:
        observe(slot, place, value - feature.level)
    return outlier


@loop
def _adjust(state: Any, events: Any, learning: int, out: Floats) -> None:
    all_rules, features, slots = state
    rows, clocks, times, local_times, values = events
    rules, length = all_rules[0], slots.shape[1]
    for i in range(len(rows)):
        if not abs(local_times[i]) < 1e15:
            for j in range(values.shape[1]):
                out[0, i, j] = out[1, i, j] = out[2, i, j] = out[3, i, j] = math.nan
            continue
        position = local_times[i] / (rules.period / length)
        whole = math.floor(position)
        place, index, cycle = position - whole - 0.5, whole % length, whole // length % 2**15
        teaches = learning != Learning.NEVER and not abs(times[i] - clocks[i]) > 3 * rules.period
        for j in range(values.shape[1]):
            feature, slot, value = features[rows[i], j], slots[rows[i], index, j], values[i, j]
            new_visit = slot.visits == 0 or slot.cycle != cycle
            expected, spread = _expect(feature, slot, place, new_visit)
            known = not math.isnan(expected + value)
            if known and teaches and not feature.anchored:
                # From here the scale is that of residuals, not of steps.
                feature.origin, feature.anchored, feature.scale_weight = expected, True, 10.0
            spread *= _widening(feature, slot)
            residual = _residual(feature, value, expected, spread)
            centre = feature.origin + feature.level
            out[0, i, j], out[1, i, j] = centre + residual, centre
            out[2, i, j], out[3, i, j] = expected, spread
            if not teaches or math.isnan(value) or (known and learning != Learning.ALWAYS):
                continue
            if new_visit:
                _start_visit(feature, slot, cycle, length)
            outlier = _learn(rules, feature, slot, place, bounded(value), residual)
            if known:
                _follow_level(rules, feature, bounded(value - expected), outlier, clocks[i])


@hot_step
def _follow_level(rules: Record, feature: Record, miss: float, outlier: bool, clock: float) -> None:
    held = follow_episode(rules, feature, outlier, clock)
    if feature.episode_events:
        feature.recent += (miss - feature.recent) / min(feature.episode_events, CALM)
    if held:
        feature.level += feature.recent
        end_episode(feature)
