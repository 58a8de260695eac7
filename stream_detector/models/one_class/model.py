"""The `one-class` model."""

import math
from typing import Any

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, loop, step
from stream_detector.models import pace
from stream_detector.models.base import as_record, is_learned, run, start_explanation, unpack
from stream_detector.models.combine import overlay
from stream_detector.models.gaussian.model import GaussianModel
from stream_detector.models.gaussian.state import OUTLIER
from stream_detector.models.numerics.basics import bounded
from stream_detector.models.numerics.factor import factor_size
from stream_detector.models.numerics.tails import TO_SCORE
from stream_detector.models.one_class.process import (
    POINTS,
    Process,
    absorb,
    fit,
    locate,
    novelty,
    set_lengths,
)
from stream_detector.models.scores import Batch, Explained, Scores, Status
from stream_detector.state.table import Store

_REFIT = 32  # events between fits of the process to its points
_WARM = POINTS + 100  # events that the process and the fit of its tail need
_TAIL = 0.1  # the share of novelties that an exponential tail is fitted to
_FAR = -200.0  # past this log p grows slowly, which leaves far outliers to the Gaussian
_STRIDES = 40  # of an explanation's search along one feature

_KEY = np.dtype(
    [
        ("count", np.int64),
        ("knee", np.float64),  # the novelty at which the tail begins
        ("excess", np.float64),  # the mean novelty beyond it
        ("pair_cost", np.float64),  # of merging the closest two points, `first` and `second`
        ("first", np.int32),
        ("second", np.int32),
        *pace.PACE_FIELDS,
    ]
)


class OneClassModel:
    """p is twice the smaller of the process's and a Gaussian's, which knows far outliers better.

    It is only roughly a false-alarm rate. An event that lacks a feature has the Gaussian's alone.
    """

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        self._gaussian = GaussianModel(settings, features, store)
        self._rules = as_record(
            robust=settings.robust, **pace.pace_rules(settings, features, POINTS)
        )
        self._space = np.zeros(POINTS + features)
        self._state = state = store.scope("one_class")
        state.declare("key", dtype=_KEY)
        state.declare("scales", 2, features)
        state.declare("points", 2, POINTS, features)
        state.declare("weights", POINTS)
        state.declare("factor", factor_size(POINTS, full=True))

    def update(self, batch: Batch) -> Scores:
        # The process explains only its own outliers; the rest may need the Gaussian's account.
        explain = asked = batch.explain
        if explain.score_above < TO_SCORE * OUTLIER:
            asked = explain._replace(score_above=-math.inf)
        joint = self._gaussian.update(batch._replace(explain=asked))
        arrays = self._state.arrays("key", "scales", "points", "weights", "factor")
        state = self._rules, self._space, *arrays
        scores = run(_update, batch, *state, joint.status, joint.score, joint.rebaselined)
        why = overlay(joint.explanations, scores.explanations, scores.score > explain.score_above)
        return Scores(joint.status, scores.score, joint.log_density, scores.rebaselined, why)


@step
def _log_tail(key: Record, value: float) -> float:
    log_p: float = min(math.log(_TAIL) - (value - key.knee) / key.excess, 0.0)
    return log_p if log_p > _FAR else _FAR * (1 + math.log(log_p / _FAR))


@step
def _fit_tail(key: Record, value: float) -> None:
    """Follow the 90th percentile of the novelty, and the mean excess over it."""
    if key.count == POINTS:
        key.knee, key.excess = min(value, 0.0), 1.0
    gain, excess = 1 / (_TAIL * min(key.count - POINTS + 20, 2000)), value - key.knee
    if excess > 0:
        key.excess = max(key.excess + gain * (min(excess, 7 * key.excess) - key.excess), 0.05)
    key.knee += 2 * gain * key.excess * ((excess > 0) - _TAIL)


@step
def _covers(process: Process, x: Floats) -> bool:
    """Whether the process has features, and the event has them all."""
    used = 0
    for j in range(len(x)):
        if process.inverse_length[j] and math.isnan(x[j]):
            return False
        used += process.inverse_length[j] != 0
    return used > 0


@step
def _nearest_usual(process: Process, j: int) -> tuple[float, float, float]:
    """Move the point in hand along feature j alone.

    Returns the ends of the nearest stretch where it is usual, or else of where it is least
    unusual, and the least novelty met.
    """
    first, last, here = math.inf, -math.inf, process.place[j]
    for value in process.fitted[:, j]:
        first, last = min(first, value - 1), max(last, value + 1)
    stride, usual = (last - first) / _STRIDES, process.key.knee + 2 * process.key.excess
    low, high, least, nearest, start = first, last, math.inf, math.inf, math.nan
    for k in range(_STRIDES + 1):
        process.place[j] = there = first + k * stride
        value = novelty(process)
        if value < least and nearest == math.inf:
            low = high = there
        least = min(least, value)
        start = math.nan if value > usual else there if math.isnan(start) else start
        if value <= usual and max(start - here, here - there) <= nearest:
            low, high, nearest = start, there, max(start - here, here - there)
    process.place[j] = here
    return low - stride / 2, high + stride / 2, least


@step
def _explain(process: Process, x: Floats, value: float, out: Explained) -> None:
    """A feature's share is how far moving it alone can bring the novelty down."""
    total = 0.0
    for j in range(len(x)):
        out[j].expected = out[j].low = out[j].high = x[j]
        out[j].share, out[j].average = 0.0, math.nan
        if process.inverse_length[j]:
            low, high, least = _nearest_usual(process, j)
            out[j].low = process.centre[j] + low / process.inverse_length[j]
            out[j].high = process.centre[j] + high / process.inverse_length[j]
            out[j].expected = (out[j].low + out[j].high) / 2
            out[j].share = max(value - least, 1e-9)
            total += out[j].share
    for j in range(len(x)):
        out[j].share /= total
        out[j].alone = out[j].share * TO_SCORE * _log_tail(process.key, value)


@loop
def _update(packed: Any, state: Any) -> int:
    all_rules, space, keys, scales, points, weights, factors = state[:7]
    status, joint_score, joint_rebaselined = state[7:]
    batch, output = unpack(packed)
    rules, place, vector, count = all_rules[0], space[POINTS:], space[:POINTS], 0
    for i in range(len(batch.rows)):
        row, clock, x = batch.rows[i], batch.clocks[i], batch.values[i]
        key, live, fitted, value, log_p = keys[row], points[row, 0], points[row, 1], math.nan, 0.0
        centre, per_length, factor = scales[row, 0], scales[row, 1], factors[row]
        process = Process(
            key, centre, per_length, live, weights[row], fitted, factor, place, vector
        )
        if key.count >= POINTS and _covers(process, x):
            locate(process, x)
            value = novelty(process)
        warm = key.count >= _WARM and status[i] == Status.SCORED
        output.score[i] = joint_score[i]
        if warm and not math.isnan(value):
            log_p = _log_tail(key, value)
            own = log_p < OUTLIER and joint_score[i] < TO_SCORE * log_p
            output.score[i] = max(max(joint_score[i], TO_SCORE * log_p) - math.log10(2), 0.0)
            if own and output.score[i] > batch.explain.score_above:
                start_explanation(output, count, i)
                _explain(process, x, value, output.explained[count])
                count += 1

        own_status = Status.SCORED if warm else Status.WARMING
        if status[i] == Status.SKIPPED or not is_learned(batch, own_status):
            continue
        outlier = log_p < OUTLIER
        if joint_rebaselined[i] or (warm and pace.follow_episode(rules, key, outlier, clock)):
            pace.end_episode(key)
            key.count, output.rebaselined[i] = 0, True
            continue
        if key.count < POINTS:
            for j in range(len(x)):
                live[key.count, j] = x[j] if math.isnan(x[j]) else bounded(x[j])
            if key.count == POINTS - 1:
                set_lengths(process)
        elif math.isnan(value):
            continue
        else:
            if key.episode_outliers <= 1:
                _fit_tail(key, value)
            if rules.robust and outlier:
                continue
            absorb(process, pace.retention(rules, key, clock))
        key.count += 1
        if key.count >= POINTS and key.count % _REFIT == 0:
            fit(process)
    return count
