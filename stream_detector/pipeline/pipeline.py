"""Records in; scores, alerts and rejects out. Every command goes through here, with no I/O."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import call

import numpy as np

from stream_detector.arrays import Ints
from stream_detector.config import Settings
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import EngineResult, ScoredEvents
from stream_detector.events.diagnosis import Diagnosis
from stream_detector.events.extract import Events, Extractor
from stream_detector.events.table import Records, Rejection, Table
from stream_detector.models.scores import Aside, Learning, Status
from stream_detector.pipeline.alerts import Alert, AlertWriter
from stream_detector.pipeline.ids import Source


class Mode(Enum):
    LIVE = auto()
    QUIET = auto()  # exactly as LIVE, but builds no alerts
    TRAIN = auto()  # history: no alerts, and it teaches even with model.learn = false


@dataclass(slots=True)
class StepResult:
    scored: ScoredEvents  # an entry for each record; with a window, for each window that closed
    alerts: list[Alert]
    records: int = 0
    used: int = 0  # neither skipped nor rejected
    faults: dict[int, Rejection] = field(default_factory=dict)  # by the record's position
    late: int = 0
    evicted: list[str] = field(default_factory=list)
    last_key: str | None = None  # of the last record used
    last_time: float = math.nan


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        source: Source,
        *,
        partition: int | None = None,
        shards: int = 1,
        bands: bool = False,
        diagnosis: Diagnosis | None = None,
        aside: Aside = call,
    ) -> None:
        self.settings = settings
        self.engine = Engine(settings, shards, bands, aside)
        self.diagnosis = diagnosis or Diagnosis(settings)
        self._extractor = Extractor(settings)
        self._writer = AlertWriter(settings, source, partition)

    def process(self, records: Records, mode: Mode = Mode.LIVE) -> StepResult:
        events = self._extractor.extract(records)
        self.diagnosis.observe(records, events)
        return self.take(records, events, mode)

    def take(self, records: Records, events: Events, mode: Mode) -> StepResult:
        """As `process`, for records whose events have been extracted already."""
        size = len(events.used)
        used = None if events.used.all() else np.flatnonzero(events.used)
        keys, arrays = (
            events.keys,
            [events.times, events.values, records.partitions, records.offsets],
        )
        if used is not None:
            keys = list(map(keys.__getitem__, used.tolist()))
            arrays = [array[used] for array in arrays]
        learning = Learning.ALWAYS if mode is Mode.TRAIN else None
        outcome = self.engine.update(keys, *arrays, learning=learning, notify=mode is Mode.LIVE)  # type: ignore[arg-type]
        result = self._result(outcome, records.table, used)
        result.records, result.used, result.faults = size, len(keys), events.rejections
        if keys:
            result.last_key, result.last_time = keys[-1], float(arrays[0][-1])
        if used is not None and not self.settings.input.window:
            engine = self.engine
            result.scored = ScoredEvents.unscored(
                events.keys, events.times, engine.width, engine.bands
            )
            result.scored.fill(used, outcome.scored)
            result.scored.codes[list(events.rejections)] = Status.REJECTED
        return result

    def tick(self, seconds: float, mode: Mode = Mode.LIVE) -> StepResult:
        """Let `seconds` pass with no record."""
        return self._result(self.engine.tick(seconds, notify=mode is Mode.LIVE))

    def end_training(self) -> None:
        """Nobody was told of incidents in history, so a fault that goes on opens a new one."""
        self.engine.incidents.clear()

    def finish(self) -> StepResult:
        """End a finite input."""
        return self._result(self.engine.finish())

    def _result(
        self, outcome: EngineResult, table: Table | None = None, used: Ints | None = None
    ) -> StepResult:
        def event_at(step: int) -> bytes:
            assert table is not None
            return table.event(step if used is None else int(used[step]))

        alerts = self._writer.write(outcome.notices, self.engine.threshold, event_at)
        return StepResult(outcome.scored, alerts, late=outcome.late, evicted=outcome.evicted)
