"""A Gaussian process with an RBF kernel, on weighted points that summarise a key's events.

Its predictive variance is low near them and high elsewhere, whatever their shape (Kemmler,
Rodner and Denzler, "One-class classification with Gaussian processes").
"""

import math
from typing import NamedTuple

from stream_detector.arrays import Floats
from stream_detector.jit import Record, hot_step, step
from stream_detector.models.numerics.basics import bounded, copy, insert_sorted
from stream_detector.models.numerics.factor import at, column, mahalanobis

POINTS = 64
_NOISE = 3.0  # at a point of average weight, beside a prior variance of 1


class Process(NamedTuple):
    """One key, and scratch space. Points are rows, in length scales from the centre."""

    key: Record
    centre: Floats
    inverse_length: Floats  # 0 for a feature that is left out
    points: Floats
    weights: Floats
    fitted: Floats  # the points as they were when `factor` was made
    factor: Floats  # of their kernel matrix plus noise
    place: Floats  # the event in hand, as a point
    vector: Floats


@hot_step
def squared_distance(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) ** 2
    return total


@step
def set_lengths(process: Process) -> None:
    """Turn the raw events in `points` into points, with a length scale for each feature.

    It follows the narrowest stretch that holds a quarter of the values, which for clustered
    data is the width of a cluster rather than the distance between them.
    """
    d = len(process.place)
    for j in range(d):
        ordered, seen = process.vector, 0
        for value in process.points[:, j]:
            if not math.isnan(value):
                insert_sorted(ordered, seen, value)
                seen += 1
        process.centre[j] = process.inverse_length[j] = 0.0
        if 2 * seen > POINTS:
            low, high = ordered[seen // 10], ordered[seen - 1 - seen // 10]
            quarter = high - low
            for k in range(seen - seen // 4):
                quarter = min(quarter, ordered[k + seen // 4] - ordered[k])
            spread = max(2 * quarter, (high - low) / 12)  # about σ, for a Gaussian
            process.centre[j] = (low + high) / 2
            if spread > 1e-13 * abs(high):
                process.inverse_length[j] = 1 / (spread * math.sqrt(d) / 2)
    for k in range(POINTS):
        locate(process, process.points[k])
        copy(process.place, process.points[k])
        process.weights[k] = 1.0
    _find_closest_pair(process)


@step
def locate(process: Process, x: Floats) -> None:
    """Make an event the point in hand. A missing feature is put at its centre."""
    for j in range(len(x)):
        offset = 0.0 if math.isnan(x[j]) else bounded(x[j]) - process.centre[j]
        process.place[j] = min(max(offset * process.inverse_length[j], -1e6), 1e6)


@step
def fit(process: Process) -> None:
    factor, total = process.factor, 0.0
    for weight in process.weights:
        total += weight
    for j in range(POINTS):
        copy(process.points[j], process.fitted[j])
        factor[j] = 1 + _NOISE * total / (POINTS * process.weights[j] + 1e-9 * total)
        offset = column(factor, POINTS, j)[0]
        for i in range(j + 1, POINTS):
            apart = squared_distance(process.points[i], process.points[j])
            factor[offset + i] = math.exp(-apart / 2)
    for j in range(POINTS):  # LDLᵀ, in place
        offset = column(factor, POINTS, j)[0]
        for k in range(j + 1, POINTS):
            entry, later = factor[offset + k] / factor[j], column(factor, POINTS, k)[0]
            factor[k] -= entry * factor[offset + k]
            for i in range(k + 1, POINTS):
                factor[at(later + i)] -= entry * factor[at(offset + i)]
            factor[offset + k] = entry


@step
def novelty(process: Process) -> float:
    """The log odds of the predictive variance. Far out, it grows as the squared distance."""
    vector, least = process.vector, math.inf
    for k in range(POINTS):
        vector[k] = squared_distance(process.place, process.fitted[k])
        least = min(least, vector[k])
    for k in range(POINTS):
        vector[k] = math.exp(max((least - vector[k]) / 2, -50.0))
    log_explained = math.log(mahalanobis(process.factor, vector)) - least
    return math.log(max(-math.expm1(log_explained), 1e-12)) - log_explained


@step
def absorb(process: Process, kept: float) -> None:
    """Add the point in hand by Ward's rule: whichever merge moves the least weight least far."""
    key, points, weights = process.key, process.points, process.weights
    closest, least = 0, math.inf
    for k in range(POINTS):
        weights[k] *= kept
        cost = squared_distance(process.place, points[k]) * weights[k] / (weights[k] + 1)
        if cost < least:
            closest, least = k, cost
    key.pair_cost *= kept
    if least <= key.pair_cost:
        _merge(process, closest, process.place, 1.0)
        return
    _find_closest_pair(process)  # its cost may have gone stale
    if least <= key.pair_cost:
        _merge(process, closest, process.place, 1.0)
        return
    _merge(process, key.first, points[key.second], weights[key.second])
    copy(process.place, points[key.second])
    weights[key.second], key.pair_cost = 1.0, 0.0


@step
def _merge(process: Process, k: int, point: Floats, weight: float) -> None:
    process.weights[k] += weight
    for j in range(len(point)):
        process.points[k, j] += (point[j] - process.points[k, j]) * weight / process.weights[k]


@step
def _find_closest_pair(process: Process) -> None:
    key, weights = process.key, process.weights
    key.pair_cost = math.inf
    for j in range(POINTS):
        for i in range(j):
            joint = weights[i] * weights[j] / (weights[i] + weights[j] + 1e-300)
            cost = joint * squared_distance(process.points[i], process.points[j])
            if cost < key.pair_cost:
                key.pair_cost, key.first, key.second = cost, i, j
