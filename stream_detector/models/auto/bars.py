"""The height that one value's error must clear to alert alone: higher where tails are heavy.

It comes from the largest error in each block of events, whose logarithm has a mild tail
whatever the errors' own. Errors here are in usual errors.
"""

import math

import numpy as np

from stream_detector.jit import Record, step

BAR = np.dtype(
    [
        ("peak", np.float32),  # in this block
        ("log_peak", np.float32),  # the mean, over blocks
        ("deviation", np.float32),  # the mean absolute one, of that
        ("inverse", np.float32),  # of the height
    ]
)
_LOWEST = 5.5
_PRIOR_BLOCKS, _MEMORY = 10, 256
_GAUSSIAN_PEAK = 6.7  # the usual square of a block's peak, for Gaussian errors
_LEAST_DEVIATION, _MOST_DEVIATIONS = 0.08, 2.5


@step
def start(bar: Record, widening: float) -> None:
    bar.log_peak, bar.deviation = 0.5 * math.log(_GAUSSIAN_PEAK + widening), 0.1


@step
def end_block(bar: Record, blocks: int, deviations: float, widening: float) -> None:
    """Set the bar this many deviations above the usual peak."""
    if bar.peak > 0:
        gain, most = 1 / min(_PRIOR_BLOCKS + blocks, _MEMORY), _MOST_DEVIATIONS * bar.deviation
        change = min(max(math.log(max(bar.peak, 2.0)) - bar.log_peak, -most), most)
        bar.log_peak += gain * change
        bar.deviation = max(bar.deviation + gain * (abs(change) - bar.deviation), _LEAST_DEVIATION)
        bar.peak = 0
    learned = math.exp(bar.log_peak + deviations * bar.deviation)
    bar.inverse = 1 / max(learned, math.sqrt(_LOWEST**2 + widening))
