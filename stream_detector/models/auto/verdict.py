"""Makes one score of an event's readings. It is over 5 when the model would have people told."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stream_detector.jit import Record, hot_step, step
from stream_detector.models.auto import bars, routines
from stream_detector.models.auto.feature import ENERGY_GAIN
from stream_detector.models.auto.routines import Routine
from stream_detector.models.auto.spans import BLOCK
from stream_detector.models.auto.state import KeyModel

ALERTING = 5.0  # the score of the default ε
LIMIT = 2.75  # usual errors, as the root of the energy
WARY_AFTER = 8  # events with a high energy, and few others between them
_ECHO, _REST_LIMIT = 1.3, 2.25  # of what is left of the energy without its largest value
_RELEASE = 0.75  # of the burst, under which an alarm ends
_ODD_VALUE, _ODD_EVENT = 6.0, 4.0  # the energy at which an event in an alarm is itself unusual
_SPIKE_DEVIATIONS, _RELATION_DEVIATIONS = 5.5, 6.5
_LOWEST_DRIFT, _DRIFT_MARGIN, _DRIFT_MEMORY = 3.75, 1.3, 50_000


class Evidence(NamedTuple):
    """The largest of each guard over the features, and their energies."""

    scored: int
    energy: float  # the mean
    loudest: float
    spike: float
    record: float
    drift: float  # in usual drifts
    stuck: float


@hot_step
def gather(model: KeyModel, readings: NDArray[Any], learns_bars: bool) -> Evidence:
    scored, total, loudest, spike, record, drift2, stuck = 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for j in range(len(readings)):
        reading, bar = readings[j], model.bars[j]
        if reading.scored:
            reading.spike = abs(reading.z) * bar.inverse
            bar.peak = max(bar.peak, abs(reading.z), 1e-9) if learns_bars else bar.peak
            scored, total = scored + 1, total + reading.energy
            loudest, spike = max(loudest, reading.energy), max(spike, reading.spike)
            record, drift2 = max(record, reading.record), max(drift2, reading.drift2)
            stuck = max(stuck, reading.stuck)
        else:
            reading.z, reading.slack = 0.0, 1.0
    energy = total / max(scored, 1)
    return Evidence(scored, energy, loudest, spike, record, math.sqrt(drift2), stuck)


@hot_step
def follow_energy(key: Record, evidence: Evidence) -> float:
    """Returns the size of the key's recent errors, where 1 is enough to alert."""
    key.energy += (evidence.energy - key.energy) * ENERGY_GAIN
    key.top = max((1 - ENERGY_GAIN) * key.top, ENERGY_GAIN * evidence.loudest / evidence.scored)
    size = math.sqrt(key.energy) * (1 / LIMIT)
    key.run = min(key.run + 1, 2 * WARY_AFTER) if size > 1 else max(key.run - 2, 0)
    return size


@hot_step
def judge(
    key: Record,
    evidence: Evidence,
    size: float,
    relation: float,
    routine: Routine,
    frozen: bool,
    widening: float,
) -> float:
    """`relation` is a guard's ratio. Nothing here reads the user's ε."""
    # One value alone cannot raise a burst: on heavy tails, it must clear its bar instead.
    burst = min(size, math.sqrt(max(key.energy - _ECHO * key.top, 0.0)) * (1 / _REST_LIMIT))
    single, drift = max(evidence.spike, relation), evidence.drift * key.drift_inverse
    level = max(size, min(single, 1.0))
    if not frozen:
        routines.remember(key, routine, level)
    sudden = min(max(burst, single), level / routine.level)
    record = min(evidence.record, level / routine.by_clock)
    strongest = max(sudden, record, drift, evidence.stuck)
    key.alarmed = strongest > 1 or (key.alarmed and burst > _RELEASE)
    # The energy outlasts its cause, and an ordinary event must not be flagged for that.
    is_odd = evidence.loudest > _ODD_VALUE + widening or evidence.energy > _ODD_EVENT
    if key.alarmed and (is_odd or max(single, record, drift, evidence.stuck) > 1):
        ratio = max(size, max(strongest, 1 + size / 100) ** 0.1)
    else:  # under 1, and still in order of size
        ratio = size / math.sqrt(math.sqrt(1 + size**4))
        ratio = min(max(ratio, 0.99 if key.alarmed else strongest**10), 1 - 1e-9)
    return float(ALERTING * ratio * ratio)


@step
def end_block(model: KeyModel, widening: float, frozen: bool) -> None:
    key, features, blocks = model.key, len(model.features), model.key.events // BLOCK
    for j in range(features):
        bars.end_block(model.bars[j], blocks, _SPIKE_DEVIATIONS + widening / 2, widening)
    bars.end_block(model.bars[features], blocks, _RELATION_DEVIATIONS, widening)
    if not frozen:
        key.drift_record = max(key.drift_record * (1 - BLOCK / _DRIFT_MEMORY), key.drift_peak)
    lowest = math.sqrt(_LOWEST_DRIFT**2 + widening)
    key.drift_peak, key.drift_inverse = 0, 1 / max(_DRIFT_MARGIN * key.drift_record, lowest)
