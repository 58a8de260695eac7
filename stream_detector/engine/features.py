"""Derives features from what is measured, and transforms them for the model and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.config.feature import FeatureSettings
from stream_detector.config.input import SERIES_COUNT
from stream_detector.engine.counters import (
    SERIES_FIELDS,
    are_counters,
    take_changes,
    take_means,
    take_series,
)
from stream_detector.jit import kernel
from stream_detector.state.table import KeyTable

_LARGEST = float(np.finfo(np.float64).max)


class Features:
    """Takes two steps: to the values that users see, and from those to what the model sees.

    Unless a step `learns`, it changes nothing, and takes each event as if it were the key's next.
    """

    def __init__(self, settings: Settings, table: KeyTable) -> None:
        features = list(settings.features.values())
        names = [measure.name for measure in settings.measures]
        self._count = len(features)
        self._ratios = [
            (j, names.index(f.divide_by)) for j, f in enumerate(features) if f.divide_by
        ]
        self._logs, self._asinhs, diffs, rates = (
            [j for j, feature in enumerate(features) if feature.transform == transform]
            for transform in ("log", "asinh", "diff", "rate")
        )
        self._finds_counters = settings.finds_counters
        rates = [0] if self._finds_counters else rates
        self._changes = np.array(diffs + rates, np.int64)
        self._first_rate = len(diffs)
        counts = {measure.name for measure in settings.measures if measure.aggregate == "count"}
        self._lowest = np.array(
            [
                0 if f.transform == "rate" or _is_count(name, f, counts) else -_LARGEST
                for name, f in settings.features.items()
            ]
        )
        self._table = table
        table.declare("features.previous", len(self._changes), 3)
        table.declare("features.before_fall", len(rates), 3)
        table.declare(
            "features.series", SERIES_FIELDS if self._finds_counters else 0, dtype=np.int8
        )
        self._count_at = names.index(SERIES_COUNT) if settings.takes_means else None
        if settings.takes_means:
            table.declare("features.totals", 3)
        table.declare("features.least", len(self._logs))

    def derive(self, rows: Ints, times: Floats, measures: Floats, learns: bool) -> Floats:
        """Ratios, `diff` and `rate`. What is not finite, such as a ratio to 0, is missing."""
        if not (self._ratios or len(self._changes)):
            return measures
        shown = measures[:, : self._count].copy()
        with np.errstate(all="ignore"):
            for feature, divisor in self._ratios:
                shown[:, feature] /= measures[:, divisor]
        if self._count_at is not None:
            totals, at = self._state("features.totals", rows, learns)
            take_means(totals, at, times, shown, measures[:, self._count_at].copy())
        if len(self._changes):
            previous, at = self._state("features.previous", rows, learns)
            before_fall = self._state("features.before_fall", rows, learns)[0]
            if self._finds_counters:
                series = self._state("features.series", rows, learns)[0]
                take_series(previous, before_fall, series, at, times, shown, measures[:, -1].copy())
            else:
                changes = self._changes, self._first_rate
                take_changes(previous, before_fall, at, times, shown, *changes)
        shown[np.isinf(shown)] = np.nan
        return shown

    def are_counters(self, rows: Ints) -> Flags:
        """Whether each of these series has been found to be a counter."""
        return are_counters(self._table.read("features.series", rows))

    def to_modelled(self, rows: Ints, shown: Floats, learns: bool) -> Floats:
        """`log` and `asinh`."""
        if not self._logs and not self._asinhs:
            return shown
        modelled = shown.copy()
        if self._logs:
            positive = modelled[:, self._logs]
            _lift_to_positive(*self._state("features.least", rows, learns), positive)
            modelled[:, self._logs] = np.log(positive)
        modelled[:, self._asinhs] = np.arcsinh(shown[:, self._asinhs])
        return modelled

    def to_shown(self, modelled: Floats) -> Floats:
        """Also keeps a range to what the feature can be."""
        shown = modelled.copy()
        with np.errstate(over="ignore"):
            shown[:, self._logs] = np.exp(modelled[:, self._logs])
            shown[:, self._asinhs] = np.sinh(modelled[:, self._asinhs])
        return np.clip(shown, self._lowest, _LARGEST, out=shown)

    def one_to_shown(self, features: Ints, modelled: Floats) -> Floats:
        """For numbers that each belong to one of the features."""
        table = np.repeat(modelled.astype(np.float64)[:, None], self._count, axis=1)
        return self.to_shown(table)[np.arange(len(features)), features]

    def _state(self, name: str, rows: Ints, learns: bool) -> tuple[NDArray[Any], Ints]:
        """An array and the events' rows in it; or a copy, in which each event has its own row."""
        state = self._table[name]
        return (state, rows) if learns else (state[rows], np.arange(len(rows)))


def _is_count(name: str, feature: FeatureSettings, counts: set[str]) -> bool:
    """Or a ratio of counts: it cannot be negative."""
    return feature.transform != "diff" and {name, feature.divide_by or name} <= counts


@kernel
def _lift_to_positive(least: Floats, rows: Ints, values: Floats) -> None:
    """Zero has no log, yet a fall to zero matters: it counts as half the key's least value."""
    for i in range(len(rows)):
        for k in range(values.shape[1]):
            value, known = values[i, k], least[rows[i], k]
            if value > 0:
                least[rows[i], k] = min(value, known) if known else value
            elif value <= 0:
                values[i, k] = known / 2 if known / 2 else np.nan
