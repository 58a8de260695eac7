"""The shard's clock: the newest time that most of its steady keys bear out.

A key is steady, and has a vote, once it has been sending for ten minutes. The clock is worked out
in a sweep over the keys, every few seconds of event time. It moves in one of three ways:

- to the newest time, but no further than the median vote;
- if most voters have stopped, by as much as one key's time has run on, after a good while;
- back, if most voters are far behind it.

A long pause in which no key sent anything is a stall of the input, and counts as no key's absence.
"""

import math

import numpy as np

from stream_detector.engine.time import key_time
from stream_detector.engine.time.state import LEAST_STEP, PARTITIONS, PATIENCE, News, Times, note
from stream_detector.jit import Record, hot_step, step
from stream_detector.models.numerics.basics import select

_STEADY_AFTER = 2 * PATIENCE
_LONGEST_PASSING_STEP = 60.0  # so that a few wrong times do not make a run
_LONGEST_CATCH_UP = 3600.0
_FEW_KEYS = 200
_OUT_OF_STEP = 30.0


@hot_step
def longest_pause(rules: Record, shard: Record) -> float:
    """How long the input may have no event before it is taken to have stalled."""
    return float(max(PATIENCE, rules.silence, 3 * shard.stride))


@step
def start(rules: Record, shard: Record, time: float) -> None:
    shard.started, shard.clock, shard.began, shard.passing_time = True, time, time, time
    _set_goal(shard, rules.sweep)


@hot_step
def is_new(shard: Record) -> bool:
    """Whether no key can be steady yet, so that all have a vote."""
    return bool(shard.clock - shard.began < _STEADY_AFTER)


@hot_step
def count_vote(shard: Record, key: Record) -> None:
    votes = key.present and (
        key.votes or key.time - key.present_from >= _STEADY_AFTER or is_new(shard)
    )
    past_goal = votes and key_time.vote(key) >= shard.goal
    shard.voters += int(votes) - int(key.votes)
    shard.past_goal += int(past_goal) - int(key.past_goal)
    key.votes, key.past_goal = votes, past_goal


@hot_step
def hear(times: Times, row: int, time: float, gap: float) -> bool:
    """Count an event, `gap` after its key's time. True if the clock has moved."""
    rules, shard, key = times.rules, times.shard, times.keys[row]
    count_vote(shard, key)
    if shard.stalled and shard.idle:  # what was held up may now come, one sender after another
        shard.resumed = max(shard.resumed, shard.clock + min(shard.idle, _LONGEST_CATCH_UP))
    shard.idle, shard.events = 0.0, shard.events + 1
    last = shard.passing_time if shard.clock < shard.passing_time <= time else shard.clock
    shard.pause = max(shard.pause, min(time - last, gap))
    claimed = key_time.claimed(key)
    if not key.votes:
        claimed = _hear_passing_key(shard, row, time, claimed)
    shard.newest = max(shard.newest, claimed)
    if claimed < shard.clock - longest_pause(rules, shard):
        shard.far_behind += 1
        return shard.far_behind > 2 + shard.awake // 2 and _go_back(times, claimed)
    if claimed < shard.goal:
        return False
    if 2 * shard.past_goal > shard.voters or not shard.voters:
        _follow_voters(times)
        return True
    return _follow_survivor(times, key, claimed)


@hot_step
def _hear_passing_key(shard: Record, row: int, time: float, claimed: float) -> float:
    """Returns the time that it vouches for. With no voters, two keys in a row have to agree."""
    if not shard.voters and row != shard.passing_row:
        claimed = min(time, shard.passing_time)
    moved = time - shard.passing_time
    shard.passing_run += min(max(moved, -_LONGEST_PASSING_STEP), _LONGEST_PASSING_STEP)
    shard.passing_time, shard.passing_row = time, row
    return claimed


@hot_step
def hear_partition(times: Times, partition: int, time: float) -> None:
    """Take a time that has been believed."""
    shard, own = times.shard, times.partitions[partition % PARTITIONS]
    shard.partitions = max(shard.partitions, partition % PARTITIONS + 1)
    time = min(time, shard.clock + LEAST_STEP + shard.stride)
    if time > own.time:
        own.longest_gap = max(own.longest_gap, min(time - own.time, 2 * own.longest_gap + 1))
        own.time = time


@hot_step
def was_unsteady(times: Times, key: Record) -> bool:
    """Whether many keys of its partition have been out of step since it was heard."""
    return bool(times.partitions[key.partition % PARTITIONS].unsteady >= key.heard)


@step
def tell_of_stall(times: Times, seconds: float) -> None:
    """The stall of a lone key is its silence, where that is asked for."""
    shard = times.shard
    if not (shard.stalled or (times.rules.silence and shard.awake == 1)):
        note(times, News.STALL, -1, (shard.partition, shard.offset), shard.clock, seconds)
    shard.stalled, shard.stalled_at = True, shard.clock


@step
def median_vote(times: Times, upper: bool) -> float:
    """There must be voters. Of an even number, `upper` says which of the two in the middle."""
    count, link = 0, times.shard.first_awake
    while link:
        key = times.keys[link - 1]
        if key.votes:
            times.votes[count] = key_time.vote(key)
            count += 1
        link = key.next_awake
    return select(times.votes[:count], count // 2 if upper else (count - 1) // 2)


@step
def _follow_voters(times: Times) -> None:
    rules, shard = times.rules, times.shard
    clock = min(shard.newest, median_vote(times, False)) if shard.voters else shard.newest
    pause, limit = min(shard.pause, clock - shard.clock), longest_pause(rules, shard)
    if clock - shard.clock > limit:
        shard.resumed, shard.began = clock, clock if is_new(shard) else shard.began
    if shard.sweeps < key_time.YOUNG_SWEEPS:
        # A long pause is a habit if it comes twice. Once, it may be a wrong clock being outvoted.
        shard.stride = max(shard.stride, min(pause, shard.first_stride))
        shard.first_stride = max(shard.first_stride, pause)
    else:
        if pause > limit:
            if shard.clock > shard.stalled_at + PATIENCE:  # or else ticks have told of this one
                tell_of_stall(times, pause)
            shard.pause_middle = (shard.clock + clock) / 2
        # One outage must not pass for a habit.
        shard.stride = max(0.98 * shard.stride, min(pause, 2 * shard.stride + rules.sweep))
    _set_clock(times, clock)


@hot_step
def _follow_survivor(times: Times, key: Record, claimed: float) -> bool:
    """Most voters are behind this key. Move on without them if it has run on for long enough."""
    shard = times.shard
    run = key_time.run(shard, key)
    if key.votes and shard.voters <= 2 and not key.ahead:
        wait = 0.0  # the other is no majority
    else:
        run = max(run, shard.passing_run)
        wait = times.rules.survivors_wait + min(key.least_gap, PATIENCE)
        # It may only be the first to send what was held up in a stall.
        wait += 0.0 if key.jump_events else max(shard.resumed - shard.clock, 0.0)
    clock = min(shard.clock + run, claimed)
    if run <= wait or clock < shard.goal:
        return False
    if key.jump_events:  # nothing was held up, and the keys that are away will now be told of
        shard.resumed, shard.stalled_at = min(shard.resumed, shard.clock), claimed
    _set_clock(times, clock)
    return True


@step
def _go_back(times: Times, claimed: float) -> bool:
    shard, clock = times.shard, claimed
    shard.far_behind = 0
    if shard.voters:
        clock = median_vote(times, shard.voters > 2)
    if clock >= shard.clock - longest_pause(times.rules, shard):
        return False
    shard.began, shard.sweeps, shard.stride, shard.first_stride = clock, 0, 0.0, 0.0
    shard.resumed = shard.pause_middle = shard.stalled_at = -math.inf
    for p in range(shard.partitions):
        times.partitions[p].time = times.partitions[p].unsteady = -math.inf
    _set_clock(times, clock)
    return True


@step
def _set_clock(times: Times, clock: float) -> None:
    rules, shard = times.rules, times.shard
    is_sparse = shard.awake > max(_FEW_KEYS, 4 * shard.events * rules.sweep / (clock - shard.clock))
    shard.clock, shard.sweeps, shard.stalled = clock, shard.sweeps + 1, False
    _set_goal(shard, rules.rare_sweep if is_sparse else rules.sweep)
    _review_partitions(times)


@hot_step
def _set_goal(shard: Record, interval: float) -> None:
    shard.goal, shard.newest = (np.floor(shard.clock / interval) + 1) * interval, shard.clock
    shard.pause = shard.passing_run = 0.0
    shard.events = shard.far_behind = 0


@step
def _review_partitions(times: Times) -> None:
    """Find the partitions that are held up, whose keys are then not to blame for being away."""
    shard, partitions, link = times.shard, times.partitions, times.shard.first_awake
    margin = min(times.rules.silence / 2, _OUT_OF_STEP) if times.rules.silence else _OUT_OF_STEP
    for p in range(shard.partitions):
        partitions[p].keys = partitions[p].out_of_step = 0
    out_of_step = 0
    while link:
        key = times.keys[link - 1]
        if key.votes:
            own = partitions[key.partition % PARTITIONS]
            is_out = abs(key.time - shard.clock) > margin + key.longest_gap
            own.keys, own.out_of_step = own.keys + 1, own.out_of_step + is_out
            out_of_step += is_out
        link = key.next_awake
    shard.slowest, are_all_unsteady = math.inf, _are_many(out_of_step, shard.voters)
    for p in range(shard.partitions):
        own = partitions[p]
        if are_all_unsteady or _are_many(own.out_of_step, own.keys):
            own.unsteady = shard.clock
        own.longest_gap *= 0.999
        if own.longest_gap < LEAST_STEP < shard.clock - own.time < PATIENCE:
            shard.slowest = min(shard.slowest, own.time)


@hot_step
def _are_many(some: int, keys: int) -> bool:
    return 0 < some == keys or (some >= 2 and 3 * some >= keys)
