"""Percentiles in fixed memory: a merging t-digest (Dunning and Ertl).

A digest is a row of `WIDTH` numbers. Up to `SIZE` values are held exactly. Past that,
neighbours are merged into weighted centres, which stay small in the tails.
"""

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.jit import hot_step, step

SIZE = 128
WIDTH = 1 + 2 * SIZE  # how many centres there are, their values, and their weights
_STEPS = 40  # of the arcsine scale; merging leaves at most twice this many centres


@hot_step
def add(digest: Floats, value: float) -> None:
    if digest[0] == SIZE:
        _compress(digest)
    centre = int(digest[0])
    digest[0], digest[1 + centre], digest[1 + SIZE + centre] = centre + 1, value, 1


@step
def _compress(digest: Floats) -> None:
    total = _sort(digest)
    last, before = -1, 0.0
    limit = 0.0
    for i in range(int(digest[0])):
        value, weight = digest[1 + i], digest[1 + SIZE + i]
        before += weight
        if last >= 0 and before <= limit:
            digest[1 + SIZE + last] += weight
            share = weight / digest[1 + SIZE + last]
            digest[1 + last] = digest[1 + last] * (1 - share) + value * share
        else:
            last += 1
            digest[1 + last], digest[1 + SIZE + last] = value, weight
            angle = np.arccos(1 - 2 * (before - weight) / total) + np.pi / _STEPS
            limit = total * (1 - np.cos(min(angle, np.pi))) / 2
    digest[0] = last + 1


@step
def quantile(digest: Floats, q: float) -> float:
    """Interpolated as numpy.quantile does, and equal to it while the values are held exactly."""
    rank, count = q * (_sort(digest) - 1), int(digest[0])
    values, weights = digest[1 : 1 + count], digest[1 + SIZE :]
    middle = (weights[0] - 1) / 2
    for i in range(len(values) - 1):
        gap = (weights[i] + weights[i + 1]) / 2
        if rank < middle + gap:
            share = max(0.0, (rank - middle) / gap)
            return float(values[i] * (1 - share) + values[i + 1] * share)
        middle += gap
    return float(values[-1])


@step
def _sort(digest: Floats) -> float:
    """By insertion, since most centres are in order already. Returns their total weight."""
    values, weights, total = digest[1:], digest[1 + SIZE :], 0.0
    for i in range(int(digest[0])):
        value, weight, j = values[i], weights[i], i
        while j > 0 and values[j - 1] > value:
            values[j], weights[j] = values[j - 1], weights[j - 1]
            j -= 1
        values[j], weights[j], total = value, weight, total + weight
    return total
