"""What a channel does with values that surprise it.

They teach it nothing while their run lasts. When it ends they are learned if something like
them came lately, and otherwise dropped, so that a fault that comes back alerts again.
"""

import math

from stream_detector.jit import Record, hot_step, step
from stream_detector.models.mixture.channel import SAMPLE, add, bandwidth, closest_centre, rebase
from stream_detector.models.pace import CALM

SURPRISE = math.log(1e-4)
_LATELY = 750  # events
_FIRST_OF_A_RUN = 3  # values
_ALIKE = 4.0  # in log p, which is twice as far out


@hot_step
def set_aside(channel: Record, value: float, log_p: float, events: int) -> bool:
    """Hold back a value if it surprises. `events` have passed since the channel's last one."""
    channel.since_surprise = min(channel.since_surprise + events, 2**30)
    channel.since_greatest = min(channel.since_greatest + events, 2**30)
    if log_p < SURPRISE:
        _hold(channel, value, log_p)
        return True
    return False


@step
def _hold(channel: Record, value: float, log_p: float) -> None:
    if channel.since_greatest > _LATELY:
        channel.greatest = 0.0
    if channel.waiting == 0:
        channel.repeats = log_p > _ALIKE * channel.greatest
    if _ALIKE * log_p < channel.greatest:
        channel.greatest, channel.since_greatest = min(channel.greatest, log_p), 0
    channel.since_surprise = 0
    channel.held[channel.waiting % SAMPLE] = value
    channel.waiting = channel.waiting + 1 if channel.waiting < 2**30 else SAMPLE


@hot_step
def is_new_surprise(channel: Record, value: float, log_p: float, events: int) -> bool:
    """For a channel that learns at once: is this the start of a surprise unlike any lately?"""
    surprises = set_aside(channel, value, log_p, events)
    if channel.since_surprise >= CALM:
        channel.waiting = 0
    return bool(surprises and channel.waiting <= _FIRST_OF_A_RUN and not channel.repeats)


@hot_step
def settle(channel: Record) -> None:
    """Decide on the values held back, if their run is over."""
    if channel.waiting and channel.since_surprise >= CALM:
        if channel.repeats:
            _learn_held(channel)
        channel.waiting = 0


@step
def accept(channel: Record) -> bool:
    """Take the values held back as the new normal, however far out. False if there are few."""
    changed: bool = channel.waiting >= 3
    if changed:
        a, b, c = channel.held[0], channel.held[1], channel.held[2]
        middle = max(min(a, b), min(max(a, b), c))
        channel.low, channel.high = min(channel.low, middle), max(channel.high, middle)
        channel.previous, channel.gain = middle, 2 / SAMPLE
        rebase(channel)
        _learn_held(channel)
        channel.gain, channel.greatest = 2 / SAMPLE, 0.0
    channel.waiting = 0
    return changed


@step
def _learn_held(channel: Record) -> None:
    kept = min(channel.waiting, SAMPLE)
    for value in channel.held[:kept]:
        width = bandwidth(channel, 0.0)
        closest = closest_centre(channel, value, width)
        add(channel, value, closest, width, 1.0, channel.waiting / kept)
