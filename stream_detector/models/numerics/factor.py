"""A covariance kept as its factor L·D·Lᵀ, so that nothing costs more than O(d²).

A factor is one flat array: the d pivots of D, then what lies under the unit diagonal of L,
column by column. A diagonal covariance has the pivots alone. Offsets are unsigned, which
spares each access Numba's test for a negative index.
"""

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.jit import hot_step, step
from stream_detector.models.numerics.basics import fill


def factor_size(features: int, full: bool) -> int:
    return features * (features + 1) // 2 if full else features


@hot_step
def at(index: int) -> np.uint64:
    return np.uint64(index)


@hot_step
def column(factor: Floats, d: int, j: int) -> tuple[int, int]:
    """Column j of L is factor[offset + i], for i from j + 1 up to the end that is returned."""
    return (j + 1) * (d - 1) - j * (j + 1) // 2, d if len(factor) > d else 0


@hot_step
def mahalanobis(factor: Floats, vector: Floats) -> float:
    """vᵀ(LDLᵀ)⁻¹v. Leaves L⁻¹v in `vector`."""
    d, total = len(vector), 0.0
    for j in range(d):
        entry = vector[j]
        total += entry * entry / factor[j]
        offset, end = column(factor, d, j)
        for i in range(j + 1, end):
            vector[at(i)] -= entry * factor[at(offset + i)]
    return total


@hot_step
def rank_one_update(factor: Floats, vector: Floats, weight: float) -> None:
    """Add weight·vvᵀ by Gentleman's rotations, which bear a zero pivot. Spoils `vector`."""
    d = len(vector)
    for j in range(d):
        entry = vector[j]
        pivot = factor[j] + weight * entry * entry
        if entry == 0 or pivot < 1e-290:
            continue
        kept, taken = factor[j] / pivot, weight * entry / pivot
        factor[j] = pivot
        offset, end = column(factor, d, j)
        for i in range(j + 1, end):
            old, new = factor[at(offset + i)], vector[at(i)]
            vector[at(i)] = new - entry * old
            factor[at(offset + i)] = kept * old + taken * new
        if end:
            weight *= kept


@step
def add_outer(factor: Floats, vector: Floats, weight: float) -> None:
    """`rank_one_update`, compiled once for all the callers that are off the usual path."""
    rank_one_update(factor, vector, weight)


@step
def add_variance(factor: Floats, j: int, amount: float, spare: Floats) -> None:
    """Add to one entry of the diagonal, and so to its pivot."""
    fill(spare, 0.0)
    spare[j] = 1.0
    add_outer(factor, spare, amount)


@step
def rescale(factor: Floats, d: int, j: int, scale: float) -> None:
    """Multiply feature j by `scale`."""
    factor[j] *= scale * scale
    offset, end = column(factor, d, j)
    for i in range(j + 1, end):
        factor[at(offset + i)] /= scale
    for i in range(min(j, end)):
        factor[at(column(factor, d, i)[0] + j)] *= scale


@step
def drop(factor: Floats, j: int, spare: Floats) -> None:
    """Take the marginal without feature j, which stays as an unrelated one of variance 1."""
    d = len(spare)
    offset, end = column(factor, d, j)
    if end:
        fill(spare, 0.0)
        for i in range(j):
            factor[at(column(factor, d, i)[0] + j)] = 0.0
        for i in range(j + 1, end):
            spare[at(i)], factor[at(offset + i)] = factor[at(offset + i)], 0.0
        add_outer(factor, spare, factor[j])
    factor[j] = 1.0


@step
def solve(factor: Floats, vector: Floats) -> None:
    """v ← (LDLᵀ)⁻¹v."""
    d = len(vector)
    mahalanobis(factor, vector)
    for j in range(d - 1, -1, -1):
        entry = vector[at(j)] / factor[at(j)]
        offset, end = column(factor, d, j)
        for i in range(j + 1, end):
            entry -= factor[at(offset + i)] * vector[at(i)]
        vector[at(j)] = entry


@step
def multiply(factor: Floats, vector: Floats) -> None:
    """v ← LDLᵀv."""
    d = len(vector)
    for j in range(d):
        offset, end = column(factor, d, j)
        for i in range(j + 1, end):
            vector[j] += factor[at(offset + i)] * vector[at(i)]
        vector[j] *= factor[j]
    for j in range(d - 1, -1, -1):
        offset, end = column(factor, d, j)
        for i in range(j + 1, end):
            vector[at(i)] += factor[at(offset + i)] * vector[at(j)]


@step
def variance(factor: Floats, d: int, j: int) -> float:
    """Entry j of the diagonal of LDLᵀ."""
    total: float = factor[j]
    for i in range(min(j, column(factor, d, j)[1])):
        entry = factor[at(column(factor, d, i)[0] + j)]
        total += entry * factor[i] * entry
    return total
