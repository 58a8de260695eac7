"""The stages that an event goes through, in order. All their state is in one key table."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter, call

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.engine import incidents
from stream_detector.engine.features import Derived, Features
from stream_detector.engine.notices import notices_of
from stream_detector.engine.relevance import Relevance
from stream_detector.engine.results import EngineResult, Kind, Notice, ScoredEvents
from stream_detector.engine.time.clocks import KeyClocks, ShardClock
from stream_detector.engine.time.silence import Silence
from stream_detector.engine.time.windows import NO_EVENT, Windows
from stream_detector.models.catalogue import Scorer
from stream_detector.models.scores import Aside, Batch, Explain, Learning, Scores, Status
from stream_detector.state.table import KeyTable

EVENTS_WORTH_A_THREAD = 2000
_DAY = 86_400.0


@dataclass(slots=True)
class _Pass:
    """How one call is to be handled, and what it has found so far."""

    learning: Learning
    notify: bool
    parts: list[ScoredEvents] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    late: int = 0
    evicted: list[str] = field(default_factory=list)


class Engine:
    """Scores each event, then learns it. Results never depend on how events are batched."""

    def __init__(
        self, settings: Settings, shards: int = 1, bands: bool = False, aside: Aside = call
    ) -> None:
        """`shards` share model.max_keys. With `bands`, every event gets its expected range."""
        self.table = table = KeyTable(max(1, settings.model.max_keys // shards))
        self.threshold = settings.threshold.initial
        self.width = len(settings.input.features)
        self.bands, self._aside = bands, aside
        self.learning = Learning.ALWAYS if settings.model.learn else Learning.WARMUP
        self.features = Features(settings, table)
        self.scorer = Scorer(settings.model, self.width, table)
        self.incidents = incidents.Incidents(settings.alerts, table)
        self._key_clocks = KeyClocks(table)
        self._relevance = Relevance(settings)
        self._measures = len(settings.measures)
        self._all_events = settings.alerts.mode == "events"
        window, silence = settings.input.window, settings.alerts.silence
        leap = max(_DAY, 100 * (window or 0), 10 * (silence or 0))
        self.clock = ShardClock(table, leap) if window or silence else None
        self._windows = Windows(settings, table, leap) if window else None
        self._silence = Silence(silence, table, leap) if silence else None
        table.declare("warm", dtype=np.bool_)

    def update(
        self,
        keys: Sequence[str],
        times: Floats,
        values: Floats,
        partitions: Ints,
        offsets: Ints,
        *,
        learning: Learning | None = None,
        notify: bool = True,
    ) -> EngineResult:
        """Take events. `values` has a column for each of the settings' measures."""
        this = _Pass(self.learning if learning is None else learning, notify)
        start = 0
        while start < len(keys):
            # Few keys are looked up ahead of an eviction, so that a small table stays linear.
            reach = len(keys) if not this.evicted else start + max(64, self.table.limit)
            rows = self.table.admit(keys[start:reach] if this.evicted else keys)
            part = slice(start, start + len(rows))
            steps = np.arange(part.start, part.stop)
            batch = Batch(rows, times[part], values[part], partitions[part], offsets[part], steps)
            if len(rows):
                clocks = self.clock.advance(batch.times) if self.clock else None
                self._take(batch, keys if len(rows) == len(keys) else keys[part], clocks, this)
            start = part.stop
            if start < min(reach, len(keys)):
                self._evict(this)
        return self._outcome(this)

    def tick(self, seconds: float, *, notify: bool = True) -> EngineResult:
        """Let time pass with no event, so that windows close and silence is noticed."""
        return self._move_clock(self.clock.tick(seconds) if self.clock else None, notify)

    def finish(self) -> EngineResult:
        """End the input: close the windows that are complete, without waiting out their grace."""
        if not self.clock:
            return self._move_clock(None, True)
        now = self.clock.trust_last_event()
        return self._move_clock(now, True, grace=self._windows.grace if self._windows else 0.0)

    def peek(self, keys: Sequence[str], times: Floats, values: Floats) -> ScoredEvents:
        """Score without changing anything. With a window, `values` are aggregates."""
        result = ScoredEvents.unscored(keys, times, self.width, self.bands)
        result.codes[:] = Status.WARMING
        rows = self.table.find(keys)
        known = np.flatnonzero(rows >= 0)
        rows, times = rows[known], times[known]
        with self.features.unchanged(rows):
            derived = self.features.derive(rows, times, values[known])
        clocks = self._key_clocks.read(rows)
        scores, flagged = self._judge(rows, times, clocks, derived, Learning.NEVER, notify=False)
        result.fill(known, self._scored(keys, times, derived, scores, flagged, flagged & False))
        return result

    def expect(self, keys: Sequence[str], times: Floats, shown: Floats) -> Floats:
        """The bands of events that are in users' units, as `Scored.values` is. Changes nothing."""
        banded = copy.copy(self)
        banded.bands = True
        bands = np.full((len(keys), 3, self.width), np.nan)
        rows = self.table.find(keys)
        known = np.flatnonzero(rows >= 0)
        rows, times = rows[known], times[known]
        with self.features.unchanged(rows):
            derived = self.features.from_shown(rows, shown[known])
        clocks = self._key_clocks.read(rows)
        scores, _ = banded._judge(rows, times, clocks, derived, Learning.NEVER, notify=False)
        why = scores.explanations
        bands[known[why.positions]] = np.stack([why.expected, why.low, why.high], axis=1)
        return bands

    def _move_clock(self, now: float | None, notify: bool, grace: float = 0.0) -> EngineResult:
        this = _Pass(self.learning, notify)
        if now is not None:
            nothing = np.array([NO_EVENT])
            times, values = np.array([now]), np.empty((1, self._measures))
            self._take(Batch(nothing, times, values, *[nothing] * 3), [], times, this, grace)
        return self._outcome(this)

    def _take(
        self,
        batch: Batch,
        keys: Sequence[str],
        clocks: Floats | None,
        this: _Pass,
        grace: float = 0,
    ) -> None:
        if self._windows and clocks is not None:
            for closed in self._windows.add(batch.rows, batch.times, clocks + grace, batch.values):
                rows, starts, steps = closed.rows, closed.starts, batch.steps[closed.steps]
                nowhere = np.full(len(rows), NO_EVENT)
                windows = Batch(rows, starts, closed.values, nowhere, nowhere, steps)
                warm = self._score(windows, self.table.keys_at(rows), starts, this)
                if self._silence:
                    self._silence.mark_warm(rows[warm], clocks[closed.steps][warm])
            this.late += self._windows.take_late()
        elif keys:
            key_clocks, late = self._key_clocks.advance(batch.rows, batch.times)
            this.late += late
            warm = self._score(batch, keys, key_clocks, this)
            if self._silence and clocks is not None:
                self._silence.mark_warm(batch.rows[warm], clocks[warm])
        if self._silence and clocks is not None:
            heard = self._silence.hear(
                batch.rows, batch.times, clocks, batch.partitions, batch.offsets
            )
            for row, step, since, origin in heard:
                key, time, at = self.table.key_at(row), float(clocks[step]), int(batch.steps[step])
                this.notices.append(Notice(Kind.SILENCE, key, time, at, origin, silent_since=since))

    def _score(self, batch: Batch, keys: Sequence[str], clocks: Floats, this: _Pass) -> Flags:
        """Returns which events were scored."""
        rows, times = batch.rows, batch.times
        derived = self.features.derive(rows, times, batch.values)
        scores, flagged = self._judge(rows, times, clocks, derived, this.learning, this.notify)
        steps = self.incidents.follow(
            rows, times, clocks, batch.partitions, batch.offsets, scores, flagged
        )
        opens = (steps.did & incidents.OPENS) != 0
        this.parts.append(self._scored(keys, times, derived, scores, flagged, opens))
        if this.notify and steps.did.any():
            this.notices += notices_of(batch, keys, derived.shown, scores, steps, self._all_events)
        warm: Flags = scores.status == Status.SCORED
        self.table["warm"][rows[warm]] = True
        return warm

    def _judge(
        self,
        rows: Ints,
        times: Floats,
        clocks: Floats,
        derived: Derived,
        learning: Learning,
        notify: bool,
    ) -> tuple[Scores, Flags]:
        """Score, explain in users' units where that is needed, and compare with ε."""
        log10_epsilon, on, _ = self.threshold
        by_density = on == "density"
        least_score = math.inf if by_density else -log10_epsilon
        most_density = log10_epsilon * math.log(10) if by_density else -math.inf
        tail = Explain().tail if by_density else max(Explain().tail, 10**log10_epsilon)
        explain = Explain(least_score, most_density, tail) if notify else Explain()
        if self._relevance.applies:
            explain = Explain(min(least_score, Relevance.SCORE_FLOOR), most_density, tail)
        if self.bands:
            explain = explain._replace(score_above=-math.inf, tail=tail)
        job = partial(self.scorer.update, rows, clocks, derived.modelled, learning, explain, times)
        scores = self._aside(job) if len(rows) >= EVENTS_WORTH_A_THREAD else job()
        why = scores.explanations
        flagged = scores.log_density < most_density if by_density else scores.score > least_score
        if len(why.positions):
            why.expected, why.low, why.high, why.average = map(
                self.features.to_shown, (why.expected, why.low, why.high, why.average)
            )
            if self._relevance.applies:
                weighty = (scores.score > Relevance.SCORE_FLOOR) | flagged
                judged = np.where(np.isnan(why.average), derived.shown[why.positions], why.average)
                revised = self._relevance.revise(scores, judged, weighty)
                bar = -math.log10(tail) if by_density else least_score
                flagged[revised] &= scores.score[revised] > bar
        return scores, flagged

    def _scored(
        self,
        keys: Sequence[str],
        times: Floats,
        derived: Derived,
        scores: Scores,
        flagged: Flags,
        opens: Flags,
    ) -> ScoredEvents:
        bands = np.full((len(times), 3 * self.bands, self.width), np.nan)
        if self.bands:
            why = scores.explanations
            bands[why.positions] = np.stack([why.expected, why.low, why.high], axis=1)
        return ScoredEvents(
            *(keys, times, scores.status, scores.score, scores.log_density),
            *(flagged, opens, scores.rebaselined, derived.shown, bands),
        )

    def _evict(self, this: _Pass) -> None:
        rows, keys = self.table.evict()
        this.evicted += keys
        for stage in (self._windows, self._silence):
            if stage:
                stage.forget(rows)

    def _outcome(self, this: _Pass) -> EngineResult:
        parts = this.parts or [ScoredEvents.unscored([], np.empty(0), self.width, self.bands)]
        notices = sorted(this.notices, key=attrgetter("step")) if this.notify else []
        return EngineResult(ScoredEvents.join(parts), notices, this.late, this.evicted)
