"""Takes events through their keys' times and windows, and sweeps over the keys that are away."""

import math
from typing import Any

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.engine.time import key_time, shard_clock, windows
from stream_detector.engine.time.state import PATIENCE, Arrivals, News, Times, note
from stream_detector.jit import Record, hot_step, loop, prefetch_row, step

ROWS_AT_ONCE = 16_384  # closed windows, or entries of the log, after which a call returns
_AHEAD = 60.0  # seconds, from which a clock is worth a warning
_WARNING_INTERVAL = 3600.0
_EXPIRY_CHECKS = 24  # in alerts.accept_after
_LAST_MOMENTS = 30.0


def room_needed(slots: int) -> int:
    """The rows of output that a call may come to: its last step may close all of a key's."""
    return ROWS_AT_ONCE + (slots + 2) * (windows.MAX_EMPTY_WINDOWS + 1)


@loop
def advance(packed: Any, given: Any, first: int, tick: float, is_end: bool) -> int:
    """Let `tick` seconds pass, and take the events from `first` on. Returns how far it got.

    It stops early when its output is full, maybe within a sweep, which the next call takes up; and
    when incidents may have expired. With `is_end`, a sweep closes all that the input completed.
    """
    rules, shard, partitions, keys, slots, totals, digests, measures, progress = packed[:9]
    times = Times(
        rules[0],
        shard[0],
        partitions,
        keys,
        slots,
        totals,
        digests,
        measures,
        progress[0],
        *packed[9:],
    )
    events, own, i = Arrivals(*given), times.shard, first
    if tick >= 0:
        _tick(times, tick)
    end = _last_moment(times) if is_end else math.nan
    while not _is_full(times):
        if own.visiting:
            _visit_next(times, end)
        elif i == len(events.rows) or own.clock >= own.expiry_due:
            break
        else:
            prefetch_row(keys, events.rows[min(i + 2, len(events.rows) - 1)])
            _take(times, events, i)
            i += 1
    return i


@hot_step
def _is_full(times: Times) -> bool:
    return bool(max(times.progress.closed, times.progress.entries) >= ROWS_AT_ONCE)


@hot_step
def _take(times: Times, events: Arrivals, i: int) -> None:
    rules, shard, row, time = times.rules, times.shard, events.rows[i], events.times[i]
    key, partition = times.keys[row], events.partitions[i]
    times.progress.position = events.positions[i]
    gap = time - key.time if key.started else math.inf
    if not key.started:
        _start(times, row, time, partition)
    if not key.awake:
        _wake(times, row)
    if not key.jump_events:
        key.partition_before, key.offset_before = key.partition, key.offset if key.watched else -1
    is_believed = _place(times, row, time, events.measures[i])
    if not key.present:
        key.present, key.present_from, key.anchor = True, key.time, key.time
    key.spread |= partition != key.partition
    key.partition, key.offset = partition, events.offsets[i]
    clock = key.heard = shard.clock
    key.away_from = key_time.heard_at(shard, key)
    key.watched, key.silent = rules.silence > 0, False
    if is_believed:
        shard_clock.hear_partition(times, partition, time)
    has_moved = shard_clock.hear(times, row, time, gap)
    if is_believed or shard.clock > clock + PATIENCE:  # so that no two stalls have one id
        shard.partition, shard.offset = partition, key.offset
    shard.spent = max(shard.spent - windows.EMPTIES_AN_EVENT, 0)
    if has_moved:
        key.heard, shard.visiting, shard.visited = shard.clock, shard.first_awake, 0
    elif rules.window:
        windows.close_due(times, row)


@step
def _start(times: Times, row: int, time: float, partition: int) -> None:
    key = times.keys[row]
    if not times.shard.started:
        shard_clock.start(times.rules, times.shard, time)
    key_time.start_from(times.shard, key, time)
    key.started, key.partition = True, partition
    if times.rules.window:
        windows.start(times.rules, key)


@step
def _wake(times: Times, row: int) -> None:
    shard, key = times.shard, times.keys[row]
    if shard.last_awake:
        times.keys[shard.last_awake - 1].next_awake = row + 1
    else:
        shard.first_awake = row + 1
    key.awake, key.next_awake, shard.last_awake = True, 0, row + 1
    shard.awake += 1


@hot_step
def _place(times: Times, row: int, time: float, values: Floats) -> bool:
    """Move the key's time if the event's is believed, and put the event in its window."""
    rules, shard, key = times.rules, times.shard, times.keys[row]
    if time >= key.time:
        follows = key_time.follows_on(shard, key, time)
        if not (follows or time <= shard.clock + key_time.tolerance(shard, key)):
            return _jump(times, row, time, values)
        _end_jump(times, row, time)
        _move_to(times, row, time, follows)
    else:
        is_near = key.time - time <= key_time.disorder_limit(rules)
        if not (is_near or (rules.window and windows.number(rules, time) >= key.window)):
            return _jump(times, row, time, values)
        _end_jump(times, row, key.time)
        key_time.note_disorder(key, time)
    if rules.window:
        window = windows.number(rules, time)
        if not key.filled:
            key.window = min(key.window, window)
        if window < key.window or not windows.add(times, row, time, values):
            windows.count_dropped(times, row, 1)
    return True


@hot_step
def _move_to(times: Times, row: int, time: float, follows: bool) -> None:
    rules, shard, key = times.rules, times.shard, times.keys[row]
    if shard.awake == 1 and 0 < rules.silence < time - key.time and key.offset_before >= 0:
        origin = key.partition_before, key.offset_before
        note(times, News.SILENCE, row, origin, key.time, time - key.time)
    is_known = rules.window and not shard_clock.is_new(shard)
    if is_known and key_time.is_cut_off(shard, key, time, follows):
        windows.cut(rules, key, time)
    key_time.move_on(shard, key, time)


@step
def _jump(times: Times, row: int, time: float, values: Floats) -> bool:
    """Take a time that is out of step. Returns whether the jump that it is part of is believed."""
    rules, shard, key = times.rules, times.shard, times.keys[row]
    if not key_time.extends_jump(shard, key, time):
        _end_jump(times, row, key.time)
        key.jump_from, key.jump_to, key.jump_clock = time, time, shard.clock
    key.jump_from, key.jump_to = min(key.jump_from, time), max(key.jump_to, time)
    key.jump_events = min(key.jump_events + 1, 2**30)
    is_placed = not rules.window or windows.add(times, row, time, values)
    is_forced = not is_placed and time > key.time
    is_believed = (
        is_forced or key_time.has_lasted(shard, key) or key_time.agrees_with_clock(shard, key)
    )
    if is_believed:
        _believe_jump(times, row)
    if not (is_placed or (is_believed and windows.add(times, row, time, values))):
        windows.count_dropped(times, row, 1)
    return is_believed


@step
def _believe_jump(times: Times, row: int) -> None:
    rules, shard, key = times.rules, times.shard, times.keys[row]
    if key.jump_from > key.time:
        _move_to(times, row, key.jump_from, key_time.follows_on(shard, key, key.jump_to))
    elif rules.window:
        windows.go_back(times, row, key.jump_from)
    key_time.start_from(shard, key, key.jump_to)
    key.jump_events = 0


@hot_step
def _end_jump(times: Times, row: int, time: float) -> None:
    """The key is at this time after all. Of its jump, only what is near that is kept."""
    rules, key = times.rules, times.keys[row]
    if key.jump_events and key.time < key.jump_from and key.jump_to <= time:
        _believe_jump(times, row)
    elif key.jump_events and rules.window:
        last = windows.number(rules, time + key_time.disorder_limit(rules))
        windows.discard_outside(times, row, key.window, last)
    key.jump_events = 0


@step
def _tick(times: Times, seconds: float) -> None:
    shard = times.shard
    shard.idle += seconds
    times.progress.position = -1
    if shard.started and shard.idle > shard_clock.longest_pause(times.rules, shard):
        shard_clock.tell_of_stall(times, shard.idle)
    shard.visiting, shard.visited = shard.first_awake, 0


@step
def _last_moment(times: Times) -> float:
    """The latest time of a key that is in step with most."""
    shard, link = times.shard, times.shard.first_awake
    last = shard.clock
    median = shard_clock.median_vote(times, False) if shard.voters else last
    while link:
        key = times.keys[link - 1]
        if key.time <= median + _LAST_MOMENTS + key_time.tolerance(shard, key):
            last = max(last, key.time)
        link = key.next_awake
    return float(last)


@step
def _visit_next(times: Times, end: float) -> None:
    """One step of a sweep. `end` is the input's last moment, or NaN if it goes on."""
    rules, shard, row = times.rules, times.shard, times.shard.visiting - 1
    key = times.keys[row]
    # A key whose clock is far ahead must be missed too when it stops.
    farthest = shard.clock + shard_clock.longest_pause(rules, shard) + 2.0 * key.longest_gap
    key.away_from = min(key.away_from, farthest)
    away = key_time.time_away(shard, key)
    if key.jump_events and key_time.agrees_with_clock(shard, key):
        _believe_jump(times, row)
        away = key_time.time_away(shard, key)
    elif away > key_time.patience(key):
        _end_jump(times, row, max(key.time, shard.clock))
    is_absent = away > PATIENCE + min(key.longest_gap, PATIENCE)
    if key.present and is_absent and rules.window:
        _set_expiry(rules, shard, key)
    key.present = key.present and not is_absent
    key.present_from = min(key.present_from, key.time)
    if not shard.idle:  # a tick has not moved the clock
        key.anchor = key.time + max(shard.clock - key.heard, 0.0)
    shard_clock.count_vote(shard, key)
    is_busy = key.present or key.jump_events > 0
    if rules.window:
        windows.close_due(times, row)
        if not math.isnan(end):
            windows.close_at_end(times, row, end)
        is_busy = is_busy or windows.wants_empty(times, key)
        is_busy = is_busy or windows.first_filled(times, row, key.window) < math.inf
    _watch_for_silence(times, row, away)
    _watch_for_skew(times, row)
    shard.visiting = key.next_awake
    if is_busy or key.watched:
        shard.visited = row + 1
    else:
        _put_to_sleep(times, key)


@hot_step
def _set_expiry(rules: Record, shard: Record, key: Record) -> None:
    usual = 2.0 * key.longest_gap + (rules.empties + 1) * rules.window + key_time.patience(key)
    interval = rules.accept_after / _EXPIRY_CHECKS
    expires = key_time.away_since(shard, key) + usual + rules.accept_after
    key.expires = np.ceil(expires / interval) * interval
    shard.expiry_due = min(shard.expiry_due, key.expires)


@hot_step
def _watch_for_silence(times: Times, row: int, away: float) -> None:
    shard, key, limit = times.shard, times.keys[row], times.rules.silence
    if shard.awake == 1:
        away += shard.idle
    elif shard_clock.was_unsteady(times, key):
        limit = max(limit, PATIENCE)
    if key.watched and away > limit + key.delay and not times.rules.keys_move:
        note(times, News.SILENCE, row, (key.partition, key.offset), key.time, away)
        key.watched, key.silent = False, True


@hot_step
def _watch_for_skew(times: Times, row: int) -> None:
    """A key that sends what it held is ahead for a moment too, so it must stay ahead."""
    shard, key = times.shard, times.keys[row]
    lead, was_ahead = key.time - shard.clock, key.ahead
    key.ahead = lead > _AHEAD + key_time.tolerance(shard, key)
    if not (key.ahead and was_ahead) or shard_clock.is_new(shard):
        key.warn_at = shard.clock + PATIENCE
    elif key.votes and key.heard >= key.warn_at:
        note(times, News.AHEAD, row, (0, 0), key.time, lead)
        key.warn_at = shard.clock + _WARNING_INTERVAL


@hot_step
def _put_to_sleep(times: Times, key: Record) -> None:
    """Take the key that is being visited off the list."""
    shard = times.shard
    if shard.visited:
        times.keys[shard.visited - 1].next_awake = key.next_awake
    else:
        shard.first_awake = key.next_awake
    if not key.next_awake:
        shard.last_awake = shard.visited
    key.awake, key.next_awake = False, 0
    shard.awake -= 1
