"""The stages that an event goes through, in order. All their state is in one key table."""

import math
from collections.abc import Iterable, KeysView, Sequence
from dataclasses import dataclass, field
from threading import Event

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings, Threshold
from stream_detector.config.values import format_size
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
    Layout,
    Notice,
    ScoredEvents,
    SmallChanges,
    Verdicts,
)
from stream_detector.engine.time import format_1
from stream_detector.engine.time.clocks import KeyClocks
from stream_detector.engine.time.notices import WarmKeys, report_findings
from stream_detector.engine.time.timeline import WITHOUT_WINDOWS, Findings, Timeline
from stream_detector.errors import UserError
from stream_detector.models.catalogue import build_model
from stream_detector.models.scores import Batch, Explain, Learning, Scores, Status
from stream_detector.state.table import Bound, KeyLimit, KeyTable, State

_NONE_EXCUSED = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0)


def key_limit(settings: Settings, shards: int) -> KeyLimit:
    """Each shard's part of model.max_keys and model.max_memory."""
    return KeyLimit(max(1, settings.model.max_keys // shards), settings.model.max_memory // shards)


def _require_room(settings: Settings, shards: int, key_memory: int) -> None:
    if key_memory * shards > settings.model.max_memory:
        each = f" in each of {shards} shards" if shards > 1 else ""
        raise UserError(
            f"model.max_memory is {format_size(settings.model.max_memory)}, which has no room for "
            f"one key{each}: with these features and this model, a key takes "
            f"{format_size(key_memory)}. Raise it to that size times the keys that you expect."
        )


@dataclass(slots=True)
class _Call:
    """How one call is to be handled, and what it has found so far."""

    learning: Learning
    notify: bool
    found: EngineResult
    parts: list[ScoredEvents] = field(default_factory=list)


class Engine:
    """Scores each event, then learns it. Results never depend on how events are batched.

    It is for one thread at a time. Change it only through `Pipeline.apply`, which a recovery
    can repeat. `ask`, `rehearse`, `stats`, `key_states` and `export` change nothing.
    """

    def __init__(self, settings: Settings, shards: int = 1, explain_all: bool = False) -> None:
        """With `explain_all`, every scored event gets its expected range."""
        self._table = table = KeyTable(*key_limit(settings, shards))
        self._settings, self._threshold = settings, settings.threshold.initial
        self._width, self._explain_all = len(settings.input.features), explain_all
        self._learning = Learning.ALWAYS if settings.model.learn else Learning.WARMUP
        self._features = Features(settings, table)
        self._model = build_model(settings.model, self._width, table)
        self._incidents = Incidents(settings, self._features, table)
        self._key_clocks = KeyClocks(table)
        self._relevance, self._limits = Relevance(settings), Limits(settings)
        # Set when a model starts on a batch. It needs no GIL, so another thread may get on.
        self.model_running = Event()
        self._timeline = Timeline(settings, table) if settings.minds_absence else None
        self._nothing_scored = ScoredEvents.unscored([], np.empty(0), self._width, Status.SKIPPED)
        self._layout = table.declare_shared("layout", np.zeros(2))
        table.declare("warm", dtype=np.bool_)
        _require_room(settings, shards, table.least_key_memory)
        self.evicted_at: Bound | None = None  # the limit at which keys were last dropped

    @property
    def threshold(self) -> Threshold:
        return self._threshold

    @property
    def key_limit(self) -> KeyLimit:
        return self._table.limit

    @property
    def memory(self) -> int:
        """The bytes that count against model.max_memory."""
        return self._table.memory

    @property
    def keys(self) -> KeysView[str]:
        return self._table.index.keys()

    @property
    def layout(self) -> Layout:
        partitions, moving_since = self._layout.tolist()
        return Layout(int(partitions), moving_since)

    @property
    def needs_ticks(self) -> bool:
        """Whether anything happens when time passes with no event."""
        return self._timeline is not None

    def stats(self) -> EngineStats:
        table = self._table
        return EngineStats(
            keys=len(table),
            warm=int(np.count_nonzero(table["warm"])),
            timed=self._key_clocks.count_started(),
            open_incidents=self._incidents.count_open(),
            bytes_per_key=table.bytes_per_key,
            stalled=bool(self._timeline and self._timeline.is_stalled and table["warm"].any()),
            evicted_at=self.evicted_at,
        )

    def key_states(self, keys: Sequence[str]) -> list[KeyState]:
        """An unknown key stands as a new one does."""
        rows = self._table.find(keys)
        incidents, events, seconds = self._incidents.describe(rows)
        silent, dropped = np.full(len(rows), np.nan), np.zeros(len(rows), np.int64)
        if timeline := self._timeline:
            silent, dropped = timeline.silent_since(rows), timeline.dropped(rows)
            # The windows that a stopped key no longer gets would all have been part of its spell.
            stopped = timeline.stopped_for(rows) * [each is not None for each in incidents]
            events = np.maximum(events, np.ceil(stopped / (self._settings.input.window or 1)))
            seconds = np.maximum(seconds, stopped)
        columns = events, seconds, silent, dropped
        return list(map(KeyState, incidents, *(column.tolist() for column in columns)))

    def sustained(self, most: int, since: float) -> list[str]:
        """Keys whose spell is sustained, the longest first, unless last heard before `since`."""
        rows, seconds, heard = self._incidents.spells()
        if self._timeline:
            seconds = np.maximum(seconds, self._timeline.stopped_for(rows))
        shown = np.flatnonzero((seconds > 0) & ~(heard < since))
        return self._table.keys_at(rows[shown[np.argsort(-seconds[shown], kind="stable")]][:most])

    def silent(self, most: int, since: float) -> tuple[int, list[str]]:
        """How many keys are silent and were heard after `since`, and those heard most recently."""
        if not self._timeline:
            return 0, []
        rows = self._timeline.silent()
        heard = self._timeline.silent_since(rows)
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
        scored = self._judge(keys, batch).scored
        self._limits.enforce(scored)
        return scored.among(known, keys, times, Status.WARMING)

    def rehearse(
        self, keys: Sequence[str], times: Floats, values: Floats, repeats: int = 1
    ) -> list[ScoredEvents]:
        """What the models alone, without `min` and `max`, would make of a run of like events.

        Each is learned before the next, and then all is undone. The keys are known and distinct.
        """
        rows, explain = self._table.find(keys), Explain(score_above=-math.inf)
        batch = Batch(rows, times, self._key_clocks.read(rows), values, self._learning, explain)
        with self._table.undoing(rows):
            return [self._judge(keys, batch).scored for _ in range(repeats)]

    def teach(self, key: str, times: Floats, values: Floats) -> bool:
        """Have the model alone learn a key's events, in users' units. Says if the last was scored.

        For an engine that is only for rehearsals. A key that there is no room for learns nothing.
        """
        keys = [key] * len(times)
        if len(rows := self._table.admit(keys)) < len(keys):
            return False
        clocks, _ = self._key_clocks.advance(rows, times)
        batch = Batch(rows, times, clocks, values, self._learning, Explain())
        return bool(self._judge(keys, batch).scored.codes[-1] == Status.SCORED)

    def export(self, copy: bool = True) -> State:
        """All state, for `restore`. Without `copy`, change nothing until it has been used."""
        return self._table.export(copy)

    def restore(self, state: State) -> None:
        state = from_format_1(state) if "incidents" in state else state
        if "shard_clock" in state:
            state = format_1.from_format_1(state, self._settings)
        self._table.restore(state, droppable=WITHOUT_WINDOWS)
        self.set_layout(self.layout)

    def set_threshold(self, threshold: Threshold) -> None:
        self._threshold = threshold

    def set_key_limit(self, limit: KeyLimit) -> None:
        """Keys over a lower limit are dropped when the next new one comes."""
        self._table.limit = limit

    def set_layout(self, layout: Layout) -> None:
        self._layout[:] = layout
        if self._timeline:
            self._timeline.let_keys_move(layout.moving_since > 0)

    def forget(self, keys: Sequence[str], *, notify: bool = True) -> EngineResult:
        """Drop these keys, and end their incidents."""
        call, rows = self._new_call(notify), self._table.find(keys)
        self._drop(rows[rows >= 0], 0, call)
        return self._result(call)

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
        call, start = self._new_call(notify, learning), 0
        while start < len(keys):
            # Few keys are looked up ahead of an eviction, so that a small table stays linear.
            few = max(64, len(self._table) // 4)
            ahead = keys[start : start + few] if call.found.evicted else keys
            rows = self._table.admit(ahead)
            part, full = slice(start, start + len(rows)), len(rows) < len(ahead)
            if len(rows):
                columns = times[part], values[part], partitions[part], offsets[part]
                positions = np.arange(start, part.stop)
                events = KeyedEvents(keys[part] if full else ahead, rows, *columns, positions)
                self._take(events, call)
            start = part.stop
            if full:
                self._evict(start, call)
        return self._result(call)

    def tick(self, seconds: float, *, notify: bool = True) -> EngineResult:
        """Let time pass with no event, so that complete windows close and a stall is noticed."""
        return self._let_time_pass(seconds, notify, is_end=False)

    def end_training(self) -> None:
        """Nobody was told of incidents in history, so a fault that goes on opens a new one."""
        self._incidents.clear()

    def finish(self) -> EngineResult:
        """End the input: close the windows that are complete, without waiting out their grace."""
        return self._let_time_pass(0, notify=True, is_end=True)

    def _new_call(self, notify: bool, learning: Learning | None = None) -> _Call:
        learning = self._learning if learning is None else learning
        return _Call(learning, notify, EngineResult(self._nothing_scored))

    def _let_time_pass(self, seconds: float, notify: bool, is_end: bool) -> EngineResult:
        call = self._new_call(notify)
        if timeline := self._timeline:
            self._follow_time(timeline, timeline.tick(seconds, is_end), WarmKeys(self._table), call)
        return self._result(call)

    def _take(self, events: KeyedEvents, call: _Call) -> None:
        warm = WarmKeys(self._table)
        if not self._settings.input.window:
            clocks, late = self._key_clocks.advance(events.rows, events.times)
            call.found.late += late
            self._score(events, clocks, warm, call)
        if timeline := self._timeline:
            self._follow_time(timeline, timeline.take(events), warm, call)

    def _follow_time(
        self, timeline: Timeline, all_findings: Iterable[Findings], warm: WarmKeys, call: _Call
    ) -> None:
        for findings in all_findings:
            if len(findings.windows.rows):
                self._score(findings.windows, findings.windows.times, warm, call)
            if len(findings.log):
                timeline.excuse_silence(
                    report_findings(findings.log, self._table, warm, call.found)
                )
            if findings.expiry_is_due:
                rows, times = timeline.expire(self._incidents.open_rows())
                self._tell(self._incidents.expire(rows, times, findings.position), call)

    def _score(self, events: KeyedEvents, clocks: Floats, warm: WarmKeys, call: _Call) -> None:
        """Take events through the model, given their keys' clocks."""
        rows, times = events.rows, events.times
        shown = self._features.derive(rows, times, events.measures, learns=True)
        explain = self._explaining(flagged=True, everything=self._explain_all)
        verdicts = self._judge(
            events.keys, Batch(rows, times, clocks, shown, call.learning, explain)
        )
        self._limits.enforce(verdicts.scored)
        self._tell(self._incidents.follow(events, verdicts, call.notify), call)
        call.parts.append(verdicts.scored)
        warm.mark(events, verdicts.scored.codes == Status.SCORED)

    def _tell(self, notices: list[Notice], call: _Call) -> None:
        if notices and self._settings.finds_counters:
            rows = self._table.find([notice.key for notice in notices])
            for notice, is_counter in zip(notices, self._features.are_counters(rows), strict=True):
                notice.of_counter = bool(is_counter)
        call.found.notices += notices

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
        rows, self.evicted_at = self._table.idlest(), self._table.bound
        call.found.evicted += self._table.keys_at(rows)
        self._drop(rows, position, call, self.evicted_at)

    def _drop(self, rows: Ints, position: int, call: _Call, bound: Bound | None = None) -> None:
        self._tell(self._incidents.forget(rows, position, bound), call)
        self._table.drop(rows)
        if self._timeline:
            self._timeline.recount()

    def _result(self, call: _Call) -> EngineResult:
        found = call.found
        if call.parts:
            found.scored = ScoredEvents.join(call.parts)
        if not call.notify:
            found.notices.clear()
        # At one event, what comes of windows goes first, however a long sweep was cut up.
        found.notices.sort(key=lambda notice: (notice.position, notice.incident is None))
        return found
