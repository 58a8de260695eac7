"""Takes one value of one feature: notes how it misses the forecasts, and then learns it."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stream_detector.jit import Record, hot_step, step
from stream_detector.models.auto import forecast, guards
from stream_detector.models.auto.forecast import FAST, MID, SLOW, Miss, limited, miss_of
from stream_detector.models.auto.relation import LEAST_VARIANCE
from stream_detector.models.numerics.basics import median_of

SETTLED = 30  # values, before a feature is scored
ENERGY_GAIN = 1 / 4
_LARGEST = 1e30  # so that the profile fits a float32
_FAST_GAIN, _MID_GAIN, _SLOPE_GAIN = 1 / 2, 1 / 16, 1 / 2000
_ERROR_MEMORIES = 20  # the usual errors are remembered for this many times `memory`
_MOST_TAUGHT, _MOST_WHEN_WARY = 100.0, 1.5  # usual errors
_GRAIN = 0.25  # the variance that rounding may have added to whole numbers
_AWAY = 3.5**2
_LONGEST_AWAY = 16  # values, unless the key is alarmed
_LOUDEST = 1e4  # energy, above which it grows as a logarithm, so that it soon dies down


class Moment(NamedTuple):
    """What an event's values share."""

    features: int
    slow_gain: float
    frozen: bool  # `learn = false`, and the key is warm
    wary: bool  # a fault or a job may be under way, so little is learned
    scheduled: bool
    alarmed: bool


@hot_step
def take(
    feature: Record, views: NDArray[Any], value: float, usual: float, now: Moment, reading: Record
) -> None:
    """`views` are the feature's forecasts, and `usual` the profile's value or NaN."""
    value = min(max(value, -_LARGEST), _LARGEST)
    feature.fractional |= value != math.floor(value) or abs(value) == _LARGEST
    feature.seen = min(feature.seen + 1, 2**30)
    reading.stuck = guards.stuck(feature, value)
    last, before_last = feature.last, feature.before_last
    feature.before_last, feature.last = last, value
    reading.scored = feature.age >= SETTLED
    if not reading.scored:
        _settle(feature, views, median_of(value, last, before_last))
        return
    if not (feature.seasonal or math.isnan(usual)):
        feature.seasonal = True
        views[FAST].usual, views[MID].usual, views[SLOW].usual = usual, usual, views[SLOW].level
    floor, grain = _floor(views), 0.0 if feature.fractional else _GRAIN
    fast = miss_of(views[FAST], value, usual, floor, grain)
    mid = miss_of(views[MID], value, usual, floor, grain)
    slow = miss_of(views[SLOW], value, usual, floor, grain)
    least = min(views[FAST].square, views[MID].square, views[SLOW].square)
    if feature.away:
        back = slow.error - feature.anchor
        feature.away = min(feature.away + 1, 2**30)
        if back * back < _AWAY * (least + grain) + floor:
            fast, mid = _recall(views[FAST], fast, back), _recall(views[MID], mid, back)
            if feature.jumped and now.alarmed:  # or the drift would keep up the alarm
                feature.drift = 0.0
            feature.away = 0
        elif feature.away > _LONGEST_AWAY and not now.alarmed:
            feature.away = 0
    best = slow if least == views[SLOW].square else fast if least == views[FAST].square else mid
    if best.z2 > _AWAY and not feature.away:
        feature.away, feature.anchor = 1, slow.error - best.error
        feature.jumped = fast.z2 > _AWAY / 2
    _note(feature, fast, mid, slow, best, grain, reading)
    if least <= floor:  # a constant's usual error is none, whatever its change is scored as
        reading.square = floor
    reading.record = guards.record(feature, value, max(fast.z2, mid.z2, slow.z2), now.features)
    _learn(feature, views, value, fast, mid, slow, now)
    reading.drift2 = guards.drift(feature, slow.square, floor)


@hot_step
def _floor(views: NDArray[Any]) -> float:
    return float((1e-6 * abs(views[SLOW].level) + 1e-30) ** 2)


@step
def _settle(feature: Record, views: NDArray[Any], median: float) -> None:
    """A new feature learns the median of its last three values, so one wild value does no harm."""
    if feature.seen < 3:
        return
    feature.age += 1
    if feature.age == 1:
        feature.lowest = feature.highest = median
    feature.lowest, feature.highest = min(feature.lowest, median), max(feature.highest, median)
    for view in range(3):
        own = views[view]
        own.level = median if feature.age == 1 else own.level
        error, least = median - own.level - own.slope, (_FAST_GAIN, _MID_GAIN, 0.0)[view]
        miss, youth = Miss(0.0, 0.0, error, 0.0, 0.0), 1 / feature.age
        forecast.follow(own, miss, error, max(youth, least), 0.0 if view == SLOW else youth)
        own.square += youth * (error * error - own.square)
    feature.slot_total += median
    feature.slot_count += 1


@hot_step
def _recall(view: Record, miss: Miss, back: float) -> Miss:
    """The feature is back where it was. A forecast that followed it must not take that as news."""
    if abs(back) >= abs(miss.error):
        return miss
    view.level += miss.error - back
    return Miss(miss.change, miss.seasonal, back, miss.square, back * back / miss.square)


@hot_step
def _note(
    feature: Record, fast: Miss, mid: Miss, slow: Miss, best: Miss, grain: float, reading: Record
) -> None:
    energy = 0.5 * fast.z2 + 0.25 * (mid.z2 + slow.z2)
    if energy > _LOUDEST:
        energy = _LOUDEST * (1 + math.log(energy / _LOUDEST))
    reading.energy, reading.lasting = energy, min(energy, feature.energy)
    feature.energy += (energy - feature.energy) * ENERGY_GAIN
    reading.z = math.copysign(min(math.sqrt(best.z2), 1e6), best.error)
    reading.slack = LEAST_VARIANCE + (min(grain / best.square, 1.0) if grain else 0.0)
    reading.error, reading.square = best.error, best.square
    reading.slow_error, reading.slow_square = slow.error, slow.square
    reading.anchor = feature.anchor
    reading.lean = slow.error - mid.error
    is_clear = reading.lean**2 > guards.CLEAR**2 * guards.usual_drift2(feature, slow.square)
    feature.leaning = min(feature.leaning + 1, 2**30) * is_clear


@hot_step
def _learn(
    feature: Record,
    views: NDArray[Any],
    value: float,
    fast: Miss,
    mid: Miss,
    slow: Miss,
    now: Moment,
) -> None:
    is_young = feature.age < guards.YOUNG
    frozen, wary = now.frozen and not is_young, now.wary and not is_young
    feature.age = min(feature.age + 1, 2**30)
    youth = 1 / feature.age
    to_fast, to_mid = limited(fast, _MOST_TAUGHT), limited(mid, _MOST_TAUGHT)
    forecast.follow(views[FAST], fast, to_fast, _FAST_GAIN, max(youth, _SLOPE_GAIN))
    forecast.follow(views[MID], mid, to_mid, _MID_GAIN, max(youth, _SLOPE_GAIN))
    if not now.scheduled:
        feature.drift += (limited(slow, _MOST_TAUGHT) - feature.drift) * guards.DRIFT_GAIN
    if frozen:
        return
    # Large errors are part of what is usual, once there are enough others to bear them.
    most = _MOST_WHEN_WARY if wary else min(max(feature.age * 0.01, 4.0), _MOST_TAUGHT)
    to_slow = limited(slow, most)
    if to_mid != mid.error:  # a value that is wild to one forecast is wild to all
        to_slow = min(max(slow.error - mid.error + to_mid, -abs(to_slow)), abs(to_slow))
    forecast.follow(views[SLOW], slow, to_slow, max(youth, now.slow_gain), 0.0)
    feature.anchor -= max(youth, now.slow_gain) * to_slow
    least, floor = now.slow_gain * (1 / _ERROR_MEMORIES), _floor(views)
    weight = max(youth, least)
    forecast.learn_square(views[FAST], fast, most, floor, weight)
    forecast.learn_square(views[MID], mid, most, floor, weight)
    forecast.learn_square(views[SLOW], slow, most, floor, weight)
    forecast.learn_trust(views[FAST], fast, to_fast, weight)
    forecast.learn_trust(views[MID], mid, to_mid, weight)
    forecast.learn_trust(views[SLOW], slow, to_slow, weight)
    taught = value - mid.error + to_mid
    guards.learn(feature, taught, views[SLOW].level, max(most, 4.0), floor, weight)
    feature.slot_total += taught
    feature.slot_count = min(feature.slot_count + 1, 2**31 - 1)


@hot_step
def has_moved(
    feature: Record, views: NDArray[Any], reading: Record, hot: bool, gain: float
) -> bool:
    """Once a feature has been astray for `hold`, it starts afresh from where it now is."""
    feature.heat += ((hot and reading.energy > 2) - feature.heat) * gain
    if feature.heat <= 0.5:
        return False
    views[SLOW].level += reading.lean
    feature.heat = feature.drift = feature.away = 0
    feature.age = SETTLED
    return True
