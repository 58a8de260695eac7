"""The course of one incident: how it opens, follows its features, and ends."""

import math

from stream_detector.arrays import Floats
from stream_detector.engine.incidents import ranges
from stream_detector.engine.incidents.state import KeyIncidents, has_left, is_quiet
from stream_detector.jit import Record, step
from stream_detector.models.scores import Pattern

OPEN, RECOVERED, EXPIRED = range(3)
NO_PEAK = -1.0  # of an incident that has only just been given a slot
_AVERAGED = 16  # events in an incident's level
_REACH_MEMORY = 200  # events
_LASTING = 20  # flagged events, after which a small change of the average counts too
_WATCHED = 100  # events
_GAPS = 12  # a fault that comes and goes is over only after this many of its usual gaps
_MOST = 2**31 - 1


@step
def take_slot(state: KeyIncidents, clock: float, displace: bool) -> int:
    """A cleared slot for a new incident, or -1. With `displace`, an untold one gives way."""
    slot, serial = -1, 0
    for s in range(len(state.slots)):
        serial = max(serial, state.slots[s].serial)
        if not state.slots[s].serial or (displace and slot < 0 and not state.slots[s].events):
            slot = s
    if slot < 0:
        return slot
    incident = state.slots[slot]
    if incident.serial:
        release(state, slot, False)
    state.key.used += 1
    incident.serial, incident.events, incident.nested = serial + 1, 0, False
    incident.peak = NO_PEAK
    incident.age = incident.calm = incident.unflagged = incident.unmoved = 0
    incident.gap, incident.least, incident.pattern = 0.0, math.inf, Pattern.UNKNOWN
    incident.last_flagged = incident.moved = clock
    incident.gradual = incident.overdue = False
    return slot


@step
def lead_with(state: KeyIncidents, slot: int, j: int, offset: float, past_limit: bool) -> None:
    """Make feature j the one whose level the incident follows."""
    incident, usual = state.slots[slot], state.ranges[j]
    incident.feature, incident.level, incident.reach, incident.farthest = j, offset, offset, 0.0
    incident.below, incident.above = ranges.bounds(usual)
    incident.recent = math.nan
    usual.owner = usual.owner or slot + 1
    incident.nested = usual.owner != slot + 1
    if incident.nested:  # the range that it left is that of the older incident
        older, margin = state.slots[usual.owner - 1], 3 * ranges.sigma(usual)
        reach = older.reach if older.feature == j else usual.accepted
        incident.below = -math.inf if past_limit else min(incident.below, reach - margin)
        incident.above = math.inf if past_limit else max(incident.above, reach + margin)


@step
def follow(
    state: KeyIncidents,
    slot: int,
    flagged: bool,
    broken: bool,
    offsets: Floats,
    shown: Floats,
    clock: float,
) -> bool:
    """Take one event, which is `flagged` for this incident or not. Was it a sign of the fault?

    `broken` says that the key's relation is still broken, although the model may not mind.
    """
    incident = state.slots[slot]
    offset, usual = offsets[incident.feature], state.ranges[incident.feature]
    outside = has_left(incident, offset)
    if not math.isnan(offset + incident.below) and not _is_another_fault(state, slot, offset):
        _follow_level(incident, offset, outside, ranges.sigma(usual), clock)
        recent = shown[incident.feature] if math.isnan(incident.recent) else incident.recent
        incident.recent = recent + (shown[incident.feature] - recent) / _AVERAGED
    unusual = flagged or outside
    if incident.pattern == Pattern.BROKEN_RELATION:
        # A feature that has moved a little, on its own, is soon forecast where it now is.
        has_moved = incident.events >= _LASTING and abs(incident.level) > ranges.sigma(usual) / 2
        unusual |= broken or has_moved
    unusual |= incident.pattern == Pattern.STUCK and shown[incident.feature] == incident.value
    for j in range(len(offsets)):
        if state.ranges[j].owner == slot + 1 and j != incident.feature:
            unusual |= ranges.is_outside(state.ranges[j], offsets[j])
    incident.age, incident.unmoved = min(incident.age + 1, _MOST), min(incident.unmoved + 1, _MOST)
    incident.unflagged = 0 if flagged else min(incident.unflagged + 1, _MOST)
    if flagged or clock < incident.last_flagged:  # or else the key's clock has been set back
        incident.last_flagged = clock
    if unusual:
        incident.gap += (incident.calm - incident.gap) / 8
        incident.calm = 0
    elif not (
        math.isnan(shown[incident.feature]) and (incident.calm == 0 or _is_away(state, slot))
    ):
        incident.calm = min(incident.calm + 1, _MOST)
    return bool(unusual)


@step
def _is_another_fault(state: KeyIncidents, slot: int, offset: float) -> bool:
    own = state.slots[slot]
    for s in range(len(state.slots)):
        other = state.slots[s]
        newer = other.serial > own.serial and other.nested and other.feature == own.feature
        if newer and has_left(other, offset):
            return True
    return False


@step
def _follow_level(
    incident: Record, offset: float, outside: bool, sigma: float, clock: float
) -> None:
    if math.isnan(incident.level):
        incident.level = incident.reach = offset
    if not outside:  # a wild value must not hold the average away for long
        incident.level = min(max(incident.level, incident.below), incident.above)
    incident.level += (offset - incident.level) / min(incident.age + 1, _AVERAGED)
    kept = incident.reach * (1 - 1 / _REACH_MEMORY)
    incident.reach = offset if abs(offset) > abs(kept) else kept
    if abs(incident.level) > 1.05 * incident.farthest + sigma or not clock >= incident.moved:
        incident.unmoved *= abs(incident.level) <= 1.05 * incident.farthest + sigma
        incident.farthest, incident.moved = max(incident.farthest, abs(incident.level)), clock


@step
def _is_away(state: KeyIncidents, slot: int) -> bool:
    """By the average, so that a change too small for single values to show holds it open too."""
    incident = state.slots[slot]
    if has_left(incident, incident.level):
        return bool(incident.gradual or incident.events >= _LASTING)
    usual = state.ranges[incident.feature]
    if incident.nested:
        return False
    if incident.gradual:  # a slow leak takes a while to stand clear of the noise
        return bool(incident.age < _WATCHED or abs(incident.level) > ranges.sigma(usual) / 2)
    return bool(incident.events >= _LASTING) and ranges.is_displaced(usual, incident.level)


@step
def outcome(rules: Record, state: KeyIncidents, slot: int, clock: float, time: float) -> int:
    """OPEN, RECOVERED or EXPIRED."""
    incident = state.slots[slot]
    seconds = clock - incident.last_flagged
    if incident.unflagged == 0 or not is_quiet(rules, incident.unflagged, seconds):
        return OPEN
    least = rules.quiet_untimed if math.isnan(seconds) else rules.quiet_events
    if incident.age > 4 * rules.quiet_untimed:
        least = max(least, min(_GAPS * incident.gap, 10 * rules.quiet_untimed))
    if incident.calm >= max(least, 1) and not _is_away(state, slot):
        return RECOVERED
    if math.isnan(clock - incident.moved):
        return EXPIRED if incident.unmoved >= rules.accept_untimed else OPEN
    # Two wrong times move a key's clock, so a third event has to bear it out.
    was_overdue = incident.overdue
    incident.overdue = min(clock, time) - incident.moved >= rules.accept_after
    return EXPIRED if was_overdue and incident.overdue else OPEN


@step
def release(state: KeyIncidents, slot: int, relearn: bool) -> None:
    """Free a slot. With `relearn`, its features' ranges move to where they now are."""
    state.slots[slot].serial = 0
    state.key.used -= 1
    for j in range(len(state.ranges)):
        usual = state.ranges[j]
        if usual.owner == slot + 1:
            usual.owner = 0
            for s in range(len(state.slots)):  # a newer incident on it takes it over
                if state.slots[s].serial and state.slots[s].feature == j:
                    usual.owner = s + 1
            if relearn and not usual.owner:
                ranges.move_by(usual, usual.accepted)
