"""Percentiles in fixed memory: a merging t-digest (Dunning and Ertl).

A digest is a row of `WIDTH` numbers. Up to `SIZE` values are held exactly. Past that,
neighbours are merged into weighted centres, which stay small in the tails.
"""

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.jit import kernel

SIZE = 128
WIDTH = 1 + 2 * SIZE  # how many centres there are, their values, and their weights
_STEPS = 40  # of the arcsine scale; merging leaves at most twice this many centres


@kernel
def compress(digest: Floats) -> None:
    values, weights = _sorted_centres(digest)
    total = weights.sum()
    last, before = -1, 0.0
    limit = 0.0
    for i in range(len(values)):
        before += weights[i]
        if last >= 0 and before <= limit:
            digest[1 + SIZE + last] += weights[i]
            share = weights[i] / digest[1 + SIZE + last]
            digest[1 + last] = digest[1 + last] * (1 - share) + values[i] * share
        else:
            last += 1
            digest[1 + last], digest[1 + SIZE + last] = values[i], weights[i]
            angle = np.arccos(1 - 2 * (before - weights[i]) / total) + np.pi / _STEPS
            limit = total * (1 - np.cos(min(angle, np.pi))) / 2
    digest[0] = last + 1


@kernel
def quantile(digest: Floats, q: float) -> float:
    """Interpolated as numpy.quantile does, and equal to it while the values are held exactly."""
    values, weights = _sorted_centres(digest)
    rank = q * (weights.sum() - 1)
    middle = (weights[0] - 1) / 2
    for i in range(len(values) - 1):
        step = (weights[i] + weights[i + 1]) / 2
        if rank < middle + step:
            share = max(0.0, (rank - middle) / step)
            return float(values[i] * (1 - share) + values[i + 1] * share)
        middle += step
    return float(values[-1])


@kernel
def _sorted_centres(digest: Floats) -> tuple[Floats, Floats]:
    """An insertion sort, since most centres are in order already."""
    count = int(digest[0])
    values, weights = np.empty(count), np.empty(count)
    for i in range(count):
        j = i
        while j > 0 and values[j - 1] > digest[1 + i]:
            values[j], weights[j] = values[j - 1], weights[j - 1]
            j -= 1
        values[j], weights[j] = digest[1 + i], digest[1 + SIZE + i]
    return values, weights
