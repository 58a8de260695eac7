"""A histogram that takes whole arrays."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.jit import kernel


class Histogram:
    __slots__ = ("bounds", "cells")

    def __init__(self, bounds: Sequence[float]) -> None:
        """`bounds` ascend to infinity."""
        self.bounds = np.array(bounds, float)
        self.cells = np.zeros(len(bounds) + 1)  # a count for each bucket, then the sum

    def observe(self, values: Floats) -> None:
        """NaN is passed over."""
        _observe(values, self.bounds, self.cells)

    def merge(self, other: "Histogram") -> None:
        self.cells = self.cells + other.cells

    def read(self) -> tuple[list[tuple[float, float]], float]:
        """Each bound with the count up to it, and the sum."""
        cells = self.cells.copy()
        counts = cells[:-1].cumsum().tolist()
        return list(zip(self.bounds.tolist(), counts, strict=True)), float(cells[-1])


@kernel
def _observe(values: Floats, bounds: Floats, cells: Floats) -> None:
    """One pass for each bound, which the compiler vectorises, until no value lies above it."""
    left = 0
    for value in values:
        left += value == value
    for j in range(len(bounds)):
        if not left:
            break
        above = 0
        for i in range(len(values)):
            above += values[i] > bounds[j]
        cells[j] += left - above
        left = above
    cells[-1] += np.nansum(values)
