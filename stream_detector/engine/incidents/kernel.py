"""Takes a batch's events through their keys' incidents, and logs what people are to be told."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.engine.incidents import blame, course, ranges, spells
from stream_detector.engine.incidents.state import INCIDENT, SLOTS, KeyIncidents, is_quiet
from stream_detector.engine.results import IncidentStep
from stream_detector.jit import Record, hot_step, loop, prefetch_row, step
from stream_detector.models.scores import Explained, Pattern, Status


class News(IntEnum):
    """What an entry of the log is about."""

    ANOMALY = 0
    CREEP = 1  # a change that `min_change` excused has grown past it: an anomaly to be explained
    REBASELINE = 2
    RECOVERED = 3
    EXPIRED = 4


# `usual` is the mean that the incident's feature left, in the model's units, at this time of day.
ENTRY = np.dtype([("position", np.int64), ("news", np.int64), ("usual", np.float64)])
MOST_ENTRIES = 2 + SLOTS  # for one event


class Events(NamedTuple):
    """A scored batch. `flagged` and `score` may be raised, and `steps` is filled in."""

    rows: Ints
    partitions: Ints
    offsets: Ints
    times: Floats
    clocks: Floats
    status: Codes
    score: Floats
    flagged: Flags
    rebaselined: Flags
    steps: Codes
    still_broken: Flags
    shown: Floats
    modelled: Floats
    steady: Floats  # `modelled`, less the time of day's part


class Reasons(NamedTuple):
    """The explanations of a batch, and which of them `min_change` alone kept from alerting."""

    positions: Ints
    rows: Explained
    cutoff: float  # the score of a feature that would alert by itself
    small_positions: Ints  # with the next three, as in `SmallChanges`
    small_features: Ints
    small_scores: Floats
    least_changes: Floats


class Log(NamedTuple):
    """Entries, each beside a copy of its incident as it then stood."""

    entries: NDArray[Any]
    incidents: NDArray[Any]
    used: Ints  # how many, in an array of one element


def new_log(room: int) -> Log:
    return Log(np.empty(room, ENTRY), np.empty(room, INCIDENT), np.zeros(1, np.int64))


@loop
def follow_batch(arrays: Any, given: Any, explained: Any, to_fill: Any, first: int) -> int:
    """Returns how far it got from `first`: it stops when the log may not hold another event's."""
    all_rules, offsets, keys, slots, all_ranges = arrays
    rules, events, reasons, log = all_rules[0], Events(*given), Reasons(*explained), Log(*to_fill)
    explained_at = small_at = 0
    for i in range(first, len(events.rows)):
        if events.status[i] == Status.SKIPPED:
            continue
        prefetch_row(all_ranges, events.rows[min(i + 4, len(events.rows) - 1)])
        row, steady = events.rows[i], events.steady[i]
        state = KeyIncidents(keys[row], slots[row], all_ranges[row])
        small_at = _seek(reasons.small_positions, small_at, i)
        excused = small_at < len(reasons.small_positions) and reasons.small_positions[small_at] == i
        if events.flagged[i] or excused or state.key.troubled or state.key.used:
            if log.used[0] + MOST_ENTRIES > len(log.entries):
                return i
            for j in range(len(steady)):
                offsets[j] = ranges.offset_of(state.ranges[j], steady[j])
            if excused and not events.flagged[i]:
                _watch(state, reasons, small_at, offsets, events.clocks[i])
            explained_at = _seek(reasons.positions, explained_at, i)
            _follow_event(rules, state, events, i, reasons, explained_at, offsets, log)
        else:
            state.key.run = 0
        # Until it scores, a model cannot keep a wild value out. After a rebaseline it need not.
        if not (events.flagged[i] or excused) and (
            events.status[i] == Status.SCORED or state.key.used
        ):
            for j in range(len(steady)):
                if not math.isnan(steady[j]):
                    ranges.learn(state.ranges[j], steady[j])
    return len(events.rows)


@hot_step
def _seek(ascending: Ints, start: int, position: int) -> int:
    while start < len(ascending) and ascending[start] < position:
        start += 1
    return start


@step
def _follow_event(
    rules: Record,
    state: KeyIncidents,
    events: Events,
    i: int,
    reasons: Reasons,
    own: int,
    offsets: Floats,
    log: Log,
) -> None:
    """If the event is flagged, `own` is the row of its explanation."""
    key, clock, slot, j = state.key, events.clocks[i], blame.NONE, 0
    had_one = blame.newest_told(state) >= 0
    if events.flagged[i]:
        _notice_late_mends(state, offsets)
        slot, j = blame.attribute(rules, state, reasons.rows[own], offsets, reasons.cutoff, clock)
        # Numba 0.61 cannot choose between an enum's member and a number.
        events.steps[i] = IncidentStep.COMES_BACK.value if slot == blame.NONE else 0
    key.run = 0 if slot == blame.NONE else min(key.run + 1, rules.persist)
    if slot != blame.NONE:
        slot = _choose_slot(rules, state, slot, clock)
    if slot >= 0:
        _alert(state, slot, j, events, i, reasons, own, offsets)
        if rules.every or state.slots[slot].events == 1:
            _note(log, News.ANOMALY, state, slot, events, i)
    unusual = False
    for s in range(SLOTS):
        incident = state.slots[s]
        if not incident.serial:
            continue
        broken = events.still_broken[i]
        sign = course.follow(state, s, s == slot, broken, offsets, events.shown[i], clock)
        has_crept = incident.age > 8 and abs(incident.level) >= incident.least
        if not incident.events and has_crept and slot < 0:
            slot, incident.pattern = s, Pattern.TREND
            events.flagged[i], events.score[i] = True, incident.peak
            incident.unflagged, incident.last_flagged = 0, clock
            incident.value = events.shown[i, incident.feature]
            incident.low = incident.high = math.nan
            _count(incident, events, i)
            _note(log, News.CREEP, state, s, events, i)
        # A slight drift is flagged for many events in a row even when it is chance.
        is_slight = not ranges.is_displaced(state.ranges[incident.feature], incident.level)
        unusual |= sign and incident.events > 0 and not (incident.gradual and is_slight)
    if slot >= 0 and had_one and state.slots[slot].events == 1:
        events.steps[i] |= IncidentStep.OPENS_ANOTHER
    key.unflagged = 0 if events.flagged[i] else min(key.unflagged + 1, 2**31 - 1)
    if events.flagged[i] or clock < key.last_flagged:
        key.last_flagged = clock
    if slot >= 0 and events.rebaselined[i] and state.slots[slot].pattern == Pattern.LIMIT:
        # Every value is flagged, so none has shown what the model now accepts.
        lead = state.slots[slot]
        state.ranges[lead.feature].accepted = 0.0 if math.isnan(lead.level) else lead.level
    _conclude(rules, state, slot, unusual, events, i, log)


@step
def _notice_late_mends(state: KeyIncidents, offsets: Floats) -> None:
    """A feature that is back where it was before its incident expired is only coming back."""
    for j in range(len(offsets)):
        usual = state.ranges[j]
        if ranges.is_at_former(usual, offsets[j]):
            offsets[j] -= usual.former
            ranges.move_by(usual, usual.former)
            usual.former, state.key.troubled = 0.0, True


@step
def _watch(state: KeyIncidents, reasons: Reasons, at: int, offsets: Floats, clock: float) -> None:
    """Follow a change that is too small to tell of, before the model gets used to it."""
    j = reasons.small_features[at]
    if state.ranges[j].owner or math.isnan(offsets[j]):
        return
    slot = course.take_slot(state, clock, False)
    if slot >= 0:
        course.lead_with(state, slot, j, offsets[j], False)
        incident = state.slots[slot]
        incident.peak, incident.least = reasons.small_scores[at], reasons.least_changes[at]
        incident.watched, incident.gradual = clock, True


@step
def _choose_slot(rules: Record, state: KeyIncidents, slot: int, clock: float) -> int:
    """Where a flagged event goes, given `persist` and the room that there is; or NONE."""
    if slot >= 0 and state.slots[slot].events:
        return slot
    if state.key.run < rules.persist:
        return blame.NONE
    if slot == blame.NEW:
        slot = course.take_slot(state, clock, True)
    return slot if slot >= 0 else blame.newest_told(state)


@step
def _alert(
    state: KeyIncidents,
    slot: int,
    j: int,
    events: Events,
    i: int,
    reasons: Reasons,
    own: int,
    offsets: Floats,
) -> None:
    incident, why, score = state.slots[slot], reasons.rows[own], events.score[i]
    is_new, past_limit = incident.peak == course.NO_PEAK, int(why[j].pattern) == Pattern.LIMIT
    is_worst = not incident.events or score > incident.peak
    free = state.ranges[j].owner == 0 or state.ranges[j].owner == slot + 1
    if is_new or (is_worst and free and j != incident.feature):
        course.lead_with(state, slot, j, offsets[j], past_limit)
    if j == incident.feature and (is_worst or blame.is_faulty_in_range(why[j])):
        incident.value, incident.low, incident.high = why[j].value, why[j].low, why[j].high
        incident.pattern = why[j].pattern
    if is_new and why[j].pattern and not math.isnan(why[j].average):
        incident.gradual = True
    if past_limit:
        incident.pattern = Pattern.LIMIT
    incident.peak = max(incident.peak, score) if incident.events else score
    for k in range(len(why)):
        if not state.ranges[k].owner and why[k].alone > reasons.cutoff:
            state.ranges[k].owner = slot + 1
    _count(incident, events, i)


@hot_step
def _count(incident: Record, events: Events, i: int) -> None:
    events.steps[i] |= IncidentStep.ALERTS
    if not incident.events:
        events.steps[i] |= IncidentStep.OPENS
        incident.partition, incident.offset = events.partitions[i], events.offsets[i]
        incident.opened = events.times[i]
    incident.events += 1


@step
def _conclude(
    rules: Record, state: KeyIncidents, slot: int, unusual: bool, events: Events, i: int, log: Log
) -> None:
    """Tell of a rebaseline, and end the incidents that are over."""
    key, clock, newest = state.key, events.clocks[i], blame.newest_told(state)
    if newest >= 0:
        spells.follow(key, unusual, clock)
        # With no incident, nobody was told of the change that has now settled.
        if events.rebaselined[i] and not events.steps[i] & IncidentStep.COMES_BACK:
            slot = slot if slot >= 0 else newest
            if state.slots[slot].pattern != Pattern.LIMIT:  # which never becomes normal
                _note(log, News.REBASELINE, state, slot, events, i)
    for s in range(SLOTS):
        if not state.slots[s].serial:
            continue
        outcome = course.outcome(rules, state, s, clock, events.times[i])
        if outcome != course.OPEN:
            expired = outcome == course.EXPIRED
            if state.slots[s].events and not rules.every:
                _note(log, News.EXPIRED if expired else News.RECOVERED, state, s, events, i)
            course.release(state, s, expired)
    quiet = is_quiet(rules, key.unflagged, clock - key.last_flagged)
    if blame.newest_told(state) < 0:
        key.cusum, key.troubled = 0, key.troubled and not quiet
    else:
        key.troubled = True
        if quiet or events.steps[i] & IncidentStep.COMES_BACK:
            events.steps[i] |= IncidentStep.HOLDS


@step
def _note(log: Log, news: News, state: KeyIncidents, slot: int, events: Events, i: int) -> None:
    entry, j = log.entries[log.used[0]], state.slots[slot].feature
    seasonal = events.modelled[i, j] - events.steady[i, j]
    entry.position, entry.news = i, news
    entry.usual = state.ranges[j].mean + (0.0 if math.isnan(seasonal) else seasonal)
    log.incidents[log.used[0]] = state.slots[slot]
    log.used[0] += 1
