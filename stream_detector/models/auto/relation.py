"""How the features' errors go together: their covariance, as a factor with rank-one updates."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.jit import Record, hot_step, step
from stream_detector.models.numerics.basics import copy, fill
from stream_detector.models.numerics.factor import drop, mahalanobis, rank_one_update, solve

LEAST_VARIANCE = 1e-3  # so that features which always add up still have some room
_SETTLED, _MEMORY, _EVENTS_A_FEATURE = 500, 2000, 5  # events
_MOST_TAUGHT = 4.0  # usual errors
_STILL_BROKEN = 4.5  # usual errors
_EVERY = 4  # once it has settled, only one event in this many is learned, which is much quicker


class Scratch(NamedTuple):
    """Room to work in, for one event."""

    marginal: Floats  # a factor
    vector: Floats
    spare: Floats


@hot_step
def largest_break(factor: Floats, readings: NDArray[Any], scored: int, work: Scratch) -> float:
    """The largest error that the errors of the features before it leave unexplained."""
    if scored < len(readings):
        _marginalise(factor, readings, work)
        factor = work.marginal
    for j in range(len(readings)):
        work.vector[j] = readings[j].z
    mahalanobis(factor, work.vector)
    largest = 0.0
    for j in range(len(readings)):
        largest = max(largest, work.vector[j] ** 2 / (factor[j] + readings[j].slack))
    return math.sqrt(largest)


@hot_step
def learn(factor: Floats, readings: NDArray[Any], size: float, events: int, work: Scratch) -> None:
    """`size` is the event's `largest_break`."""
    prior = _EVENTS_A_FEATURE * len(readings)  # it starts as if that many had shown no relation
    every = 1 if events < _SETTLED + 4 * prior else _EVERY
    if events % every:
        return
    gain = every / (min(events / 2, _MEMORY + 8 * prior) + prior)
    shrink = _MOST_TAUGHT / max(size, _MOST_TAUGHT)
    for j in range(len(readings)):
        factor[j] = max(factor[j] * (1 - gain * readings[j].scored), LEAST_VARIANCE)
        work.vector[j] = readings[j].z * shrink
    rank_one_update(factor, work.vector, gain)


@hot_step
def follow_break(
    key: Record,
    features: NDArray[Any],
    factor: Floats,
    readings: NDArray[Any],
    fires: bool,
    work: Scratch,
) -> bool:
    """Whether the relation that broke last is broken in this event too.

    The factor soon learns a break that lasts, so the relation is kept as it was before.
    """
    if fires and not 0 < key.since_break <= _MEMORY:
        _keep_relation(features, factor, readings, work)
    elif not key.since_break:
        return False
    key.since_break = 1 if fires else min(key.since_break + 1, _MEMORY + 1)
    miss = 0.0
    for j in range(len(readings)):
        miss += features[j].break_weight * readings[j].z
    return abs(miss) > _STILL_BROKEN


@step
def _keep_relation(
    features: NDArray[Any], factor: Floats, readings: NDArray[Any], work: Scratch
) -> None:
    """Keep the one that this event breaks most, as weights whose sum of errors has variance 1."""
    worst = -1.0
    for j in range(len(readings)):
        if readings[j].scored:
            miss, variance = given_others(factor, readings, j, work)
            if miss * miss / variance > worst:
                worst, scale = miss * miss / variance, work.vector[j] * math.sqrt(variance)
                for k in range(len(readings)):
                    features[k].break_weight = work.vector[k] / scale


@step
def given_others(
    factor: Floats, readings: NDArray[Any], j: int, work: Scratch
) -> tuple[float, float]:
    """The part of feature j's error that the others' leave unexplained, and its variance.

    It leaves row j of the precision matrix in `work.vector`.
    """
    _marginalise(factor, readings, work)
    precisions, weighted = work.vector, 0.0
    fill(precisions, 0.0)
    precisions[j] = 1.0
    solve(work.marginal, precisions)
    for k in range(len(readings)):
        weighted += precisions[k] * readings[k].z
    return weighted / precisions[j], 1 / precisions[j] + readings[j].slack


@step
def _marginalise(factor: Floats, readings: NDArray[Any], work: Scratch) -> None:
    copy(factor, work.marginal)
    for j in range(len(readings)):
        if not readings[j].scored:
            drop(work.marginal, j, work.spare)
