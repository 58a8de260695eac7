"""The shard's clock: the median of the times of the keys that have been heard lately.

It is worked out in a sweep over the keys, whenever half of them have moved on by a few seconds. If
most keys have stopped, those that go on for long enough decide by themselves. A long pause in which
no key sent anything is a stall of the input, and counts as no key's absence.
"""

import math

import numpy as np

from stream_detector.engine.time import key_time
from stream_detector.engine.time.state import LEAST_STEP, PARTITIONS, PATIENCE, News, Times, note
from stream_detector.jit import Record, hot_step, step
from stream_detector.models.numerics.basics import select

_SURVIVORS_WAIT = PATIENCE + 60
_LONGEST_COUNTED_STEP = 20.0
_LONGEST_CATCH_UP = 3600.0
_FEW_KEYS = 200
_OUT_OF_STEP = 30.0


@hot_step
def longest_pause(rules: Record, shard: Record) -> float:
    """How long the input may have no event before it is taken to have stalled."""
    return float(max(PATIENCE, rules.silence, 3 * shard.usual_pause))


@step
def start(rules: Record, shard: Record, time: float) -> None:
    shard.started, shard.clock = True, time
    _set_goal(shard, rules.sweep)


@hot_step
def count_vote(shard: Record, key: Record, votes: bool) -> None:
    past_goal = votes and key_time.vote(key) >= shard.goal
    shard.voters += int(votes) - int(key.votes)
    shard.past_goal += int(past_goal) - int(key.past_goal)
    key.votes, key.past_goal = votes, past_goal


@hot_step
def hear(times: Times, key: Record, time: float) -> bool:
    """Count an event of this key. True if the clock has moved, and a sweep is due."""
    shard = times.shard
    count_vote(shard, key, True)
    if shard.stalled and shard.idle:  # what was held up may now come, one sender after another
        shard.resumed = max(shard.resumed, shard.clock + min(shard.idle, _LONGEST_CATCH_UP))
    shard.idle, shard.events, shard.rest = 0.0, shard.events + 1, max(shard.rest - 1, 0)
    if not key.past_goal:
        shard.run_top, shard.run_length, shard.run_step = shard.goal, 0.0, 0.0
    elif time > shard.run_top:
        _lengthen_run(shard, key, time)
    claimed = key_time.claimed(key)
    if claimed >= shard.goal:
        wait = _SURVIVORS_WAIT + key.least_gap + max(shard.resumed - shard.clock, 0.0)
        by_survivors = shard.run_length > wait
        is_due = by_survivors or 2 * shard.past_goal >= shard.voters
    else:
        by_survivors, is_due = False, claimed < shard.clock - longest_pause(times.rules, shard)
    return is_due and not shard.rest and _move(times, by_survivors)


@hot_step
def _lengthen_run(shard: Record, key: Record, time: float) -> None:
    """A few wrong times must not make a run, nor what a sender with a fast clock has held back."""
    gap = time - shard.run_top
    counted = min(gap, max(_LONGEST_COUNTED_STEP, key.least_gap, shard.stride))
    shard.run_length += counted / 4 if key.ahead else counted
    shard.run_top, shard.run_step = time, max(shard.run_step, gap)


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
def present(times: Times, survivors_only: bool) -> tuple[float, float, float]:
    """The two middle votes, and the latest time that a voter claims."""
    count, newest, link = 0, -math.inf, times.shard.first_awake
    while link:
        key = times.keys[link - 1]
        if key.past_goal or (key.votes and not survivors_only):
            times.votes[count], newest = key_time.vote(key), max(newest, key_time.claimed(key))
            count += 1
        link = key.next_awake
    votes = times.votes[:count]
    return select(votes, (count - 1) // 2), select(votes, count // 2), newest


@step
def _move(times: Times, by_survivors: bool) -> bool:
    rules, shard = times.rules, times.shard
    lower, upper, newest = present(times, by_survivors)
    # Half of the keys are enough to move it along, but not to make it jump.
    is_jump = shard.run_step > LEAST_STEP + 2 * shard.stride
    clock, is_young = min(lower if is_jump else upper, newest), shard.sweeps < key_time.YOUNG_SWEEPS
    if clock >= shard.goal:
        _note_pause(times, min(shard.run_step, clock - shard.clock), clock)
    elif (lower if is_young else upper) < shard.clock - longest_pause(rules, shard):
        clock = min(lower, newest)
        _start_afresh(times)
    else:
        shard.rest = shard.awake // 2
        return False
    is_sparse = shard.awake > max(_FEW_KEYS, 4 * shard.events * rules.sweep / (clock - shard.clock))
    shard.clock, shard.sweeps, shard.events, shard.stalled = clock, shard.sweeps + 1, 0, False
    _set_goal(shard, rules.rare_sweep if is_sparse else rules.sweep)
    _review_partitions(times)
    return True


@hot_step
def _set_goal(shard: Record, interval: float) -> None:
    shard.goal = shard.run_top = (np.floor(shard.clock / interval) + 1) * interval
    shard.run_length = shard.run_step = 0.0


@step
def _note_pause(times: Times, pause: float, clock: float) -> None:
    """The clock is about to move, over this long a time with no event."""
    rules, shard = times.rules, times.shard
    if shard.sweeps < key_time.YOUNG_SWEEPS:
        # A long pause is a habit if it comes twice. Once, it may be a wrong clock being outvoted.
        shard.usual_pause = max(shard.usual_pause, min(pause, shard.stride))
        is_last = shard.sweeps == key_time.YOUNG_SWEEPS - 1
        shard.stride = shard.usual_pause if is_last else max(shard.stride, pause)
        shard.resumed = clock if pause > PATIENCE else shard.resumed
        return
    if pause > longest_pause(rules, shard):
        if shard.clock > shard.stalled_at + PATIENCE:  # or else ticks have told of this one
            tell_of_stall(times, pause)
        shard.resumed, shard.pause_middle = clock, (shard.clock + clock) / 2
    # One outage must not pass for a habit.
    shard.stride = max(0.95 * shard.stride, min(pause, 2 * shard.stride + rules.sweep))
    usual = shard.usual_pause
    shard.usual_pause = max(0.99999 * usual, min(pause, 2 * usual + rules.sweep))


@step
def _start_afresh(times: Times) -> None:
    """The clock is about to go back."""
    shard = times.shard
    shard.sweeps, shard.stride, shard.usual_pause = 0, 0.0, 0.0
    shard.resumed = shard.pause_middle = shard.stalled_at = -math.inf
    for p in range(shard.partitions):
        times.partitions[p].time = times.partitions[p].unsteady = -math.inf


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
