"""Which incident a flagged event belongs to, or whether it is a fault of its own."""

import math

from stream_detector.arrays import Floats
from stream_detector.engine.incidents import ranges
from stream_detector.engine.incidents.state import KeyIncidents, has_left, is_quiet
from stream_detector.jit import Record, step
from stream_detector.models.scores import Explained, Pattern

NEW, NONE = -1, -2  # in place of a slot
_ONSET = 30  # events. What goes wrong this soon after an incident opens is part of it
_LARGER, _MUCH_LARGER = 1.25, 3.0


@step
def _leading_feature(why: Explained) -> int:
    best = 0
    for j in range(len(why)):
        if why[j].share > why[best].share:
            best = j
    return best


@step
def is_faulty_in_range(why: Record) -> bool:
    """Whether the value is at fault even if it lies in its usual range."""
    return int(why.pattern) == Pattern.STUCK or int(why.pattern) == Pattern.LIMIT


@step
def attribute(
    rules: Record, state: KeyIncidents, why: Explained, offsets: Floats, cutoff: float, clock: float
) -> tuple[int, int]:
    """The slot of the event's incident, NEW or NONE; and the feature that says so."""
    slot, feature, newest = NONE, 0, newest_told(state)
    leader = _leading_feature(why)
    for j in range(len(why)):
        alerts_alone = why[j].alone > cutoff
        if not (why[j].share > 0 or alerts_alone):
            continue
        comes_back = state.key.troubled and ranges.is_coming_back(state.ranges[j], offsets[j])
        if not (is_faulty_in_range(why[j]) or ((alerts_alone or j == leader) and not comes_back)):
            continue
        found = _incident_of(rules, state, j, int(why[j].pattern), offsets[j], clock)
        if found == NEW and newest >= 0 and _takes_in(rules, state, newest, why[j], cutoff, clock):
            found = newest
        rank, best = _rank(state, found), _rank(state, slot)
        if rank > best or (rank == best and why[j].share > why[feature].share):
            slot, feature = found, j
    return slot, feature


@step
def newest_told(state: KeyIncidents) -> int:
    """The slot of the newest incident that people have been told of, or NONE."""
    newest = NONE
    for s in range(len(state.slots)):
        if (
            state.slots[s].serial
            and state.slots[s].events
            and _rank(state, s) > _rank(state, newest)
        ):
            newest = s
    return newest


@step
def _rank(state: KeyIncidents, slot: int) -> float:
    """Where an event has several causes, the newest is the news."""
    return math.inf if slot == NEW else 0.0 if slot == NONE else float(state.slots[slot].serial)


@step
def _takes_in(
    rules: Record, state: KeyIncidents, slot: int, why: Record, cutoff: float, clock: float
) -> bool:
    """Whether a cause that is new is still part of this incident, and not a further fault."""
    incident, key = state.slots[slot], state.key
    # Either side of a relation may get the blame for it.
    if incident.age < _ONSET or int(why.pattern) == incident.pattern == Pattern.BROKEN_RELATION:
        return True
    # While the flags go on, the blame wanders. Only a feature that would alert by itself is news.
    return not (why.alone > cutoff or is_quiet(rules, key.unflagged, clock - key.last_flagged))


@step
def _incident_of(
    rules: Record, state: KeyIncidents, j: int, pattern: int, offset: float, clock: float
) -> int:
    """The slot of the incident that already accounts for this value of feature j, or NEW."""
    slot = state.ranges[j].owner - 1
    if slot < 0:
        return NEW
    for s in range(len(state.slots)):
        nested = state.slots[s]
        if not (nested.serial and nested.nested and nested.feature == j):
            continue
        both_limits = pattern == Pattern.LIMIT and nested.pattern == Pattern.LIMIT
        if (both_limits or has_left(nested, offset)) and nested.serial > state.slots[slot].serial:
            slot = s
    incident = state.slots[slot]
    if not incident.events:
        return int(slot)
    if pattern == Pattern.LIMIT and incident.pattern != Pattern.LIMIT:
        return NEW
    if incident.feature != j or not ranges.is_outside(state.ranges[j], offset):
        return int(slot)
    quiet = is_quiet(rules, incident.unflagged, clock - incident.last_flagged)
    margin = 3 * ranges.sigma(state.ranges[j])
    reach = abs(incident.reach) * (_LARGER if quiet else _MUCH_LARGER) + margin
    other_side = quiet and offset * incident.reach < 0
    return NEW if abs(offset) > reach or other_side else int(slot)
