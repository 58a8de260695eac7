"""A channel: the distribution of one number, as sorted centres with weights and one bandwidth.

Centres are 32-bit offsets from an origin, in units of a scale, so that vector instructions can
weigh them all at once. Nothing decays in place: each new value weighs a little more instead.
"""

import math
from typing import Any, cast

import numpy as np

from stream_detector.jit import Record, hot_step, prefetch, step, vector_step
from stream_detector.models.numerics.basics import SMALLEST, insert_sorted

SAMPLE = 32  # values that a channel can hold back
_PLACES = 64  # for centres; the last is only used in passing
_BLOCK = 16
_RESOLUTION = 0.0125  # the least bandwidth, as a share of the range
_NOWHERE = 1e18  # the offset of an unused place; its square is still a float32
_NEAR, _FAR = 6.0, 1e3  # bandwidths. Past the second, a score grows with the log of the distance
_LEAST_FORGETTING = 1e-6  # or a float32 weight would stop growing

CHANNEL = np.dtype(
    [
        ("total", np.float64),
        ("unit", np.float64),  # the weight of the latest value
        ("gain", np.float64),  # 1/n, for the values learned since the start or a lasting change
        ("mean", np.float64),
        ("low", np.float64),
        ("high", np.float64),
        ("step", np.float64),  # the mean change from one value to the next
        ("previous", np.float64),
        ("origin", np.float64),
        ("per_scale", np.float64),
        ("count", np.int32),
        ("size", np.int32),
        # From here to `held`, see `held_outliers`.
        ("waiting", np.int32),
        ("since_surprise", np.int32),
        ("since_greatest", np.int32),
        ("repeats", np.int32),
        ("centres", np.float32, (_PLACES,)),
        ("weights", np.float32, (_PLACES,)),
        ("greatest", np.float64),  # the log p of the greatest surprise lately
        ("held", np.float64, (SAMPLE,)),
    ]
)


_WEIGHTS_AT = cast(Any, CHANNEL.fields)["weights"][1]
_USUALLY_READ = (0, 64, 128, 192, _WEIGHTS_AT, _WEIGHTS_AT + 64, _WEIGHTS_AT + 127)  # bytes


@hot_step
def prefetch_channel(channel: Record) -> None:
    """Start to fetch a channel with up to 32 centres. With many keys it is not in the cache."""
    for offset in _USUALLY_READ:
        prefetch(channel, offset)


@hot_step
def bandwidth(channel: Record, least: float) -> float:
    """A share of the range, or `least`. A constant channel has only its size to go by."""
    span, size = channel.high - channel.low, abs(channel.high)
    width = _RESOLUTION * span if span > 1e-13 * size else 1e-3 * size
    return float((width if width > least else least) + SMALLEST)


@hot_step
def _offset(channel: Record, value: float) -> float:
    offset: float = (value - channel.origin) * channel.per_scale
    return offset if abs(offset) < _NOWHERE / 2 else math.copysign(_NOWHERE / 2, offset)


@hot_step
def _centre(channel: Record, j: int) -> float:
    return float(channel.origin + channel.centres[j] / channel.per_scale)


@vector_step
def _sweep(channel: Record, offset: np.float32, sharpness: np.float32) -> tuple[float, int]:
    """Σ weight · exp(−z²/2), and how many centres lie below the offset."""
    one, half, near, below = np.float32(1), np.float32(0.5), np.float32(0), np.float32(0)
    for j in range((channel.size + _BLOCK - 1) // _BLOCK * _BLOCK):
        apart = offset - channel.centres[j]
        x = apart * sharpness
        x = x * x
        x = x if x < one else one
        y = one - x * (one - half * x)  # exp(−x), to be raised to the 64th power
        for _ in range(6):
            y *= y
        near += channel.weights[j] * y
        below += one if apart > 0 else np.float32(0)
    return float(near), int(below)


@hot_step
def weigh(channel: Record, value: float, width: float) -> tuple[float, float, int]:
    """The share of the weight near `value`, as share · exp(exponent), and the nearest centre."""
    offset, per_width = _offset(channel, value), 1 / (width * channel.per_scale)
    sharpness = per_width * 128**-0.5 if per_width < _NOWHERE else _NOWHERE
    near, below = _sweep(channel, np.float32(offset), np.float32(sharpness))
    left, right = np.uint64(below - (below > 0)), np.uint64(below)
    to_left, to_right = abs(offset - channel.centres[left]), abs(channel.centres[right] - offset)
    closest = int(left) + ((to_right < to_left) & (below < channel.size))
    if (to_left if to_left < to_right else to_right) * per_width < _NEAR:
        return near / channel.total, 0.0, closest
    share = channel.weights[closest] / channel.total
    return share, _falloff(channel, value, closest, width), closest


@step
def _falloff(channel: Record, value: float, closest: int, width: float) -> float:
    distance = abs(value - _centre(channel, closest))
    if distance < _FAR * width:
        return -0.5 * (distance / width) ** 2
    return -_FAR * _FAR * (0.5 + math.log(min(distance, 1e308)) - math.log(_FAR * width))


@hot_step
def add(
    channel: Record, value: float, closest: int, width: float, kept: float, times: float
) -> float:
    """Learn a value this many times, drawn in to half a range. Returns what was learned."""
    if not channel.low <= value <= channel.high:
        value, closest = _reach(channel, value, width)
    lost = 1 - kept if 1 - kept > _LEAST_FORGETTING else _LEAST_FORGETTING
    channel.unit += lost * channel.unit
    weight = times * channel.unit
    channel.total += weight
    offset, j = _offset(channel, value), np.uint64(closest)
    miss = offset - channel.centres[j]
    if abs(miss) <= width * channel.per_scale:
        channel.weights[j] += weight
        channel.centres[j] += miss * weight / channel.weights[j]
    else:
        _insert(channel, closest + (miss > 0), offset, weight)
    channel.gain /= 1 - lost + channel.gain
    channel.step += channel.gain * (abs(value - channel.previous) - channel.step)
    channel.mean += weight / channel.total * (value - channel.mean)
    channel.high += lost * (channel.mean - channel.high)
    channel.low += lost * (channel.mean - channel.low)
    channel.previous, channel.count = value, min(channel.count + 1, 2**30)
    if channel.unit > 1e3:
        rebase(channel)
    return value


@step
def _reach(channel: Record, value: float, width: float) -> tuple[float, int]:
    """Widen the range towards a value outside it."""
    span = channel.high - channel.low
    if span > 0:
        value = min(max(value, channel.low - span / 2), channel.high + span / 2)
    channel.low, channel.high = min(channel.low, value), max(channel.high, value)
    if not 1e-3 < (channel.high - channel.low) * channel.per_scale < 1e3:
        rebase(channel)
    return value, closest_centre(channel, value, width)


@step
def closest_centre(channel: Record, value: float, width: float) -> int:
    return weigh(channel, value, width)[2]


@step
def rebase(channel: Record) -> None:
    """Fit the origin, the scale and the unit of weight to what the channel holds now."""
    origin, scale = channel.origin, 1 / channel.per_scale
    channel.origin, channel.per_scale = channel.mean, _RESOLUTION / bandwidth(channel, 0.0)
    for j in range(channel.size):
        channel.centres[j] = _offset(channel, origin + channel.centres[j] * scale)
        channel.weights[j] = max(channel.weights[j] / channel.unit, 1e-12)
    channel.total, channel.unit = channel.total / channel.unit, 1.0


@step
def _insert(channel: Record, place: int, offset: float, weight: float) -> None:
    """Add a centre. If that fills the last place, merge a forgotten one, or the closest two."""
    centres, weights = channel.centres, channel.weights
    for j in range(channel.size, place, -1):
        centres[j], weights[j] = centres[j - 1], weights[j - 1]
    centres[place], weights[place] = offset, weight
    channel.size += 1
    if channel.size < _PLACES:
        return
    pair, gap = 0, math.inf
    for j in range(_PLACES - 1):
        forgotten = min(weights[j], weights[j + 1]) < 0.01 * channel.unit
        apart = 0.0 if forgotten else centres[j + 1] - centres[j]
        if apart < gap * (1 - 1e-4):  # rounding must not choose between equal gaps
            pair, gap = j, apart
    _merge(channel, pair)


@step
def _merge(channel: Record, pair: int) -> None:
    centres, weights = channel.centres, channel.weights
    if weights[pair + 1] > weights[pair]:  # move from the heavier, which loses no precision
        centres[pair], centres[pair + 1] = centres[pair + 1], centres[pair]
        weights[pair], weights[pair + 1] = weights[pair + 1], weights[pair]
    weights[pair] += weights[pair + 1]
    centres[pair] += (centres[pair + 1] - centres[pair]) * (weights[pair + 1] / weights[pair])
    channel.size -= 1
    for j in range(pair + 1, channel.size):
        centres[j], weights[j] = centres[j + 1], weights[j + 1]
    centres[channel.size], weights[channel.size] = _NOWHERE, 0.0


@step
def collect(channel: Record, value: float, sample: int) -> None:
    """Keep one of the first values. After the last, start from them, less any wild ones."""
    held = channel.held
    insert_sorted(held, channel.count, value)
    channel.count += 1
    if channel.count < sample:
        return
    low, high, first, last = held[sample // 8], held[sample - 1 - sample // 8], 0, sample - 1
    while held[first] < low - 3 * (high - low):
        first += 1
    while held[last] > high + 3 * (high - low):
        last -= 1
    channel.low, channel.high = held[first], held[last]
    channel.origin = channel.mean = channel.previous = held[sample // 2]
    channel.per_scale = _RESOLUTION / bandwidth(channel, 0.0)
    channel.total, channel.unit, channel.gain = last - first + 1, 1.0, 1 / sample
    for j in range(_PLACES):
        channel.centres[j] = _NOWHERE
    for j in range(first, last + 1):
        offset = _offset(channel, held[j])
        _insert(channel, channel.size, offset, 1.0)
        if j > first and offset - channel.centres[channel.size - 2] <= _RESOLUTION:
            _merge(channel, channel.size - 2)


@step
def usual_range(
    channel: Record, value: float, width: float, outside: float
) -> tuple[float, float, float]:
    """The median and the range of the weight; for a value in a gap, of the heavier side of it."""
    end = below = near = start = passed = 0.0
    for j in range(channel.size):
        end += channel.weights[j]
        below += channel.weights[j] if _centre(channel, j) < value else 0.0
        near += channel.weights[j] if abs(_centre(channel, j) - value) < 2 * width else 0.0
    if near < 1e-4 * end:
        start, end = (start, below) if 2 * below > end else (below, end)
    cut, median, low, high = outside / 2 * (end - start), 0, 0, 0
    for j in range(channel.size):
        low = j if passed <= start + cut else low
        median = j if passed <= (start + end) / 2 else median
        high = j if passed < end - cut else high
        passed += channel.weights[j]
    lowest, highest = _centre(channel, low) - 2 * width, _centre(channel, high) + 2 * width
    return min(_centre(channel, median), highest), lowest, highest
