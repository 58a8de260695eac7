"""Tests of one feature for what the size of its errors does not show."""

import math

from stream_detector.jit import Record, hot_step

YOUNG = 100  # values, before which these do not apply
DRIFT_GAIN = 1 / 64
CLEAR = 3.0  # usual drifts
_STUCK_RUNS, _OFTEN_STILL, _LONGEST_STUCK = 30, 5, 300
_RUN_MEMORY, _RECORD_MEMORY = 60_000, 200_000  # values
_RECORD_MARGIN, _RECORD_Z = 0.05, 5.0


@hot_step
def stuck(feature: Record, value: float) -> float:
    """A run of one value, against 30 times the longest before, if it has seldom stood still."""
    if value == feature.last and feature.seen > 1:
        feature.repeats += 1
    else:  # one frozen spell must not make the next one normal
        ended = min(feature.repeats, 2 * feature.longest + 1)
        feature.longest, feature.repeats = max(feature.longest * (1 - 1 / _RUN_MEMORY), ended), 0
    if feature.seen <= YOUNG:
        feature.longest = max(feature.longest, feature.repeats)
    elif 0 < feature.repeats < _LONGEST_STUCK and feature.longest < _OFTEN_STILL:
        return float(feature.repeats / (_STUCK_RUNS * (1 + feature.longest)))
    return 0.0


@hot_step
def record(feature: Record, value: float, z2: float, features: int) -> float:
    """A value well past any before needs a smaller error than a spike does."""
    margin = _RECORD_MARGIN * features**2 * (feature.highest - feature.lowest)
    is_past = max(value - feature.highest, feature.lowest - value) > margin
    return math.sqrt(z2) / _RECORD_Z if is_past and feature.age >= YOUNG else 0.0


@hot_step
def usual_drift2(feature: Record, square: float) -> float:
    """At least that of independent errors of this square, since it is slow to be learned."""
    return float(max(feature.drift_square, square * (DRIFT_GAIN / (2 - DRIFT_GAIN))))


@hot_step
def drift(feature: Record, square: float, floor: float) -> float:
    """The square of the slow forecast's recent mean error, against its usual square."""
    applies = feature.age > YOUNG and feature.drift_square > floor
    return feature.drift**2 / usual_drift2(feature, square) if applies else 0.0


@hot_step
def learn(
    feature: Record, value: float, level: float, most: float, floor: float, weight: float
) -> None:
    """`level` is the slow forecast's. A drift is learned as `most` usual ones at most."""
    square = feature.drift**2
    if feature.age > YOUNG and feature.drift_square > floor:
        square = min(square, most * most * feature.drift_square)
    feature.drift_square += weight * (square - feature.drift_square)
    feature.highest = max(value, feature.highest + (level - feature.highest) * (1 / _RECORD_MEMORY))
    feature.lowest = min(value, feature.lowest + (level - feature.lowest) * (1 / _RECORD_MEMORY))
