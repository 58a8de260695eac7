"""What tuning keeps of each event: 29 bytes."""

from array import array
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats
from stream_detector.config import Settings, Threshold
from stream_detector.engine.relevance import Relevance
from stream_detector.engine.time.clocks import KeyClocks
from stream_detector.events.table import Records
from stream_detector.models.scores import Status
from stream_detector.pipeline import StepResult
from stream_detector.state.table import KeyTable
from stream_detector.tuning.levels import EventsByKey, Levels, alert_levels

UNLABELLED, NORMAL, FAULT = -1, 0, 1


class Marker(Protocol):
    """Finds the labels that belong to single events, as they go by."""

    def marks(self, records: Records | None, result: StepResult) -> Codes:
        """For each entry of `result.scored`: UNLABELLED, NORMAL or FAULT."""


@dataclass(slots=True)
class Trace:
    """One entry for each event that a model took, in the order taken."""

    keys: list[str]
    by_key: EventsByKey
    times: Floats
    scored: Flags  # the rest were warming up
    levels: Levels
    marks: Codes

    def __len__(self) -> int:
        return len(self.times)


def scoring_threshold(settings: Settings) -> Threshold:
    """The ε for the pass that is recorded. It flags nothing, or all that some ε could flag."""
    return Threshold(1e300 if _excuses_densities(settings) else -1e300, settings.threshold.on)


def _excuses_densities(settings: Settings) -> bool:
    """`direction` and `min_change` lower a score, but leave a density as it is."""
    return settings.threshold.on == "density" and Relevance(settings).applies


class TraceRecorder:
    """The sink that makes a trace."""

    def __init__(self, settings: Settings, marker: Marker | None = None) -> None:
        self._settings, self._marker = settings, marker
        self.rejected = 0
        self._excuses = _excuses_densities(settings)
        self._table = KeyTable(2**31)
        self._clocks = KeyClocks(self._table)
        # These grow in place, where joining NumPy arrays would need twice the memory.
        self._columns: list[array[Any]] = [array(code) for code in "idddb"]

    def add(self, records: Records | None, result: StepResult) -> None:
        scored = result.scored
        self.rejected += len(result.faults)
        levels = scored.levels(self._settings.threshold.on)
        if self._excuses:
            levels[(scored.codes == Status.SCORED) & ~scored.flagged] = -np.inf
        marks = np.full(len(scored), UNLABELLED, np.int8)
        if self._marker:
            marks = self._marker.marks(records, result)
        keys, times = scored.keys, scored.times
        if not (taken := scored.codes <= Status.WARMING).all():
            keys = list(map(keys.__getitem__, np.flatnonzero(taken).tolist()))
            times, levels, marks = times[taken], levels[taken], marks[taken]
        models = self._table.admit(keys)
        clocks = times if self._settings.input.window else self._clocks.advance(models, times)[0]
        parts: list[NDArray[Any]] = [models.astype(np.int32), times, clocks, levels, marks]
        for column, part in zip(self._columns, parts, strict=True):
            column.frombytes(part.tobytes())

    def finish(self) -> Trace:
        models, times, clocks, levels, marks = (
            np.frombuffer(column, column.typecode) for column in self._columns
        )
        self._columns.clear()
        keys = list(self._table.index)
        by_key = EventsByKey.by(models, len(keys))
        del models
        scored = ~np.isnan(levels)
        levels[~scored] = -np.inf
        followed = alert_levels(by_key, levels, clocks, self._settings.alerts)
        return Trace(keys, by_key, times, scored, followed, marks)
