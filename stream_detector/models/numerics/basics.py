"""Limits of numbers, and what kernels that may not allocate cannot ask of NumPy."""

import math

from stream_detector.arrays import Floats
from stream_detector.jit import hot_step, step

LARGEST = 1e140  # values are learned as at most this, so that sums of squares stay finite
SMALLEST = 1e-100  # the least standard deviation
FINITE = 1e308


@hot_step
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@hot_step
def fill(target: Floats, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@step
def insert_sorted(ascending: Floats, count: int, value: float) -> None:
    """Put a value in its place among the first `count` entries."""
    while count and ascending[count - 1] > value:
        ascending[count], count = ascending[count - 1], count - 1
    ascending[count] = value


@step
def select(values: Floats, rank: int) -> float:
    """The value of this rank, from 0 for the least, by Hoare's method. It reorders them."""
    low, high, draw = 0, len(values) - 1, 1
    while low < high:
        draw = draw * 48271 % (2**31 - 1)  # any fixed pivot is slow for some order
        pivot, i, j = values[low + draw % (high - low + 1)], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return float(values[rank])


@hot_step
def bounded(value: float) -> float:
    return value if abs(value) < LARGEST else math.copysign(LARGEST, value)


@hot_step
def median_of(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@hot_step
def larger(a: float, b: float) -> float:
    """`max` in one instruction, for numbers that are not NaN."""
    return a if a > b else b
