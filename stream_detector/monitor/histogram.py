"""A histogram that takes whole arrays."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Floats


class Histogram:
    """Counts of values up to each bound, and their sum. One thread writes, and any may read."""

    def __init__(self, bounds: Sequence[float]) -> None:
        """`bounds` ascend to infinity."""
        self.bounds = bounds
        self.cells = np.zeros(len(bounds) + 1)  # a count for each bucket, then the sum

    def observe(self, values: Floats) -> None:
        """NaN is passed over. Most values are small, so a few passes beat a search for each."""
        values = values[~np.isnan(values)]
        left = len(values)
        for j, bound in enumerate(self.bounds):
            if not left:
                break
            above = np.count_nonzero(values > bound)
            self.cells[j] += left - above
            left = int(above)
        self.cells[-1] += values.sum()

    def merge(self, other: "Histogram") -> None:
        self.cells = self.cells + other.cells

    def read(self) -> tuple[list[tuple[float, float]], float]:
        """Each bound with the count up to it, and the sum."""
        cells = self.cells.copy()
        counts = cells[:-1].cumsum().tolist()
        return list(zip(map(float, self.bounds), counts, strict=True)), float(cells[-1])
