"""Takes each event through the parts of `auto`, in order."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats, Ints
from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, hot_step, loop, prefetch_row, step
from stream_detector.models.auto import feature, profile, relation, routines, spans, state, verdict
from stream_detector.models.auto.bars import BAR
from stream_detector.models.auto.explain import explain
from stream_detector.models.auto.forecast import FORECAST, SLOW, trust
from stream_detector.models.auto.state import FEATURE, KEY, READING, KeyModel
from stream_detector.models.base import leave_unscored, report, run, start_explanation, unpack
from stream_detector.models.baselines.local_time import local_seconds
from stream_detector.models.numerics.basics import copy
from stream_detector.models.numerics.factor import factor_size
from stream_detector.models.numerics.tails import TO_SCORE
from stream_detector.models.scores import Batch, Learning, Scores, Status
from stream_detector.state.table import Store


class AutoModel:
    """For metrics in time order. It follows levels, slopes, the time of day and routines."""

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        self._rules, self._zone = spans.rules_of(settings, features), settings.timezone
        self._state, size = store.scope("auto"), factor_size(features, True)
        shapes: dict[str, tuple[tuple[int, ...], Any]] = {
            "key": ((), KEY),
            "features": ((features,), FEATURE),
            "forecasts": ((features, 3), FORECAST),
            "bars": ((features + 1,), BAR),
            "profile": ((profile.SLOTS, features), np.float32),
            "factor": ((size,), np.float64),
        }
        for name, (shape, dtype) in shapes.items():
            self._state.declare(name, *shape, dtype=dtype)
        # To score without learning, a key is copied here and learns where it does no harm.
        self._spare = tuple(np.zeros((1, *shape), dtype) for shape, dtype in shapes.values())
        self._readings = np.zeros(features, READING)
        self._scratch = np.zeros(size), np.zeros(features), np.zeros(features)

    def update(self, batch: Batch) -> Scores:
        times = local_seconds(np.fmax(batch.times, batch.clocks), self._zone)
        arrays = tuple(self._state.arrays(*KeyModel._fields))
        seasonal, still_broken = np.zeros(batch.values.shape), np.zeros(len(times), np.bool_)
        work = self._spare, self._readings, self._scratch
        given = self._rules, arrays, work, seasonal, still_broken
        scores = run(_update, batch._replace(times=times), *given)
        scores.seasonal, scores.still_broken = seasonal, still_broken
        return scores


@loop
def _update(packed: Any, given: Any) -> int:
    batch, output = unpack(packed)
    all_rules, stored, (spare, readings, scratch), seasonal, still_broken = given
    rules, work, count = all_rules[0], relation.Scratch(*scratch), 0
    only_asks = batch.learning == Learning.NEVER
    keys, features, forecasts, bars, profiles, factors = spare if only_asks else stored
    for i in range(len(batch.rows)):
        row, values, time = batch.rows[i], batch.values[i], batch.times[i]
        _prefetch(stored, batch.rows, i)
        if _is_empty(values):
            leave_unscored(output, i, Status.SKIPPED)
            continue
        if only_asks:
            _copy_key(stored, row, spare)
            row = 0
        model = KeyModel(
            keys[row], features[row], forecasts[row], bars[row], profiles[row], factors[row]
        )
        key = model.key
        is_warm = key.events >= rules.warmup
        frozen = is_warm and batch.learning == Learning.WARMUP
        if key.events % spans.BLOCK == 0:
            _start_block(rules, model, time, frozen)
        routine = routines.routine_at(key, time)
        wary = routine.hourly or (rules.robust and key.run >= verdict.WARY_AFTER)
        now = feature.Moment(
            len(values), key.slow_gain, frozen, wary, routine.scheduled, key.alarmed
        )
        moved = _take_values(model, values, time, now, readings, seasonal[i])
        learns_bars = is_warm and not (wary or frozen)
        evidence = verdict.gather(model, readings, learns_bars)
        key.events += 1
        size = verdict.follow_energy(key, evidence) if evidence.scored else 0.0
        broken, bar = 0.0, model.bars[len(values)]
        if evidence.scored > 1:
            broken = relation.largest_break(model.factor, readings, evidence.scored, work)
            bar.peak = max(bar.peak, broken, 1e-9) if learns_bars else bar.peak
        if is_warm and evidence.scored:
            ratio = broken * bar.inverse
            score = verdict.judge(key, evidence, size, ratio, routine, frozen, rules.widening)
            if evidence.scored == len(values) > 1 or ratio > 1:
                still_broken[i] = relation.follow_break(
                    key, model.features, model.factor, readings, ratio > 1, work
                )
            if not routine.hourly:
                key.drift_peak = max(key.drift_peak, min(evidence.drift, 1e30))
            if report(batch, output, i, score / TO_SCORE, score / TO_SCORE):
                start_explanation(output, count, i)
                explain(model, readings, routine, ratio, work, output.explained[count])
                count += 1
            output.rebaselined[i] = moved and not only_asks
        else:
            leave_unscored(output, i, Status.WARMING)
        if moved:
            routines.forget_lately(key)
        if evidence.scored > 1 and not frozen:
            relation.learn(model.factor, readings, broken, key.events, work)
    return count


@hot_step
def _take_values(
    model: KeyModel,
    values: Floats,
    time: float,
    now: feature.Moment,
    readings: NDArray[Any],
    seasonal: Floats,
) -> bool:
    """Fills in `readings` and `seasonal`. True if a feature has started afresh."""
    key, timed, moved = model.key, not math.isnan(time), False
    offset = profile.advance(key, model.features, model.profile, time) if timed else 0.0
    here = model.profile[key.half_hour % profile.SLOTS]
    after = model.profile[(key.half_hour + 1) % profile.SLOTS]
    hot = (key.energy > verdict.LIMIT**2 or key.alarmed) and not now.frozen
    for j in range(len(values)):
        own, views, reading = model.features[j], model.forecasts[j], readings[j]
        usual = profile.usual_value(own, here[j], after[j], offset) if timed else math.nan
        seasonal[j] = 0.0 if math.isnan(usual) else trust(views[SLOW]) * (usual - own.profile_mean)
        reading.scored = False
        if not math.isnan(values[j]):
            feature.take(own, views, values[j], usual, now, reading)
        if reading.scored:
            moved |= feature.has_moved(own, views, reading, hot, key.hold_gain)
    return moved


@step
def _start_block(rules: Record, model: KeyModel, time: float, frozen: bool) -> None:
    if model.key.events == 0:
        state.start(model, rules.widening)
    spans.measure(rules, model.key, time)
    verdict.end_block(model, rules.widening, frozen)


@hot_step
def _is_empty(values: Floats) -> bool:
    j = 0
    while j < len(values) and math.isnan(values[j]):
        j += 1
    return j == len(values)


@hot_step
def _prefetch(stored: Any, rows: Ints, i: int) -> None:
    keys, features, forecasts, bars, profiles, factors = stored
    # Which slot is needed is known only once the key's own record has come.
    soon, row = rows[min(i + 1, len(rows) - 1)], rows[min(i + 2, len(rows) - 1)]
    prefetch_row(profiles[soon], keys[soon].half_hour % profile.SLOTS)
    prefetch_row(keys, row)
    prefetch_row(features, row)
    prefetch_row(forecasts, row)
    prefetch_row(bars, row)
    prefetch_row(factors, row)


@step
def _copy_key(stored: Any, row: int, spare: Any) -> None:
    keys, features, forecasts, bars, profiles, factors = stored
    spare[0][0] = keys[row]
    copy(features[row], spare[1][0])
    copy(bars[row], spare[3][0])
    copy(factors[row], spare[5][0])
    for j in range(features.shape[1]):
        copy(forecasts[row, j], spare[2][0, j])
    for slot in range(profile.SLOTS):
        copy(profiles[row, slot], spare[4][0, slot])
