"""The stages that an event goes through, in order. All their state is in one key table."""

import math
from collections.abc import KeysView, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from threading import Event

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings, Threshold
from stream_detector.engine.features import Features
from stream_detector.engine.incidents.incidents import Incidents
from stream_detector.engine.incidents.state import from_format_1
from stream_detector.engine.limits import Limits
from stream_detector.engine.relevance import Relevance
from stream_detector.engine.results import (
    EngineResult,
    EngineStats,
    KeyedEvents,
    KeyState,
    Notice,
    ScoredEvents,
    SmallChanges,
    Verdicts,
)
from stream_detector.engine.time.clocks import KeyClocks, ShardClock
from stream_detector.engine.time.silence import Silence
from stream_detector.engine.time.windows import NO_EVENT, Windows
from stream_detector.models.catalogue import build_model
from stream_detector.models.scores import Batch, Explain, Learning, Scores, Status
from stream_detector.state.table import KeyTable, State

_NONE_EXCUSED = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0)
_DAY = 86_400.0
_OF_SILENCE = ("silence", "silence.shard", "shard_clock")  # which may be turned off at any start


def key_limit(settings: Settings, shards: int) -> int:
    """Each shard's part of model.max_keys."""
    return max(1, settings.model.max_keys // shards)


@dataclass(slots=True)
class _Call:
    """How one call is to be handled, and what it has found so far."""

    learning: Learning
    notify: bool
    parts: list[ScoredEvents] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    late: int = 0
    evicted: list[str] = field(default_factory=list)


class Engine:
    """Scores each event, then learns it. Results never depend on how events are batched.

    It is for one thread at a time. Change it only through `Pipeline.apply`, which a recovery
    can repeat. `ask`, `stats`, `key_states` and `export` change nothing.
    """

    def __init__(self, settings: Settings, shards: int = 1, explain_all: bool = False) -> None:
        """With `explain_all`, every scored event gets its expected range."""
        self._table = table = KeyTable(key_limit(settings, shards))
        self._settings, self._threshold = settings, settings.threshold.initial
        self._width, self._explain_all = len(settings.input.features), explain_all
        self._learning = Learning.ALWAYS if settings.model.learn else Learning.WARMUP
        self._features = Features(settings, table)
        self._model = build_model(settings.model, self._width, table)
        self._incidents = Incidents(settings, self._features, table)
        self._key_clocks = KeyClocks(table)
        self._relevance, self._limits = Relevance(settings), Limits(settings)
        self._measures = len(settings.measures)
        # Set when a model starts on a batch. It needs no GIL, so another thread may get on.
        self.model_running = Event()
        window, silence = settings.input.window, settings.alerts.silence
        leap = max(_DAY, 100 * (window or 0), 10 * (silence or 0))
        self._clock = ShardClock(table, leap) if window or silence else None
        self._windows = Windows(settings, table, leap) if window else None
        self._silence = Silence(silence, table, leap) if silence else None
        table.declare("warm", dtype=np.bool_)

    @property
    def threshold(self) -> Threshold:
        return self._threshold

    @property
    def key_limit(self) -> int:
        return self._table.limit

    @property
    def keys(self) -> KeysView[str]:
        return self._table.index.keys()

    @property
    def needs_ticks(self) -> bool:
        """Whether anything happens when time passes with no event."""
        return self._clock is not None

    def stats(self) -> EngineStats:
        table = self._table
        return EngineStats(
            keys=len(table),
            warm=int(np.count_nonzero(table["warm"])),
            timed=self._key_clocks.count_started(),
            open_incidents=self._incidents.count_open(),
            bytes_per_key=table.bytes_per_key,
        )

    def key_states(self, keys: Sequence[str]) -> list[KeyState]:
        """An unknown key stands as a new one does."""
        rows = self._table.find(keys)
        incidents, events, seconds = self._incidents.describe(rows)
        silent = self._silence.since(rows) if self._silence else np.full(len(rows), np.nan)
        return list(map(KeyState, incidents, events.tolist(), seconds.tolist(), silent.tolist()))

    def sustained(self, most: int, since: float) -> list[str]:
        """Keys whose spell is sustained, the longest first, unless last heard before `since`."""
        rows = self._incidents.sustained()
        return self._table.keys_at(rows[~(self._incidents.last_heard(rows) < since)][:most])

    def silent(self, most: int, since: float) -> tuple[int, list[str]]:
        """How many keys are silent and were heard after `since`, and those heard most recently."""
        if not self._silence:
            return 0, []
        rows, heard = self._silence.reported()
        rows = rows[heard >= since][np.argsort(-heard[heard >= since], kind="stable")]
        return len(rows), self._table.keys_at(rows[:most])

    def ask(
        self,
        keys: Sequence[str],
        times: Floats,
        values: Floats,
        *,
        derive: bool = False,
        explain: bool = True,
    ) -> ScoredEvents:
        """Score each event as if it were its key's next. An unknown key is warming.

        `values` are in users' units. With `derive` they are measures, as `update` takes them.
        """
        rows = self._table.find(keys)
        known = np.flatnonzero(rows >= 0)
        rows, own_times, values = rows[known], times[known], values[known]
        if derive:
            values = self._features.derive(rows, own_times, values, learns=False)
        wanted = self._explaining(flagged=False, everything=explain)
        batch = Batch(rows, own_times, self._key_clocks.read(rows), values, Learning.NEVER, wanted)
        return self._judge(keys, batch).scored.among(known, keys, times, Status.WARMING)

    def export(self) -> State:
        """A copy of all state, for `restore`."""
        return self._table.export()

    def restore(self, state: State) -> None:
        state = from_format_1(state) if "incidents" in state else state
        self._table.restore(state, droppable=_OF_SILENCE)

    def set_threshold(self, threshold: Threshold) -> None:
        self._threshold = threshold

    def set_key_limit(self, keys: int) -> None:
        """Keys over a lower limit are dropped when the next new one comes."""
        self._table.limit = keys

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
        call, start = _Call(self._learning if learning is None else learning, notify), 0
        while start < len(keys):
            # Few keys are looked up ahead of an eviction, so that a small table stays linear.
            ahead = keys[start : start + max(64, self.key_limit)] if call.evicted else keys
            rows = self._table.admit(ahead)
            part, full = slice(start, start + len(rows)), len(rows) < len(ahead)
            if len(rows):
                columns = times[part], values[part], partitions[part], offsets[part]
                positions = np.arange(start, part.stop)
                events = KeyedEvents(keys[part] if full else ahead, rows, *columns, positions)
                self._take(events, self._clock.advance(events.times) if self._clock else None, call)
            start = part.stop
            if full:
                self._evict(start, call)
        return self._result(call)

    def tick(self, seconds: float, *, notify: bool = True) -> EngineResult:
        """Let time pass with no event, so that windows close and silence is noticed."""
        return self._move_clock(self._clock.tick(seconds) if self._clock else None, notify)

    def end_training(self) -> None:
        """Nobody was told of incidents in history, so a fault that goes on opens a new one."""
        self._incidents.clear()

    def finish(self) -> EngineResult:
        """End the input: close the windows that are complete, without waiting out their grace."""
        now = self._clock.trust_last_event() if self._clock else None
        return self._move_clock(now, notify=True, grace=self._settings.input.grace_seconds)

    def _move_clock(self, now: float | None, notify: bool, grace: float = 0.0) -> EngineResult:
        call = _Call(self._learning, notify)
        if now is not None:
            none, times = np.array([NO_EVENT]), np.array([now])
            nothing = KeyedEvents([], none, times, np.empty((1, self._measures)), none, none, none)
            self._take(nothing, times, call, grace)
        return self._result(call)

    def _take(
        self, events: KeyedEvents, clocks: Floats | None, call: _Call, grace: float = 0
    ) -> None:
        """`clocks` are the shard's, after each event."""
        keys, rows, times, measures, _, _, positions = events
        if self._windows and clocks is not None:
            for ended, starts, totals, at in self._windows.add(
                rows, times, clocks + grace, measures
            ):
                nowhere, names = np.full(len(ended), NO_EVENT), self._table.keys_at(ended)
                closed = KeyedEvents(names, ended, starts, totals, nowhere, nowhere, positions[at])
                warm = self._score(closed, starts, call)
                if self._silence:
                    self._silence.mark_warm(ended[warm], clocks[at][warm])
            call.late += self._windows.take_late()
        elif keys:
            key_clocks, late = self._key_clocks.advance(rows, times)
            call.late += late
            warm = self._score(events, key_clocks, call)
            if self._silence and clocks is not None:
                self._silence.mark_warm(rows[warm], clocks[warm])
        if self._silence and clocks is not None:
            call.notices += self._silence.hear(events, clocks)

    def _score(self, events: KeyedEvents, clocks: Floats, call: _Call) -> Flags:
        """Take events through the model, given their keys' clocks. Returns which were scored."""
        rows, times = events.rows, events.times
        shown = self._features.derive(rows, times, events.measures, learns=True)
        explain = self._explaining(flagged=True, everything=self._explain_all)
        verdicts = self._judge(
            events.keys, Batch(rows, times, clocks, shown, call.learning, explain)
        )
        call.notices += self._incidents.follow(events, verdicts, call.notify)
        call.parts.append(scored := verdicts.scored)
        warm: Flags = scored.codes == Status.SCORED
        self._table["warm"][rows[warm]] = True
        return warm

    def _explaining(self, flagged: bool, everything: bool) -> Explain:
        """Explaining takes time, so it is done only for the events that need it."""
        if not (flagged or everything or self._relevance.applies):
            return Explain()
        log10_epsilon, on, _ = self._threshold
        if on == "density":
            explain = Explain(log_density_below=log10_epsilon * math.log(10))
        else:
            explain = Explain(-log10_epsilon, tail=max(Explain().tail, 10**log10_epsilon))
        if everything:
            return explain._replace(score_above=-math.inf)
        if self._relevance.applies:
            return explain._replace(score_above=min(explain.score_above, Relevance.SCORE_FLOOR))
        return explain

    def _judge(self, keys: Sequence[str], batch: Batch) -> Verdicts:
        """Score a batch whose values are in users' units, explain in those, and compare with ε."""
        rows, shown, learns = batch.rows, batch.values, batch.learning != Learning.NEVER
        modelled = self._features.to_modelled(rows, shown, learns)
        self.model_running.set()
        scores = self._model.update(batch if modelled is shown else batch._replace(values=modelled))
        log10_epsilon, on, _ = self._threshold
        if on == "density":
            flagged = scores.log_density < log10_epsilon * math.log(10)
        else:
            flagged = scores.score > -log10_epsilon
        cutoff = -math.log10(batch.explain.tail) if on == "density" else -log10_epsilon
        why = scores.explanations
        why.convert(self._features.to_shown)
        why.rows["value"] = shown[why.positions]
        excused = _NONE_EXCUSED
        if len(why.positions) and self._relevance.applies:
            excused = self._excuse(rows, scores, flagged, cutoff)
        scored = ScoredEvents(
            keys=keys,
            times=batch.times,
            clocks=batch.clocks,
            codes=scores.status,
            score=scores.score,
            log_density=scores.log_density,
            flagged=flagged,
            steps=np.zeros(len(rows), np.int8),
            rebaselined=scores.rebaselined,
            values=shown,
            explanations=why,
        )
        if self._limits.applies:
            self._limits.enforce(scored)
        broken = np.zeros_like(flagged) if scores.still_broken is None else scores.still_broken
        return Verdicts(scored, modelled, scores.seasonal, broken, excused, cutoff)

    def _excuse(self, rows: Ints, scores: Scores, flagged: Flags, cutoff: float) -> SmallChanges:
        """Take the flags off what `direction` and `min_change` excuse."""
        why, before, was_flagged = scores.explanations, scores.score.copy(), flagged.copy()
        revised, enough = self._relevance.revise(scores, flagged | (before > Relevance.SCORE_FLOOR))
        flagged[revised] &= scores.score[revised] > cutoff
        lost_flag = (was_flagged & ~flagged)[why.positions, None]
        small, features = np.nonzero(~np.isnan(enough) & lost_flag)
        at = why.positions[small]
        far = self._features.to_modelled(rows[at], enough[small], learns=False)
        near = self._features.to_modelled(rows[at], why["expected"][small], learns=False)
        return at, features.copy(), before[at], np.abs(far - near)[np.arange(len(at)), features]

    def _evict(self, position: int, call: _Call) -> None:
        rows = self._table.idlest()
        call.evicted += self._table.keys_at(rows)
        call.notices += self._incidents.forget(rows, position)
        for stage in (self._windows, self._silence):
            if stage:
                stage.forget(rows)
        self._table.drop(rows)

    def _result(self, call: _Call) -> EngineResult:
        parts = call.parts or [ScoredEvents.unscored([], np.empty(0), self._width, Status.SKIPPED)]
        notices = sorted(call.notices, key=attrgetter("position")) if call.notify else []
        return EngineResult(ScoredEvents.join(parts), notices, call.late, call.evicted)
