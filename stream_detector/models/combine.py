"""Ways to make one model of several parts."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.models.base import Model
from stream_detector.models.scores import Batch, Explanations, Scores, Status


class Adjusted(NamedTuple):
    """A batch's values with a baseline taken out, and the way to put it back."""

    values: Floats  # NaN where a value is missing, or the baseline is not yet known
    undo: Callable[[Ints, Floats], Floats]  # (positions, adjusted numbers) → the units before
    seasonal: Floats | None = None  # as in `Scores`


class Baseline(Protocol):
    """A step before a model. It is built as a model is, and keeps its state in the same way."""

    def adjust(self, batch: Batch) -> Adjusted:
        """Adjust each event, and then learn it."""


class WithBaseline:
    """A model that sees values with a baseline taken out, and explains with it put back."""

    def __init__(self, baseline: Baseline, model: Model) -> None:
        self._baseline, self._model = baseline, model

    def update(self, batch: Batch) -> Scores:
        adjusted, undo, seasonal = self._baseline.adjust(batch)
        scores = self._model.update(batch._replace(values=adjusted))
        held_back = np.flatnonzero(scores.status == Status.SKIPPED)
        scores.status[held_back[~np.isnan(batch.values[held_back]).all(axis=1)]] = Status.WARMING
        why = scores.explanations
        why.convert(lambda numbers: undo(why.positions, numbers))
        if seasonal is not None:
            scores.seasonal = seasonal if scores.seasonal is None else seasonal + scores.seasonal
        return scores


def overlay(under: Explanations, over: Explanations, wanted: Flags | None = None) -> Explanations:
    """Explanations of the wanted events: from `over` where it has one, otherwise from `under`."""
    positions, first = np.unique(np.append(over.positions, under.positions), return_index=True)
    kept = slice(None) if wanted is None else wanted[positions]
    return Explanations(positions[kept], np.concatenate([over.rows, under.rows])[first[kept]])
