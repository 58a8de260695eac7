"""One slot of a season, such as 09:00 to 09:30: a Gaussian process over the time within it.

For places u and v in one slot, each from −½ to ½, the kernel is ∞ + SLOPE_VARIANCE·uv, in units
of the noise; between slots it is 0. So a season is a line in each slot, which follows a curve
closely and can also jump. A value from k visits ago has 1/FADE**k times the noise. The posterior
needs only a few sums (Rasmussen and Williams, section 2.1), so an event costs O(1).
"""

import numpy as np

from stream_detector.jit import Record, hot_step, step

SLOPE_VARIANCE = 100.0
FADE = 0.8

SLOT = np.dtype(
    [
        ("mean", np.float64),
        ("trend", np.float64),  # Σ (u − place)(y − mean)
        ("scatter", np.float64),  # Σ (y − mean)²
        ("weight", np.float64),
        ("place", np.float32),  # the mean of u
        ("extent", np.float32),  # Σ (u − place)²
        ("balance", np.float32),  # positive when over a tenth of this visit's values were outliers
        ("cycle", np.int16),  # of the latest visit, modulo 2¹⁵
        ("visits", np.int8),  # up to 2
        ("strikes", np.int8),  # visits in a row, before the latest, that had a positive balance
    ]
)


@hot_step
def predict(slot: Record, place: float) -> tuple[float, float]:
    """The posterior mean, and the variance of a new value in units of the noise."""
    apart, precision = place - slot.place, slot.extent + 1 / SLOPE_VARIANCE
    return slot.mean + apart * slot.trend / precision, 1 + 1 / slot.weight + apart**2 / precision


@hot_step
def noise(slot: Record) -> float:
    """The variance about the line, on the low side while there are few values."""
    unexplained = slot.scatter - slot.trend**2 / (slot.extent + 1 / SLOPE_VARIANCE)
    return float(unexplained / slot.weight)


@hot_step
def observe(slot: Record, place: float, value: float) -> None:
    apart, miss = place - slot.place, value - slot.mean
    slot.weight += 1
    kept = 1 - 1 / slot.weight
    slot.place += apart / slot.weight
    slot.mean += miss / slot.weight
    slot.extent += kept * apart * apart
    slot.trend += kept * apart * miss
    slot.scatter += kept * miss * miss


@step
def fade(slot: Record, share: float) -> None:
    slot.weight *= share
    slot.extent *= share
    slot.trend *= share
    slot.scatter *= share
    if share == 0:
        slot.mean = slot.place = 0.0
