"""The range that each feature keeps to when all is well, whatever the model.

All is in the units that the model sees, less the time of day's part, and is kept as offsets from
the mean. The range is that of the values seen, so it suits skewed and many-peaked features too.
"""

import math

import numpy as np

from stream_detector.jit import Record, hot_step

_MEMORY = 2000  # events
_ENOUGH = 20  # values, to know a range
_YOUNG = 100  # values, during which it widens at once
_MARGIN = 0.1  # of the range, on each side
_SETTLING = 16  # events
_FAR = 1e30  # so that sums of offsets fit a float32

RANGE = np.dtype(
    [
        ("mean", np.float64),
        ("below", np.float32),  # the least value, which shrinks slowly towards the mean
        ("above", np.float32),
        ("deviation", np.float32),  # the mean absolute one
        ("accepted", np.float32),  # the recent level of the values that the model let pass
        ("former", np.float32),  # the mean before a change that has since expired; or 0
        ("pending", np.float32),  # the farthest recent value outside it; or 0
        ("count", np.int16),
        ("waiting", np.int8),  # values, until it widens to `pending`
        ("owner", np.int8),  # 1 + the slot of the incident that blames it; or 0
    ]
)


@hot_step
def offset_of(usual: Record, value: float) -> float:
    """NaN for a missing value, or while the range is not known."""
    offset: float = value - usual.mean if usual.count >= _ENOUGH else np.nan
    return -_FAR if offset < -_FAR else _FAR if offset > _FAR else offset


@hot_step
def bounds(usual: Record) -> tuple[float, float]:
    share = _MARGIN + 2 / math.sqrt(max(usual.count, 1))  # few values miss more of the range
    margin = share * (usual.above - usual.below) + 1e-6 * abs(usual.mean)
    return usual.below - margin, usual.above + margin


@hot_step
def sigma(usual: Record) -> float:
    """The standard deviation, if the values were Gaussian."""
    return float(1.25 * usual.deviation)


@hot_step
def is_outside(usual: Record, offset: float) -> bool:
    low, high = bounds(usual)
    return offset < low or offset > high


@hot_step
def is_displaced(usual: Record, level: float) -> bool:
    """For an average of several values, which keeps much closer to the mean than one does."""
    return bool(abs(level) > 2 * sigma(usual) + 1e-6 * abs(usual.mean))


@hot_step
def is_coming_back(usual: Record, offset: float) -> bool:
    """Whether the model has accepted a change, and this value lies between that and the range."""
    low, high = bounds(usual)
    between = min(low, usual.accepted) <= offset <= max(high, usual.accepted)
    return between and is_displaced(usual, usual.accepted) and offset / usual.accepted < 1


@hot_step
def move_by(usual: Record, offset: float) -> None:
    """Centre the range somewhere else. It soon adapts to the values there."""
    usual.mean += offset
    usual.accepted -= offset
    usual.former, usual.count = -offset, min(usual.count, _ENOUGH)


@hot_step
def is_at_former(usual: Record, offset: float) -> bool:
    return bool(not usual.owner and abs(offset - usual.former) < abs(usual.former) / 2)


@hot_step
def learn(usual: Record, value: float) -> None:
    """Take a value that was not flagged. The range stands still while an incident blames it."""
    offset = min(max(value - usual.mean, -_FAR), _FAR)
    if usual.count == 0:
        usual.mean, usual.count = value, 1
        usual.below = usual.above = usual.deviation = usual.accepted = 0.0
        return
    usual.accepted += (offset - usual.accepted) * (1 / _SETTLING)
    if usual.owner:
        usual.pending = usual.waiting = 0
        return
    gain = 1 / _MEMORY
    if usual.count < _MEMORY:
        usual.count += 1
        gain = 1 / usual.count
    move = gain * offset
    usual.mean += move
    usual.accepted -= move
    usual.former -= move if usual.former else 0.0
    usual.deviation += gain * (abs(offset) - usual.deviation)
    offset = _widening(usual, offset)
    usual.below = min(usual.below * (1 - 0.25 / _MEMORY), offset, 0.0)
    usual.above = max(usual.above * (1 - 0.25 / _MEMORY), offset, 0.0)


@hot_step
def _widening(usual: Record, offset: float) -> float:
    """What the range is to take in now. The first values of a fault may pass unflagged, so one
    that is far outside waits, and is dropped if an incident opens meanwhile.
    """
    is_new = not usual.below <= offset <= usual.above and usual.count > _YOUNG
    if is_new and is_outside(usual, offset):
        usual.waiting = usual.waiting or _SETTLING
        usual.pending = offset if abs(offset) > abs(usual.pending) else usual.pending
        offset = 0.0
    if usual.waiting:
        usual.waiting -= 1
        if not usual.waiting:
            offset, usual.pending = usual.pending, 0.0
    return offset
