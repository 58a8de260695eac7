"""One shard's way from records to alerts. It does no I/O."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stream_detector.arrays import Ints, pick
from stream_detector.config import Settings, Threshold
from stream_detector.engine import Engine, Layout, ScoredEvents, Status
from stream_detector.engine.results import EngineResult
from stream_detector.errors import UserError
from stream_detector.events.diagnosis import SAMPLE, Diagnosis
from stream_detector.events.extract import Events, Extractor
from stream_detector.events.table import Records, Rejection
from stream_detector.models.scores import Learning
from stream_detector.pipeline.alerts import Alert, AlertBuilder, Originals
from stream_detector.pipeline.ids import Source
from stream_detector.pipeline.steps import End, Forget, Mode, Step, Tick
from stream_detector.state.table import KeyLimit

_NEEDS_TIMES = (
    "model.season needs the time of each event. Name its field in input.time "
    "(or --time); in Python, pass times."
)


@dataclass(slots=True)
class StepResult:
    """What came of one step."""

    scored: ScoredEvents  # an entry for each record; with a window, for each window that closed
    alerts: list[Alert] = field(default_factory=list)
    late: int = 0
    evicted: list[str] = field(default_factory=list)
    events: Events | None = None  # as they were extracted, if the step was records
    records: int = 0
    used: int = 0  # neither skipped nor rejected
    rejections: dict[int, Rejection] = field(default_factory=dict)  # by the record's position
    late_keys: Counter[str] = field(default_factory=Counter)  # with `skewed`, as in `EngineResult`
    skewed: dict[str, float] = field(default_factory=dict)


class Pipeline:
    """Extracts events from records, gives them to its engine, and puts what it finds into words."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        *,
        partition: int | None = None,
        shards: int = 1,
        explain_all: bool = False,
        diagnosis: Diagnosis | None = None,
        edit_events: Callable[[Records, Events], None] | None = None,
    ) -> None:
        """`diagnosis` is shown all events. `edit_events` may then leave out or rename some."""
        self.settings, self.diagnosis, self._edit_events = settings, diagnosis, edit_events
        self.engine = Engine(settings, shards, explain_all)
        self._extractor = Extractor(settings)
        self._builder = AlertBuilder(settings, source, partition)
        self._untimed = 0

    def apply(self, step: Step, mode: Mode = Mode.LIVE) -> StepResult:
        """The one way to change the engine's state."""
        engine = self.engine
        match step:
            case Records():
                return self._take(step, mode)
            case Tick(seconds):
                return self._worded(engine.tick(seconds, notify=mode is Mode.LIVE))
            case Forget(forgotten):
                return self._worded(engine.forget(forgotten, notify=mode is Mode.LIVE))
            case End.INPUT:
                return self._worded(engine.finish())
            case End.TRAINING:
                engine.end_training()
            case Threshold():
                engine.set_threshold(step)
            case Layout():
                engine.set_layout(step)
            case KeyLimit():
                engine.set_key_limit(step)
        width = len(self.settings.input.features)
        return StepResult(ScoredEvents.unscored([], np.empty(0), width, Status.SKIPPED))

    def ask(self, records: Records) -> ScoredEvents:
        """Score each record as if it were its key's next, and change nothing."""
        events = self._extractor.extract(records)
        if self._lacks_times(events):
            raise UserError(_NEEDS_TIMES)
        used = np.flatnonzero(events.used)
        keys, times, values = (
            pick(events.keys, used.tolist()),
            events.times[used],
            events.values[used],
        )
        return _among(
            self.engine.ask(keys, times, values, derive=True, explain=False), used, events
        )

    def reading(self, settings: Settings) -> Self:
        """A pipeline into the same engine, for records that have their fields as these say."""
        other = copy.copy(self)
        other._extractor = Extractor(settings)
        return other

    def _take(self, records: Records, mode: Mode) -> StepResult:
        events = self._extractor.extract(records)
        if self.diagnosis:
            self.diagnosis.observe(records, events)
        if self._edit_events:
            self._edit_events(records, events)
        if self._lacks_times(events) and not self.engine.stats().timed:
            # A few records of a topic may lack a timestamp. They pass, as warming.
            self._untimed += len(events.times)
            if records.timestamps is None or self._untimed >= SAMPLE:
                raise UserError(_NEEDS_TIMES)
        used = None if events.used.all() else np.flatnonzero(events.used)
        at = slice(None) if used is None else used
        keys = events.keys if used is None else pick(events.keys, used.tolist())
        found = self.engine.update(
            keys,
            events.times[at],
            events.values[at],
            records.partitions[at],
            records.places[at],
            learning=Learning.ALWAYS if mode is Mode.TRAIN else None,
            notify=mode is Mode.LIVE,
        )
        result = self._worded(found, Originals(records.table, events.ids, used))
        result.events, result.rejections = events, events.rejections
        result.records, result.used = len(events.used), len(keys)
        if used is not None and not self.settings.input.window:
            result.scored = _among(found.scored, used, events)
        return result

    def _lacks_times(self, events: Events) -> bool:
        seasonal, used = self.settings.model.season, events.used
        return bool(seasonal and used.any() and np.isnan(events.times[used]).all())

    def _worded(self, found: EngineResult, originals: Originals | None = None) -> StepResult:
        alerts = self._builder.build(found.notices, self.engine.threshold, originals)
        result = StepResult(found.scored, alerts, found.late, found.evicted)
        result.late_keys, result.skewed = found.late_keys, found.skewed
        return result


def _among(scored: ScoredEvents, used: Ints, events: Events) -> ScoredEvents:
    """With an entry for the records that were not used too."""
    whole = scored.among(used, events.keys, events.times, Status.SKIPPED)
    whole.codes[list(events.rejections)] = Status.REJECTED
    return whole
