"""Forecasts of one feature: exponential smoothing with a slope and a daily profile.

Each feature has three, of short, middle and long memory. No one memory suits a series that
wanders, one that is steady and one that has both a daily swing and noise.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_detector.jit import Record, hot_step

FAST, MID, SLOW = range(3)

FORECAST = np.dtype(
    [
        ("level", np.float64),
        ("slope", np.float64),  # for each event
        ("usual", np.float64),  # the profile's value, smoothed as the level is
        ("covariance", np.float64),  # of the profile's change and the feature's
        ("variance", np.float64),  # of the profile's change
        ("square", np.float64),  # the mean squared error
    ]
)


class Miss(NamedTuple):
    """How one forecast missed one value."""

    change: float  # what the profile adds to the level
    seasonal: float  # the part of that which the feature has been seen to follow
    error: float
    square: float  # of the usual error
    z2: float  # the square of the error, in usual errors


@hot_step
def trust(forecast: Record) -> float:
    """How much of a change in the profile the feature follows, from 0 to 1."""
    return min(forecast.covariance / forecast.variance, 1.0) if forecast.covariance > 0 else 0.0


@hot_step
def miss_of(forecast: Record, value: float, usual: float, floor: float, grain: float) -> Miss:
    """`floor` is the least square that means anything, and `grain` the variance of rounding."""
    change = 0.0 if math.isnan(usual) else usual - forecast.usual
    seasonal = change * trust(forecast)
    error = value - forecast.level - forecast.slope - seasonal
    # A constant's first change says nothing of its scale, so any counts as ten usual errors.
    square = forecast.square + grain if forecast.square > floor else floor + 0.01 * error * error
    return Miss(change, seasonal, error, square, error * error / square)


@hot_step
def limited(miss: Miss, most: float) -> float:
    """The error, drawn in to this many usual errors."""
    if miss.z2 > most * most:
        return math.copysign(most * math.sqrt(miss.square), miss.error)
    return miss.error


@hot_step
def follow(forecast: Record, miss: Miss, error: float, gain: float, slope_gain: float) -> None:
    """Move the level and the slope by `error`, which is the miss's own or less."""
    forecast.level += gain * (error + miss.seasonal + forecast.slope)
    forecast.usual += gain * miss.change
    forecast.slope += slope_gain * error


@hot_step
def learn_trust(forecast: Record, miss: Miss, error: float, weight: float) -> None:
    forecast.covariance += weight * ((error + miss.seasonal) * miss.change - forecast.covariance)
    forecast.variance += weight * (miss.change * miss.change - forecast.variance)


@hot_step
def learn_square(forecast: Record, miss: Miss, most: float, floor: float, weight: float) -> None:
    error = limited(miss, most) if forecast.square > floor else miss.error
    forecast.square += weight * (error * error - forecast.square)
