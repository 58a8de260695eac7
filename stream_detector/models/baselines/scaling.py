"""`scaling = "robust"`: draw in heavy tails, and leave the middle of each feature as it is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats, Ints
from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, loop, step
from stream_detector.models.combine import Adjusted
from stream_detector.models.numerics.basics import FINITE, bounded, insert_sorted
from stream_detector.models.scores import Batch, Learning
from stream_detector.state.table import Store

_SAMPLE = 64
_KNEE = 3 * 1.4826  # three standard deviations, in median absolute deviations
_SCALE = np.dtype([("median", np.float64), ("knee", np.float64), ("count", np.int64)])


def sample_size(warmup: int) -> int:
    """How many of the warm-up's events fix the scale."""
    return min(_SAMPLE, warmup // 2)


class RobustScaling:
    """y = median + knee · asinh((x − median)/knee), fitted to a feature's first values."""

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        self._state = state = store.scope("scaling")
        state.declare("scales", features, dtype=_SCALE)
        state.declare("samples", features, sample_size(settings.warmup_events(features)))

    def adjust(self, batch: Batch) -> Adjusted:
        scales, samples = self._state.arrays("scales", "samples")
        rows, adjusted = batch.rows, np.empty_like(batch.values)
        _adjust(scales, samples, rows, batch.values, int(batch.learning), adjusted)

        def undo(positions: Ints, numbers: Floats) -> Floats:
            median, knee = scales["median"][rows[positions]], scales["knee"][rows[positions]]
            with np.errstate(all="ignore"):
                expanded = median + knee * np.sinh((numbers - median) / knee)
            return np.where(knee > 0, expanded.clip(-FINITE, FINITE), numbers)

        return Adjusted(adjusted, undo)


@step
def _fit(scale: Record, sample: Floats) -> None:
    """From a sorted sample. Where most values are equal, the least other distance stands in."""
    low = high = len(sample) // 2
    scale.median, distance = sample[low], 0.0
    while high - low < len(sample) - 1 and (high - low < len(sample) // 2 or distance == 0):
        below = scale.median - sample[low - 1] if low else math.inf
        above = sample[high + 1] - scale.median if high + 1 < len(sample) else math.inf
        low, high = (low - 1, high) if below < above else (low, high + 1)
        distance = min(below, above)
    scale.knee = _KNEE * distance


@loop
def _adjust(
    scales: NDArray[Any], samples: Floats, rows: Ints, values: Floats, learning: int, out: Floats
) -> None:
    for i in range(len(rows)):
        for j in range(values.shape[1]):
            scale, value = scales[rows[i], j], values[i, j]
            if scale.count == samples.shape[2]:
                if scale.knee > 0 and not math.isnan(value):
                    z = bounded((value - scale.median) / scale.knee)
                    drawn_in = math.copysign(math.log(abs(z) + math.sqrt(z * z + 1)), z)  # asinh
                    value = scale.median + scale.knee * drawn_in
                out[i, j] = value
                continue
            out[i, j] = math.nan
            if learning != Learning.NEVER and not math.isnan(value):
                sample = samples[rows[i], j]
                insert_sorted(sample, scale.count, bounded(value))
                scale.count += 1
                if scale.count == len(sample):
                    _fit(scale, sample)
