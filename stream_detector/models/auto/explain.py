"""Says which features are to blame for a score, what kind of thing happened, and what was due."""

import math
from typing import Any

from numpy.typing import NDArray

from stream_detector.jit import Record, step
from stream_detector.models.auto import relation
from stream_detector.models.auto.forecast import MID
from stream_detector.models.auto.guards import CLEAR, usual_drift2
from stream_detector.models.auto.routines import Routine
from stream_detector.models.auto.state import KeyModel
from stream_detector.models.auto.verdict import ALERTING, LIMIT
from stream_detector.models.scores import Explained, Pattern

_WIDTH = 3.0  # usual errors, on each side of what was expected
_LONGEST_SPIKE = 2  # values
_SHORTEST_TREND = 8
_SLOW_BLAME = 2.5  # as a size: that of an error of about seven usual ones
_LASTING_LIMIT = 4.0  # usual errors, at which a feature would keep up an alarm by itself


@step
def explain(
    model: KeyModel,
    readings: NDArray[Any],
    routine: Routine,
    broken: float,
    work: relation.Scratch,
    out: Explained,
) -> None:
    """`broken` is the ratio of the relation's guard."""
    strongest = total = 0.0
    for j in range(len(out)):
        why = out[j]
        why.expected = why.low = why.high = why.average = math.nan
        why.share = why.alone = 0.0
        if readings[j].scored:
            strongest = max(strongest, _explain_feature(model, j, readings[j], routine, why))
    for j in range(len(out)):
        if readings[j].scored and broken > 1 and strongest < 1:
            miss, variance = relation.given_others(model.factor, readings, j, work)
            _explain_relation(model.features[j], readings[j], miss, variance, out[j])
        total += out[j].share
    for j in range(len(out)):
        out[j].share /= total


@step
def _explain_feature(
    model: KeyModel, j: int, reading: Record, routine: Routine, why: Record
) -> float:
    """Returns the strength of the evidence against this feature alone."""
    feature, size = model.features[j], math.sqrt(reading.energy) / LIMIT
    drift = math.sqrt(reading.drift2) * model.key.drift_inverse
    sudden = max(reading.spike, reading.record, math.sqrt(reading.lasting) / _LASTING_LIMIT)
    evidence = max(min(sudden, size / routine.level), drift, reading.stuck)
    why.alone = ALERTING * (max(size, evidence) if evidence > 1 and sudden > 1 else evidence) ** 2
    # A drift takes the blame from the noise of other features, but not from their faults.
    why.share = max(size, _SLOW_BLAME * (max(drift, reading.stuck) > 1), 1e-9) ** 2
    error, square, pattern = reading.error, reading.square, Pattern.SPIKE
    gradual = reading.slow_error**2 > _WIDTH**2 * reading.slow_square
    if reading.stuck > 1:
        pattern = Pattern.STUCK
    elif feature.away and (feature.jumped or not drift > 1):
        error = reading.slow_error - reading.anchor
        pattern = Pattern.SHIFT if feature.away > _LONGEST_SPIKE else pattern
    elif drift > 1 or (gradual and feature.leaning):
        _explain_drift(model, j, reading, why)
        return float(max(sudden, drift))
    elif gradual and reading.z**2 < _WIDTH**2:
        error, square = reading.slow_error, reading.slow_square
    why.pattern = pattern.value
    _set_range(feature, feature.last - error, square, why)
    return float(max(sudden, drift, reading.stuck))


@step
def _explain_drift(model: KeyModel, j: int, reading: Record, why: Record) -> None:
    """The range is for the average of recent values, which keeps much closer than one does."""
    feature, expected = model.features[j], model.features[j].last - reading.slow_error
    is_growing = reading.lean * feature.drift > feature.drift**2
    square = usual_drift2(feature, reading.slow_square)
    _set_range(feature, expected, square, why)
    why.average = expected + (reading.lean if is_growing else feature.drift)
    is_trend = is_growing and feature.leaning >= _SHORTEST_TREND
    why.pattern = Pattern.TREND.value if is_trend else Pattern.SHIFT.value
    if is_trend and model.key.pace > 0:
        # The forecast's own slope takes a few hundred values to catch up with a new trend.
        since = (abs(reading.lean) - CLEAR * math.sqrt(square)) / feature.leaning
        sign = math.copysign(1.0, reading.lean)
        why.slope = sign * max(since, sign * model.forecasts[j, MID].slope, 0.0) / model.key.pace


@step
def _explain_relation(
    feature: Record, reading: Record, miss: float, variance: float, why: Record
) -> None:
    expected = feature.last - miss * math.sqrt(reading.square)
    _set_range(feature, expected, variance * reading.square, why)
    why.average, why.slope, why.pattern = math.nan, 0.0, Pattern.BROKEN_RELATION.value
    # Each of a pair is as far from the other, so the one that moved more gets more of the blame.
    why.share = (miss * miss / variance + 1e-9) * (1 + reading.z**2)


@step
def _set_range(feature: Record, expected: float, square: float, why: Record) -> None:
    least = 0.0 if feature.lowest >= 0 else -math.inf
    width = _WIDTH * math.sqrt(square)
    why.expected = max(expected, least)
    why.low, why.high = max(expected - width, least), why.expected + width
