"""The daily profile: each feature's usual value in each half hour of the day."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.jit import Record, hot_step, step

SLOTS = 48
_SLOT_SECONDS = 1800
_DAYS = 5  # that a slot remembers
_MOST_SPREADS = 3.0  # that one day may differ by, so that an outage leaves little mark
_TO_KNOW_SPREAD, _SPREAD_MEMORY = 20, 50  # revisions

PROFILE_KEY_FIELDS = [
    ("half_hour", np.int64),
    ("centre", np.float32),  # where in a slot its events fall on average, from 0 to 1
    ("revisions", np.int32),
    ("days", np.uint8, (SLOTS,)),
]
PROFILE_FEATURE_FIELDS = [
    ("slot_total", np.float64),
    ("slot_count", np.int32),
    ("previous_slot", np.float32),  # as it was before today revised it
    ("spread", np.float32),  # the usual size of a revision
    ("profile_mean", np.float32),
    ("slots_known", np.uint8),
]


@hot_step
def advance(key: Record, features: NDArray[Any], profile: NDArray[Any], time: float) -> float:
    """Returns how far this time is from the centre of its slot, in slots."""
    position = time * (1 / _SLOT_SECONDS)
    half_hour = math.floor(position)
    if half_hour != key.half_hour:
        _end_slot(key, features, profile, half_hour)
    key.centre += (position - half_hour - key.centre) * max(1 / (key.events + 1), 0.001)
    return float(position - half_hour - key.centre)


@hot_step
def usual_value(feature: Record, here: float, after: float, offset: float) -> float:
    """Interpolated between this slot and its nearer neighbour. NaN if the slot is not known."""
    beside = after if offset > 0 else feature.previous_slot
    return here if math.isnan(beside) else here + abs(offset) * (beside - here)


@step
def _end_slot(key: Record, features: NDArray[Any], profile: NDArray[Any], half_hour: int) -> None:
    slot = key.half_hour % SLOTS
    if key.events:
        key.days[slot] = min(key.days[slot] + 1, _DAYS)
        key.revisions = min(key.revisions + (key.days[slot] > 1), _SPREAD_MEMORY)
    for j in range(len(features)):
        feature, before = features[j], profile[slot, j]
        feature.previous_slot = before if half_hour == key.half_hour + 1 else math.nan
        if feature.slot_count:
            today = feature.slot_total / feature.slot_count
            if math.isnan(before):
                profile[slot, j], before = today, feature.profile_mean
                feature.slots_known += 1
            else:
                profile[slot, j] += _revision(key, feature, today - before) / key.days[slot]
            feature.profile_mean += (profile[slot, j] - before) / feature.slots_known
        feature.slot_total = feature.slot_count = 0
    key.half_hour = half_hour


@hot_step
def _revision(key: Record, feature: Record, difference: float) -> float:
    if key.revisions > _TO_KNOW_SPREAD and feature.spread > 0:
        most = _MOST_SPREADS * feature.spread
        difference = min(max(difference, -most), most)
    feature.spread += (abs(difference) - feature.spread) / max(key.revisions, 1)
    return difference
