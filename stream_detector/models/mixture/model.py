"""The `mixture` model.

Each feature has a channel for its value and one for its drift. With several features, one
more channel follows the score of a multivariate Gaussian, which sees a broken correlation.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, hot_step, loop, prefetch, step
from stream_detector.models import pace
from stream_detector.models.base import (
    as_record,
    leave_unscored,
    report,
    run,
    start_explanation,
    unpack,
)
from stream_detector.models.combine import overlay
from stream_detector.models.gaussian.model import GaussianModel
from stream_detector.models.mixture import drift, held_outliers
from stream_detector.models.mixture.channel import (
    CHANNEL,
    SAMPLE,
    add,
    bandwidth,
    collect,
    prefetch_channel,
    usual_range,
    weigh,
)
from stream_detector.models.numerics.basics import bounded, larger
from stream_detector.models.numerics.tails import TO_SCORE
from stream_detector.models.scores import Batch, Explained, Learning, Scores, Status
from stream_detector.state.table import Store

_SETTLING = 200  # a channel that has learned this many values has twice the bandwidth

# What a channel makes of the event in hand.
_READING = np.dtype(
    [
        ("value", float),
        ("width", float),
        ("share", float),  # p, unless it is small
        ("log_p", float),  # 0, unless p is small enough to surprise
        ("closest", np.int64),
        ("warm", np.bool_),
    ],
    align=True,
)


class MixtureModel:
    """p is the share of recent values near this one, in the channel where that is least.

    It is not a false-alarm rate.
    """

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        warmup, related = settings.warmup_events(features), features > 1
        self._gaussian = GaussianModel(settings, features, store) if related else None
        self._rules = as_record(
            robust=settings.robust,
            warmup=warmup,
            sample=min(SAMPLE, warmup),
            **pace.pace_rules(settings, features, least_memory=10),
        )
        self._readings = np.zeros(features + related, _READING)
        self._state = state = store.scope("mixture")
        state.declare("key", dtype=np.dtype(pace.PACE_FIELDS))
        state.declare("channels", features + related, dtype=CHANNEL)
        state.declare("drifts", features, dtype=drift.DRIFT)
        state.declare("drift_channels", features, dtype=CHANNEL)

    def update(self, batch: Batch) -> Scores:
        arrays = self._state.arrays("key", "channels", "drifts", "drift_channels")
        state = self._rules, self._readings, *arrays
        if self._gaussian is None:
            return run(_update, batch, *state, np.empty(0), np.empty(0, np.bool_))
        joint = self._gaussian.update(batch)
        scores = run(_update, batch, *state, joint.score, joint.rebaselined)
        if len(joint.explanations.positions):
            wanted = scores.score > batch.explain.score_above
            scores.explanations = overlay(joint.explanations, scores.explanations, wanted)
        return scores


@hot_step
def _read(channel: Record, value: float, sample: int, warmup: int, reading: Record) -> None:
    """Most readings need no logarithm, which would cost as much as all the rest."""
    reading.value, reading.share, reading.log_p = value, 1.0, 0.0
    reading.warm = channel.count >= warmup and not math.isnan(value)
    if channel.count >= sample and not math.isnan(value):
        noise, leap = channel.step * 0.25, (channel.high - channel.low) * 0.05  # between peaks
        width = bandwidth(channel, noise if noise < leap else leap) * (1 + _SETTLING * channel.gain)
        share, exponent, reading.closest = weigh(channel, value, width)
        if exponent or share < math.exp(held_outliers.SURPRISE):
            share, reading.log_p = 1.0, math.log(share) + exponent
        reading.width, reading.share = width, share


@hot_step
def _learn(rules: Record, channel: Record, reading: Record, learns: bool, kept: float) -> float:
    """Returns the value as the drift is to see it, or NaN."""
    value = bounded(reading.value)
    if channel.count < rules.sample:
        collect(channel, value, rules.sample)
        return math.nan
    if reading.warm and not learns:
        return value if reading.log_p >= held_outliers.SURPRISE else math.nan
    if rules.robust and reading.warm:
        if held_outliers.set_aside(channel, value, reading.log_p, 1):
            return math.nan
    elif rules.robust and held_outliers.is_new_surprise(channel, value, reading.log_p, 1):
        return math.nan
    value = add(channel, value, reading.closest, reading.width, kept, 1.0)
    held_outliers.settle(channel)
    return value


@step
def _rebaseline(key: Record, channels: NDArray[Any], drifts: NDArray[Any]) -> None:
    pace.end_episode(key)
    for j in range(len(drifts)):
        if held_outliers.accept(channels[j]) or drifts[j].log_p < held_outliers.SURPRISE:
            drift.reset(drifts[j])
    channels[-1].waiting = 0  # the Gaussian restarts too, so its high scores are not learned


@step
def _explain(
    channels: NDArray[Any],
    drifts: NDArray[Any],
    drift_channels: NDArray[Any],
    readings: NDArray[Any],
    outside: float,
    out: Explained,
) -> None:
    total = 0.0
    for j in range(len(drifts)):
        reading, usual, log_p = readings[j], (math.nan, math.nan, math.nan), 0.0
        out[j].average = math.nan
        if reading.warm:
            log_p = min(reading.log_p + math.log(reading.share), drifts[j].log_p, -1e-300)
            if drifts[j].log_p < min(reading.log_p, held_outliers.SURPRISE):
                usual = drift.usual_means(drifts[j], drift_channels[j], outside)
                out[j].average = drifts[j].recent
            else:
                usual = usual_range(channels[j], reading.value, reading.width, outside)
        out[j].expected, out[j].low, out[j].high = usual
        out[j].alone = TO_SCORE * log_p if log_p else 0.0
        total += out[j].alone
    for j in range(len(drifts)):
        out[j].share = out[j].alone / total


@loop
def _update(packed: Any, state: Any) -> int:
    all_rules, readings, keys, all_channels, all_drifts, all_drift_channels = state[:6]
    joint_scores, joint_rebaselined = state[6:]
    batch, output = unpack(packed)
    rules, d, count = all_rules[0], batch.values.shape[1], 0
    for i in range(len(batch.rows)):
        row, clock, x = batch.rows[i], batch.clocks[i], batch.values[i]
        key, channels = keys[row], all_channels[row]
        drifts, drift_channels = all_drifts[row], all_drift_channels[row]
        present, warm, own_log_p, joint_log_p = 0, 0, 0.0, 0.0
        following = batch.rows[min(i + 1, len(batch.rows) - 1)]
        least_share, density, log_density = 1.0, 1.0, 0.0
        for j in range(len(readings)):
            reading = readings[j]
            prefetch_channel(all_channels[following, j])
            value = x[j] if j < d else math.log(1 + joint_scores[i])
            warmup = rules.warmup if j < d else 2 * rules.sample
            _read(channels[j], value, rules.sample, warmup, reading)
            present += not math.isnan(value)
            if j == d:  # it takes both the Gaussian and its channel to find a relation broken
                reading.log_p = max(reading.log_p, joint_scores[i] / TO_SCORE)
                joint_log_p = reading.log_p if reading.warm else 0.0
            elif reading.warm:
                warm += 1
                prefetch(all_drifts[following, j], 0)
                drift.prefetch_due(drifts[j], drift_channels[j])
                least_share = reading.share if reading.share < least_share else least_share
                own_log_p = -larger(-own_log_p, larger(-reading.log_p, -drifts[j].log_p))
                density *= reading.share / (reading.width * math.sqrt(2 * math.pi))
                log_density += reading.log_p
                if not 1e-100 < density < 1e100:
                    density, log_density = 1.0, log_density + math.log(density)
        own_log_p = min(own_log_p, math.log(least_share))
        log_p = min(own_log_p, joint_log_p)
        if warm:
            log_density += math.log(density)
            wanted = report(batch, output, i, log_p + math.log(warm), log_density)
            if wanted and joint_log_p >= min(
                own_log_p, held_outliers.SURPRISE
            ):  # or else the Gaussian explains
                start_explanation(output, count, i)
                outside, out = batch.explain.tail, output.explained[count]
                _explain(channels, drifts, drift_channels, readings, outside, out)
                count += 1
        else:
            leave_unscored(output, i, Status.WARMING if present else Status.SKIPPED)

        if batch.learning == Learning.NEVER or not present:
            continue
        learns, kept = batch.learning == Learning.ALWAYS, pace.retention(rules, key, clock)
        for j in range(len(readings)):
            if not math.isnan(readings[j].value):
                value = _learn(rules, channels[j], readings[j], learns, kept)
                if j < d and not math.isnan(value):
                    drift.follow(drifts[j], drift_channels[j], channels[j], value, learns, kept)
        if warm and learns:
            held = pace.follow_episode(rules, key, log_p < held_outliers.SURPRISE, clock)
            if held or (d > 1 and joint_rebaselined[i] and joint_log_p < held_outliers.SURPRISE):
                output.rebaselined[i] = True
                _rebaseline(key, channels, drifts)
    return count
