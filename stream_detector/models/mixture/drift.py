"""A feature's drift: its mean over the latest events, less its mean over many more."""

import math

import numpy as np

from stream_detector.jit import Record, hot_step, step
from stream_detector.models.mixture.channel import (
    add,
    bandwidth,
    collect,
    prefetch_channel,
    usual_range,
    weigh,
)
from stream_detector.models.mixture.held_outliers import SURPRISE, is_new_surprise
from stream_detector.models.numerics.basics import larger

_RECENT, _LONG = 64, 512  # events
_STRIDE = 4  # it moves slowly, so it is judged once in this many events
_SAMPLE = 8
# In log p. A drift creeps, so it is held back sooner, or it would be learned as it came.
_EARLIER = 2.0

DRIFT = np.dtype(
    [(name, np.float64) for name in ("recent", "long", "width", "log_p")] + [("count", np.int64)]
)


@hot_step
def prefetch_due(drift: Record, channel: Record) -> None:
    if (drift.count + 1) % _STRIDE == 0:
        prefetch_channel(channel)


@hot_step
def follow(
    drift: Record, channel: Record, values: Record, value: float, learns: bool, kept: float
) -> None:
    """Take a value that the channel `values` has learned. `log_p` stands until the next one."""
    drift.count += 1
    if drift.count < _LONG:
        drift.recent += (value - drift.recent) / min(drift.count, _RECENT)
        drift.long += (value - drift.long) / drift.count
    else:
        drift.recent += (value - drift.recent) / _RECENT
        drift.long += (value - drift.long) / _LONG
    if drift.count % _STRIDE == 0 and drift.count > _RECENT:
        _judge(drift, channel, values, learns, kept)


@hot_step
def _judge(drift: Record, channel: Record, values: Record, learns: bool, kept: float) -> None:
    shift, warm = drift.recent - drift.long, drift.count > _LONG
    if channel.count < _SAMPLE:
        collect(channel, shift, _SAMPLE)
        return
    # With few distinct values, the drift jumps at each change; one jump must not be a surprise.
    jump = bandwidth(values, (values.high - values.low) / values.size) / _RECENT
    noise = values.step * 0.025  # a quarter of the drift that noise alone would make
    drift.width = bandwidth(channel, larger(channel.step / 2, larger(jump, noise)))
    share, exponent, closest = weigh(channel, shift, drift.width)
    notable = warm and (exponent or share < math.exp(SURPRISE + _EARLIER))
    drift.log_p = math.log(share) + exponent if notable else 0.0
    if (learns or not warm) and not is_new_surprise(
        channel, shift, drift.log_p - _EARLIER, _STRIDE
    ):
        add(channel, shift, closest, drift.width, 1 - _STRIDE * (1 - kept), 1.0)


@step
def reset(drift: Record) -> None:
    """Start the means again, at a new normal. How far they usually part is still known."""
    drift.count, drift.recent, drift.long, drift.log_p = 0, 0.0, 0.0, 0.0


@step
def usual_means(drift: Record, channel: Record, outside: float) -> tuple[float, float, float]:
    """The long mean, and the range in which the recent mean usually lies."""
    _, low, high = usual_range(channel, drift.recent - drift.long, drift.width, outside)
    return drift.long, drift.long + min(low, 0.0), drift.long + max(high, 0.0)
