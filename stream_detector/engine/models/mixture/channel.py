"""A channel: the distribution of one number, as sorted centres with weights and one bandwidth.

Nothing decays in place. Instead each new value weighs a little more than the one before.
"""

import math

import numpy as np

from stream_detector.engine.models.base import SMALLEST
from stream_detector.engine.models.compiled import Record, hot_step, step

CENTRES = 64
HELD = 16

_RESOLUTION = 0.0125  # the least bandwidth, as a share of the range
_FAR = 1e3  # bandwidths; past this a score grows with the log of the distance

CHANNEL = np.dtype(
    [
        ("total", np.float64),
        ("unit", np.float64),  # the weight of the latest value
        ("mean", np.float64),
        ("low", np.float64),
        ("high", np.float64),
        ("step", np.float64),  # the mean change from one value to the next
        ("previous", np.float64),
        ("count", np.int32),
        ("age", np.int32),  # values learned since the start, or since a lasting change
        ("size", np.int32),
        # Surprises wait here until their run is over: see `surprises`.
        ("waiting", np.int32),
        ("since_surprise", np.int32),
        ("since_greatest", np.int32),
        ("repeats", np.int64),
        ("greatest", np.float64),  # the log p of the greatest surprise lately
        ("held", np.float64, (HELD,)),
        ("centres", np.float64, (CENTRES + 1,)),
        ("weights", np.float64, (CENTRES + 1,)),
    ]
)


@hot_step
def bandwidth(channel: Record, least: float) -> float:
    """A share of the range, or `least`. A constant channel has only its size to go by."""
    span, size = channel.high - channel.low, max(abs(channel.low), abs(channel.high))
    width = _RESOLUTION * span if span > 1e-13 * size else 1e-3 * size
    return float((width if width > least else least) + SMALLEST)


@hot_step
def nearest(channel: Record, value: float) -> int:
    centres, first, length = channel.centres, np.uint64(0), np.uint64(channel.size)
    while length > 1:
        half = length >> np.uint64(1)
        first += half * np.uint64(centres[first + half] <= value)
        length -= half
    j = int(first)
    next_is_nearer: bool = (j + 1 < channel.size) & (centres[j + 1] - value < value - centres[j])
    return j + next_is_nearer


@hot_step
def falloff(distance: float, width: float) -> float:
    """The log of a Gaussian kernel."""
    z = distance / width
    if z < _FAR:
        return -0.5 * z * z
    return -_FAR * _FAR * (0.5 + math.log(min(distance, 1e308)) - math.log(_FAR * width))


@hot_step
def log_share(channel: Record, value: float, closest: int, width: float) -> float:
    """log p: the weight near `value`, as a share of the whole."""
    centres, weights = channel.centres, channel.weights
    top = falloff(abs(value - centres[closest]), width)
    near, scale = weights[closest], -0.5 / (width * width)
    for direction in (-1, 1):
        j = closest + direction
        while 0 <= j < channel.size and top > -_FAR:
            relative = scale * (value - centres[j]) ** 2 - top
            if relative < -10:
                break
            near += weights[j] * quick_exp(relative)
            j += direction
    return top + math.log(near / channel.total)


@hot_step
def quick_exp(x: float) -> float:
    """exp(x) for −10 ≤ x ≤ 0, to within 0.3% of exp(0)."""
    y = 1 + x * (1 / 16 + x / 512)
    y *= y
    y *= y
    y *= y
    return y * y


@hot_step
def add(
    channel: Record, value: float, closest: int, width: float, kept: float, times: float
) -> float:
    """Learn a value this many times, drawn in to half a range. Returns what was learned."""
    span = channel.high - channel.low
    if span > 0 and not channel.low - span / 2 <= value <= channel.high + span / 2:
        value = min(max(value, channel.low - span / 2), channel.high + span / 2)
        closest = nearest(channel, value)
    channel.unit /= kept
    weight = times * channel.unit
    channel.total += weight
    miss = value - channel.centres[closest]
    if abs(miss) <= width:
        channel.weights[closest] += weight
        channel.centres[closest] += miss * weight / channel.weights[closest]
    else:
        insert(channel, closest + (miss > 0), value, weight)
    gain = weight / channel.total
    change = abs(value - channel.previous)
    channel.step += max(channel.unit / channel.total, 1 / (channel.age + 1)) * (
        change - channel.step
    )
    channel.mean += gain * (value - channel.mean)
    channel.high = max(channel.high + (1 - kept) * (channel.mean - channel.high), value)
    channel.low = min(channel.low + (1 - kept) * (channel.mean - channel.low), value)
    channel.previous = value
    channel.count, channel.age = min(channel.count + 1, 2**30), min(channel.age + 1, 2**30)
    if channel.unit > 1e6:
        renormalise(channel)
    return value


@step
def renormalise(channel: Record) -> None:
    for j in range(channel.size):
        channel.weights[j] = max(channel.weights[j] / channel.unit, 1e-30)
    channel.total, channel.unit = channel.total / channel.unit, 1.0


@step
def insert(channel: Record, place: int, value: float, weight: float) -> None:
    """Add a centre. When that is one too many, drop a forgotten one or merge the closest two."""
    centres, weights = channel.centres, channel.weights
    for j in range(channel.size, place, -1):
        centres[j], weights[j] = centres[j - 1], weights[j - 1]
    centres[place], weights[place] = value, weight
    channel.size += 1
    if channel.size <= CENTRES:
        return
    pair, gap = 0, math.inf
    for j in range(CENTRES):
        forgotten = min(weights[j], weights[j + 1]) < 0.01 * channel.unit
        apart = 0.0 if forgotten else centres[j + 1] - centres[j]
        if apart < gap * (1 - 1e-6):  # rounding must not choose between equal gaps
            pair, gap = j, apart
    merge(channel, pair)


@step
def merge(channel: Record, pair: int) -> None:
    centres, weights = channel.centres, channel.weights
    weights[pair] += weights[pair + 1]
    centres[pair] += (centres[pair + 1] - centres[pair]) * weights[pair + 1] / weights[pair]
    channel.size -= 1
    for j in range(pair + 1, channel.size):
        centres[j], weights[j] = centres[j + 1], weights[j + 1]


@step
def collect(channel: Record, value: float, sample: int) -> None:
    """Keep one of the first values. After the last, start from them, less any wild ones."""
    place = 0
    while place < channel.size and channel.centres[place] < value:
        place += 1
    channel.unit = 1.0
    insert(channel, place, value, channel.unit)
    channel.count += 1
    if channel.count < sample:
        return
    centres, trimmed = channel.centres, sample // 8
    low, high = centres[trimmed], centres[sample - 1 - trimmed]
    channel.size, channel.total, channel.mean, channel.age = 0, 0.0, 0.0, sample
    for j in range(sample):
        if low - 3 * (high - low) <= centres[j] <= high + 3 * (high - low):
            centres[channel.size], channel.weights[channel.size] = centres[j], 1.0
            channel.size += 1
            channel.total += 1
            channel.mean += (centres[j] - channel.mean) / channel.total
    channel.low, channel.high, channel.previous = (
        centres[0],
        centres[channel.size - 1],
        channel.mean,
    )
    for j in range(channel.size - 2, -1, -1):
        if centres[j + 1] - centres[j] <= _RESOLUTION * (channel.high - channel.low):
            merge(channel, j)


@step
def usual_range(
    channel: Record, value: float, width: float, outside: float
) -> tuple[float, float, float]:
    """The median and the range of the weight; for a value in a gap, of the heavier side of it."""
    centres, weights = channel.centres, channel.weights
    start, end, below, near = 0.0, channel.total, 0.0, 0.0
    for j in range(channel.size):
        below += weights[j] if centres[j] < value else 0.0
        near += weights[j] if abs(centres[j] - value) < 2 * width else 0.0
    if near < 1e-4 * channel.total:
        start, end = (start, below) if 2 * below > end else (below, end)
    cut, passed = outside / 2 * (end - start), 0.0
    median = low = high = centres[0]
    for j in range(channel.size):
        low = centres[j] if passed <= start + cut else low
        median = centres[j] if passed <= (start + end) * 0.4999 else median
        high = centres[j] if passed < end - cut else high
        passed += weights[j]
    return median, low - 2 * width, high + 2 * width
