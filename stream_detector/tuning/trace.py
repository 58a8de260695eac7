"""What tuning keeps of each event: 31 bytes."""

from array import array
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints, pick, to_integers
from stream_detector.config import Settings, Threshold
from stream_detector.engine import ScoredEvents, Status
from stream_detector.engine.results import IncidentStep
from stream_detector.events.table import Records
from stream_detector.history.shards import Shards
from stream_detector.models.scores import Pattern
from stream_detector.pipeline import StepResult
from stream_detector.state.table import KeyTable
from stream_detector.tuning.labels import UNLABELLED
from stream_detector.tuning.levels import EventsByKey, Levels, alert_levels
from stream_detector.tuning.markers import Marker
from stream_detector.tuning.planting import UNUSUAL, FaultPlanter, Planted

_PAST_A_LIMIT = 1e6  # the level of an event that no ε silences
_SAMPLED = 200_000


class Sample(NamedTuple):
    """Some of the events whose flags depend on ε, in order."""

    positions: Ints  # in the trace
    levels: Floats  # the event is flagged when the cutoff is under this
    unusual: Flags


@dataclass(slots=True)
class Trace:
    """One entry for each event that a model took, from its key's first score on, in order."""

    keys: list[str]
    by_key: EventsByKey
    times: Floats
    scored: Flags  # the rest were warming up again
    levels: Levels
    marks: Codes
    sample: Sample
    planted: Planted

    def __len__(self) -> int:
        return len(self.times)


def scoring_threshold(settings: Settings) -> Threshold:
    """The ε for the pass that is recorded. The settings' own, or all that some ε could flag."""
    # `direction` and `min_change` lower a score but not a density, so only flags show them there.
    flags_all = settings.threshold.on == "density" and settings.excuses_deviations
    return Threshold(1e300, "density") if flags_all else settings.threshold.initial


class TraceRecorder:
    """The sink that makes a trace."""

    def __init__(self, shards: Shards, marker: Marker | None = None) -> None:
        self._settings = settings = shards.settings
        self._marker = marker
        self.rejected = 0
        self._flags_all = scoring_threshold(settings) != settings.threshold.initial
        self._table = KeyTable(2**31)  # only to number the keys that have been scored
        self._planter = FaultPlanter(shards, self._table)
        # These grow in place, where joining NumPy arrays would need twice the memory.
        self._columns: list[array[Any]] = [array(code) for code in "idddbbb"]

    def add(self, records: Records | None, result: StepResult) -> None:
        scored = result.scored
        self.rejected += len(result.rejections)
        levels, steps = scored.levels(self._settings.threshold.on).copy(), scored.steps
        if self._flags_all:
            levels[(scored.codes == Status.SCORED) & ~scored.flagged] = -np.inf
            steps = np.zeros_like(steps)
        levels[(steps & IncidentStep.COMES_BACK) != 0] = -np.inf
        why = scored.explanations
        levels[why.positions[(why["pattern"] == Pattern.LIMIT).any(axis=1)]] = _PAST_A_LIMIT
        marks = np.full(len(scored), UNLABELLED, np.int8)
        if self._marker:
            marks = self._marker.marks(records, result)
        keys, times, clocks = scored.keys, scored.times, scored.clocks
        unusual, taken = scored.score > UNUSUAL, self._worth_keeping(scored, levels)
        if len(positions := np.flatnonzero(taken)) < len(taken):
            keys = pick(keys, positions.tolist())
            times, clocks, levels = times[taken], clocks[taken], levels[taken]
            marks, steps, unusual = marks[taken], steps[taken], unusual[taken]
        rows = self._table.admit(keys)
        self._planter.add(scored, positions, rows)
        numbers = rows.astype(np.int32)
        parts: list[NDArray[Any]] = [numbers, times, clocks, levels, marks, steps, unusual]
        for column, part in zip(self._columns, parts, strict=True):
            column.frombytes(part.tobytes())

    def _worth_keeping(self, scored: ScoredEvents, levels: Floats) -> Flags:
        """No ε changes what a key does before its first score, and many keys never get so far."""
        taken: Flags = scored.codes <= Status.WARMING
        early = np.flatnonzero(taken & np.isnan(levels))
        if len(early):
            has_level = np.flatnonzero(taken & ~np.isnan(levels))[::-1].tolist()
            first = dict(zip(pick(scored.keys, has_level), has_level, strict=True))
            keys = pick(scored.keys, early.tolist())
            since = to_integers([first.get(key, len(taken)) for key in keys])
            taken[early] = (self._table.find(keys) >= 0) | (since < early)
        return taken

    def finish(self) -> Trace:
        rows, times, clocks, levels, marks, steps, unusual = (
            np.frombuffer(column, column.typecode) for column in self._columns
        )
        self._columns.clear()
        keys = list(self._table.index)
        by_key = EventsByKey.sort(rows, len(keys))
        del rows
        scored = ~np.isnan(levels)
        sample = _sample(levels, unusual)
        del unusual
        levels[~scored] = -np.inf
        followed = alert_levels(by_key, levels, clocks, steps, self._settings.alerts)
        return Trace(keys, by_key, times, scored, followed, marks, sample, self._planter.finish())


def _sample(levels: Floats, unusual: Codes) -> Sample:
    """At random, since every nth event may be of the same key, and the same for each run."""
    if len(levels) > _SAMPLED:
        at = np.unique(np.random.default_rng(0).integers(len(levels), size=_SAMPLED))
    else:
        at = np.arange(len(levels))
    at = at[~np.isnan(levels[at]) & (levels[at] != _PAST_A_LIMIT)]
    return Sample(at, levels[at], unusual[at] != 0)
