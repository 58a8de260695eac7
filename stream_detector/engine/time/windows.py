"""Tumbling windows: which of a key's are open, when they close, and which empty ones are made."""

import math

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.engine.time import aggregates, key_time, shard_clock
from stream_detector.engine.time.state import News, Times, note
from stream_detector.jit import Record, hot_step, step

MAX_EMPTY_WINDOWS = 250  # in a row, for one key
# A shard's allowance of empty windows, past each key's first, bounds what one batch can produce.
EMPTY_ALLOWANCE, EMPTIES_AN_EVENT = 100_000, 16
_EMPTIES_MEMORY = 100  # windows
_SPARSE, _SPARSE_SECONDS = 0.5, 60.0  # of empty windows, for each one with events


@hot_step
def number(rules: Record, time: float) -> float:
    return float(np.floor(time / rules.window))


@hot_step
def start(rules: Record, key: Record) -> None:
    key.window = key.first_window = number(rules, key.time)
    key.cut_from = key.cut_to = -math.inf


@hot_step
def add(times: Times, row: int, time: float, values: Floats) -> bool:
    """Put an event in its window. False if there is no room for that."""
    window, slots = number(times.rules, time), times.slots[row]
    slot = _find(times, row, window)
    if slot < 0:
        slot = _free_slot(times, row, window)
    if slot >= 0:
        slots[slot].window = window
        aggregates.add(times, row, slot, values)
    return slot >= 0


@hot_step
def _find(times: Times, row: int, window: float) -> int:
    slots = times.slots[row]
    for slot in range(len(slots)):
        if slots[slot].window == window and slots[slot].events:
            return slot
    return -1


@step
def _free_slot(times: Times, row: int, window: float) -> int:
    """If all are in use, the oldest window waits no longer, or else the newest makes way."""
    key, slots, oldest, newest = times.keys[row], times.slots[row], -1, 0
    for slot in range(len(slots)):
        if not slots[slot].events:
            return slot
        own = slots[slot].window
        if own >= key.window and (oldest < 0 or own < slots[oldest].window):
            oldest = slot
        newest = slot if own > slots[newest].window else newest
    current = number(times.rules, key.time)
    if oldest >= 0 and slots[oldest].window < current:
        if key.window <= window < slots[oldest].window:
            return -1
        close_before(times, row, slots[oldest].window + 1)
        return oldest
    if slots[newest].window > max(window, current):
        _discard(times, row, newest)
        return newest
    return -1


@step
def first_filled(times: Times, row: int, since: float) -> float:
    """The oldest window with events, from this one on; or inf."""
    first = math.inf
    for slot in range(times.slots.shape[1]):
        own = times.slots[row, slot]
        if own.events and since <= own.window < first:
            first = own.window
    return first


@step
def discard_outside(times: Times, row: int, first: float, last: float) -> None:
    for slot in range(times.slots.shape[1]):
        own = times.slots[row, slot]
        if own.events and not first <= own.window <= last:
            _discard(times, row, slot)


@step
def _discard(times: Times, row: int, slot: int) -> None:
    count_dropped(times, row, times.slots[row, slot].events)
    aggregates.clear(times, row, slot)


@step
def count_dropped(times: Times, row: int, events: int) -> None:
    times.keys[row].dropped += events
    note(times, News.DROP, row, (0, 0), 0.0, float(events))


@hot_step
def cut(rules: Record, key: Record, time: float) -> None:
    """Nothing is known of what the key did between its own time and this later one."""
    if key.cut_to < key.window:
        key.cut_from = number(rules, key.time)
    key.cut_to = number(rules, time)


@step
def go_back(times: Times, row: int, time: float) -> None:
    """Close what is open, and begin a new era, in which windows may have their names again."""
    key = times.keys[row]
    if key.filled:
        key.cut_from = key.cut_to = number(times.rules, key.time)
        close_before(times, row, key.cut_to + 1)
        key.era += 1
    discard_outside(times, row, -math.inf, number(times.rules, key.jump_to))
    key.window = key.cut_from = key.cut_to = number(times.rules, time)
    key.first_window, key.last_filled = min(key.first_window, key.window), key.window - 1


@hot_step
def close_due(times: Times, row: int) -> None:
    """Close the windows whose grace is over, if they are complete or have been waited for."""
    rules, shard, key = times.rules, times.shard, times.keys[row]
    present = key.time if rules.keys_move else key.time + key_time.time_away(shard, key)
    if present + shard.idle - rules.grace < (key.window + 1) * rules.window:
        return
    if rules.fixed_grace:
        until, complete, grace = present - rules.grace, math.inf, rules.grace
    else:
        until, complete = present - key_time.patience(key), _complete_until(times, key)
        is_young = number(rules, key.time) < key.first_window + rules.young
        grace = key_time.patience(key) if is_young else rules.grace  # until its habits are known
        until = max(until, min(present - grace, complete))
    # While the input is idle, no key is more absent than another, so no empty window is made.
    by_idling = number(rules, min(present + shard.idle - grace, complete))
    close_before(times, row, max(number(rules, until), min(by_idling, number(rules, key.time) + 1)))


@step
def close_at_end(times: Times, row: int, end: float) -> None:
    """The input has ended at this time on the clock. What is usually late is not called absent."""
    shard, key = times.shard, times.keys[row]
    until = key.time + max(end - key_time.away_since(shard, key) - key.delay, 0.0)
    close_before(
        times, row, number(times.rules, min(until, shard.slowest) if key.spread else until)
    )


@step
def _complete_until(times: Times, key: Record) -> float:
    """The time before which the key is not expected to send anything more."""
    is_regular = key.least_gap >= key.longest_gap / 4
    complete = key.time + (key.least_gap if is_regular else 0.0) - 1.5 * key.disorder
    is_sparse = key.usual_empties > max(_SPARSE, _SPARSE_SECONDS / times.rules.window)
    is_punctual = max(key.delay, key.disorder) < times.rules.grace
    if is_sparse and is_punctual and not (is_regular or shard_clock.was_unsteady(times, key)):
        complete = math.inf  # its silence says nothing
    return float(min(complete, times.shard.slowest) if key.spread else complete)


@step
def close_before(times: Times, row: int, stop: float) -> None:
    rules, key = times.rules, times.keys[row]
    if key.jump_events:  # the windows of a jump wait until it is believed
        stop = min(stop, first_filled(times, row, number(rules, key.time) + 1))
    while key.window < stop:
        slot = _find(times, row, key.window)
        if slot >= 0:
            _publish(times, row, slot)
            aggregates.clear(times, row, slot)
            _learn_empties(rules, key)
        elif wants_empty(times, key):
            _publish(times, row, slot)
            times.shard.spent += key.empties > 0
            key.empties += 1
        else:
            following = first_filled(times, row, key.window)
            if following == math.inf:  # these stay open, in case their events are only held up
                break
            key.window = min(following, stop) - 1
        key.window += 1


@hot_step
def wants_empty(times: Times, key: Record) -> bool:
    """Whether the key's oldest open window is to be scored even if it has no events."""
    rules = times.rules
    if not rules.has_zeros or key.filled < 2 or key.cut_from <= key.window <= key.cut_to:
        return False
    is_affordable = key.empties == 0 or times.shard.spent < EMPTY_ALLOWANCE
    return bool(key.empties < _most_empties(rules, key) and is_affordable)


@hot_step
def _most_empties(rules: Record, key: Record) -> int:
    return min(int(rules.empties + 3 * key.usual_empties), MAX_EMPTY_WINDOWS)


@hot_step
def _learn_empties(rules: Record, key: Record) -> None:
    """The oldest open window had events. An outage counts for little, and a cut for nothing."""
    if key.filled and key.window != key.cut_to:
        empties = min(key.window - key.last_filled - 1, 4 * _most_empties(rules, key))
        key.usual_empties += (empties - key.usual_empties) / key.filled
    key.filled, key.last_filled, key.empties = min(key.filled + 1, _EMPTIES_MEMORY), key.window, 0


@step
def _publish(times: Times, row: int, slot: int) -> None:
    key, progress = times.keys[row], times.progress
    is_whole = not key.cut_from <= key.window <= key.cut_to
    if aggregates.read(times, row, slot, is_whole, times.values[progress.closed]):
        closed = times.closed[progress.closed]
        closed.row, closed.position, closed.era = row, progress.position, key.era
        closed.start = key.window * times.rules.window
        progress.closed += 1
