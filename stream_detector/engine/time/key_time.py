"""A key's own time, and what is learned of its habits.

A time that is in step with the key's last one, or with the shard's clock, is believed at once. Any
other begins a jump, which one event in step cancels. A jump is believed when the shard's clock gets
there too, or when it has gone on for a while as the clock moved on.
"""

from stream_detector.engine.time.state import LEAST_STEP, PATIENCE
from stream_detector.jit import Record, hot_step

_EVENTS_TO_VOTE, _SECONDS_TO_VOTE = 3, 30.0
_EVENTS_TO_BELIEVE, _SECONDS_TO_BELIEVE = 6, 90.0
_UNKNOWN_GAPS = 3  # a new shard believes this many of each key's, however long
YOUNG_SWEEPS = 10
_DELAY_MEMORY = 10_000.0  # seconds
_LONGEST_DELAY = 3600.0
_SAME_REPORT = 0.02  # of a key's longest gap
_LEAD_DECAY = 0.02  # seconds a second


@hot_step
def tolerance(shard: Record, key: Record) -> float:
    """How far a time may move on without being doubted."""
    return float(max(LEAST_STEP, 2.0 * key.longest_gap, 2.0 * shard.stride))


@hot_step
def disorder_limit(rules: Record) -> float:
    """How far from its key's time an event may be, and only be out of order."""
    return float(max(PATIENCE, rules.grace) + rules.window)


@hot_step
def follows_on(shard: Record, key: Record, time: float) -> bool:
    """Whether a time after the key's own fits its habits, or the time that it has been away."""
    if key.gaps < _UNKNOWN_GAPS and shard.sweeps < YOUNG_SWEEPS:
        return True
    idle = 0.0 if shard.stalled else shard.idle
    return bool(time <= max(key.time, shard.clock + idle + key.lead) + tolerance(shard, key))


@hot_step
def is_cut_off(shard: Record, key: Record, time: float, follows: bool) -> bool:
    """Whether the gap up to this time is a step of the key's clock or a stall, not an absence."""
    gap = time - key.time
    if key.gaps < _UNKNOWN_GAPS or gap <= tolerance(shard, key):
        return False
    spans_a_stall = key.time < shard.pause_middle < time and gap > PATIENCE
    return bool(spans_a_stall or (not follows and gap > 2 * tolerance(shard, key)))


@hot_step
def move_on(shard: Record, key: Record, time: float) -> None:
    """Believe a time that is not before the key's own."""
    gap, lag = time - key.time, max(shard.clock + shard.idle - time, 0.0)
    if key.gaps < _UNKNOWN_GAPS:  # it may be a wrong time, which must not push the clock
        key.anchor = time
    kept = max(1 - gap * (1 / _DELAY_MEMORY), 0.0)
    key.delay, key.disorder, key.stray = kept * key.delay, kept * key.disorder, kept * key.stray
    if lag - key.lag > tolerance(shard, key) and not (shard.stalled or time < shard.resumed):
        believed = min(lag - key.lag, 2 * max(key.delay, PATIENCE), _LONGEST_DELAY)
        key.delay = max(key.delay, believed)
    # The records of one report, from a sender that reports seldom, count as one.
    is_seldom = key.longest_gap >= LEAST_STEP
    if gap > (_SAME_REPORT * key.longest_gap if is_seldom else 0.0):
        _learn_gap(key, gap)
    elif not is_seldom:  # more may come with the very same time
        key.least_gap = 0
    key.time, key.lag = time, lag
    key.lead = max(time - shard.clock, key.lead - _LEAD_DECAY * gap)


@hot_step
def _learn_gap(key: Record, gap: float) -> None:
    is_too_short = (
        key.longest_gap >= LEAST_STEP and key.least_gap < _SAME_REPORT * key.longest_gap / 2
    )
    if key.gaps == 0 or gap < key.least_gap or (is_too_short and key.gaps < _UNKNOWN_GAPS):
        key.least_gap = gap
    else:
        key.least_gap += 0.001 * (min(gap, key.longest_gap) - key.least_gap)
    # One outage, or one wrong time, must not pass for a habit.
    if key.gaps < _UNKNOWN_GAPS:
        key.longest_gap = min(max(key.longest_gap, gap), max(10.0 * key.least_gap, PATIENCE))
    else:
        key.longest_gap = max(0.98 * key.longest_gap, min(gap, 2.0 * key.longest_gap))
    key.gaps = min(key.gaps + 1, _UNKNOWN_GAPS)


@hot_step
def note_disorder(key: Record, time: float) -> None:
    """Take a time before the key's own. One stray event must not hold up its alerts for hours."""
    behind = min(key.time - time, PATIENCE)
    key.disorder = max(key.disorder, min(behind, max(key.stray, LEAST_STEP)))
    key.stray = max(key.stray, behind)


@hot_step
def start_from(shard: Record, key: Record, time: float) -> None:
    """Believe a time that has nothing to do with the key's last."""
    key.time, key.lag, key.lead = time, max(shard.clock - time, 0.0), time - shard.clock
    key.away_from, key.anchor = max(shard.clock, time), time


@hot_step
def extends_jump(shard: Record, key: Record, time: float) -> bool:
    reach = max(PATIENCE, tolerance(shard, key))
    # Where events are rarer than they were, a jump goes on by steps like its first.
    onward = max(reach, 2 * (key.jump_from - key.time))
    return bool(key.jump_events and key.jump_from - reach <= time <= key.jump_to + onward)


@hot_step
def has_lasted(shard: Record, key: Record) -> bool:
    """Whether the key's jump is to be believed, although other keys do not share it."""
    return bool(
        key.jump_events >= _EVENTS_TO_BELIEVE
        and key.jump_to - key.jump_from >= _SECONDS_TO_BELIEVE
        and shard.clock - key.jump_clock >= _SECONDS_TO_BELIEVE / 2
    )


@hot_step
def agrees_with_clock(shard: Record, key: Record) -> bool:
    """Whether the shard's clock has come to where the key jumped."""
    ahead = key.jump_to - shard.clock
    if key.jump_to < key.time:
        return bool(abs(ahead) <= tolerance(shard, key))
    return bool(ahead <= tolerance(shard, key))


@hot_step
def claimed(key: Record) -> float:
    """The time that the key puts to the vote: that of its jump, once that is more than a blip."""
    is_firm = key.jump_events >= _EVENTS_TO_VOTE and key.jump_to - key.jump_from >= _SECONDS_TO_VOTE
    return float(key.jump_to if is_firm else key.time)


@hot_step
def vote(key: Record) -> float:
    """The key's guess at the present, which on average is half a gap after its last event."""
    return float(claimed(key) + (key.longest_gap if key.gaps else PATIENCE) / 2)


@hot_step
def run(shard: Record, key: Record) -> float:
    """How much time has passed since the last sweep, as far as this key's events show."""
    if key.jump_events:
        return float(key.jump_to - key.jump_from - (shard.clock - key.jump_clock))
    return float(key.time - key.anchor)


@hot_step
def heard_at(shard: Record, key: Record) -> float:
    """The present, for a key that has just been heard. The clock may have stood still a while."""
    passed = run(shard, key)
    return float(max(shard.clock + (passed if passed > tolerance(shard, key) else 0.0), key.time))


@hot_step
def away_since(shard: Record, key: Record) -> float:
    """The clock from which the key's absence counts. A stall of the input is no part of that."""
    return float(max(key.away_from, shard.resumed))


@hot_step
def time_away(shard: Record, key: Record) -> float:
    """How far the shard's clock has moved since the key was heard."""
    return float(max(shard.clock - away_since(shard, key), 0.0))


@hot_step
def patience(key: Record) -> float:
    """How long to wait for events that the key may yet send."""
    if not key.filled:  # a new shard's clock may be far off, and nothing alerts so soon
        return 2 * PATIENCE
    # The clock may be ahead of the present by half of the voters' gap.
    return float(max(PATIENCE, 1.1 * key.delay + LEAST_STEP) + min(key.longest_gap, PATIENCE) / 2)
