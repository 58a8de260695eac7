"""What is kept of event time, for each key and for the shard, and the rules that it goes by."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats, Ints
from stream_detector.config import Settings
from stream_detector.jit import Record, hot_step
from stream_detector.models.base import as_record

PATIENCE = 315.0  # seconds for which any sender may be held up: five minutes, and some jitter
LEAST_STEP = 15.0  # seconds by which a time may always move on, without being doubted
PARTITIONS = 128  # that are told apart; further ones share their entries
_EMPTY_WINDOWS = 4  # with the one in which a key stops, five alerts
_YOUNG_WINDOWS = 10
_SPARE_SLOTS = 12

# Times are the key's own, unless they are said to be on the shard's clock.
KEY = np.dtype(
    [
        ("time", np.float64),  # the latest that is believed
        ("heard", np.float64),  # the clock at its last event
        ("away_from", np.float64),  # the same, or later if the clock was behind the present
        ("lag", np.float64),  # of its last event behind the clock
        ("lead", np.float64),  # how far ahead of the clock it is when it is punctual
        ("anchor", np.float64),  # what its time would have been at the last sweep
        ("present_from", np.float64),  # its time when it last came back from an absence
        ("jump_from", np.float64),  # with `jump_to`, a run of times that are not yet believed
        ("jump_to", np.float64),
        ("jump_clock", np.float64),  # when that began
        ("warn_at", np.float64),  # the clock at which to say that it is ahead
        ("expires", np.float64),  # the clock at which its incidents end, if it stays away
        ("window", np.float64),  # the number of the oldest that is open, counted from the epoch
        ("first_window", np.float64),
        ("last_filled", np.float64),  # the last that was closed with events in it
        ("cut_from", np.float64),  # with `cut_to`, the windows on each side of a break in its time
        ("cut_to", np.float64),
        ("offset", np.int64),  # with `partition`, of its last event
        ("offset_before", np.int64),  # the same before a jump; -1 if it was not watched
        ("dropped", np.int64),  # events
        ("partition", np.int64),
        ("partition_before", np.int64),
        ("least_gap", np.float32),  # with `longest_gap`, between its recent events
        ("longest_gap", np.float32),
        ("delay", np.float32),  # the longest for which it has lately been held up
        ("disorder", np.float32),  # the farthest that its events have lately been out of order
        ("stray", np.float32),  # the same, if it has happened only once
        ("usual_empties", np.float32),  # empty windows between two that have events
        ("empties", np.int32),  # that have been made since the last with events
        ("filled", np.int32),  # windows that were closed with events
        ("era", np.int32),  # how often its time has been set back
        ("gaps", np.int32),  # that have been measured
        ("jump_events", np.int32),
        ("next_awake", np.int32),  # 1 + a row, or 0
        ("started", np.bool_),
        ("awake", np.bool_),  # it is on the list of keys that a sweep visits
        ("present", np.bool_),  # it has been heard lately
        ("votes", np.bool_),  # and has been for a while
        ("past_goal", np.bool_),
        ("watched", np.bool_),  # for silence
        ("silent", np.bool_),
        ("spread", np.bool_),  # over more than one partition
        ("ahead", np.bool_),
    ],
    align=True,
)
SHARD = np.dtype(
    [
        ("clock", np.float64),
        ("goal", np.float64),  # the next sweep comes when most voters have reached this
        ("idle", np.float64),  # seconds of ticks since the last event
        ("began", np.float64),  # the clock at the first event, or when it last went back
        ("stride", np.float64),  # the longest recent time between the shard's events
        ("first_stride", np.float64),  # the longest of all, while the shard is new
        ("resumed", np.float64),  # no absence counts from before this
        ("stalled_at", np.float64),  # the clock when a stall was last told of
        ("pause_middle", np.float64),  # of the last time that the input had stopped
        ("slowest", np.float64),  # the time of the busy partition that is most behind; or inf
        ("expiry_due", np.float64),
        ("newest", np.float64),  # with the next two, since the last sweep
        ("pause", np.float64),  # the longest time with no event
        ("passing_run", np.float64),  # how far the times of keys that do not vote have moved
        ("passing_time", np.float64),  # with `passing_row`, of the last event of such a key
        ("passing_row", np.int64),
        ("offset", np.int64),  # with `partition`, of the last event that was believed
        ("partition", np.int64),
        ("partitions", np.int64),
        ("sweeps", np.int64),
        ("events", np.int64),  # since the last
        ("far_behind", np.int64),  # those of them that were
        ("spent", np.int64),  # of the allowance of empty windows
        ("voters", np.int64),
        ("past_goal", np.int64),
        ("awake", np.int64),
        ("first_awake", np.int64),  # with the next three, 1 + a row, or 0
        ("last_awake", np.int64),
        ("visiting", np.int64),
        ("visited", np.int64),
        ("started", np.bool_),
        ("stalled", np.bool_),
    ],
    align=True,
)
PARTITION = np.dtype(
    [
        ("time", np.float64),
        ("longest_gap", np.float64),
        ("unsteady", np.float64),  # the clock when many of its keys were last out of step
        ("keys", np.int32),  # that vote
        ("out_of_step", np.int32),
    ]
)
SLOT = np.dtype([("window", np.float64), ("events", np.int64)])  # free when it has no events


class News(IntEnum):
    """What an entry of the log is about."""

    SILENCE = 0
    STALL = 1
    AHEAD = 2
    DROP = 3


ENTRY = np.dtype(
    [
        ("news", np.int64),
        ("row", np.int64),
        ("position", np.int64),
        ("partition", np.int64),
        ("offset", np.int64),
        ("since", np.float64),
        ("amount", np.float64),  # seconds; for a drop, events
    ]
)
CLOSED = np.dtype(
    [("row", np.int64), ("position", np.int64), ("era", np.int64), ("start", np.float64)]
)
# What one call of a kernel has come to.
PROGRESS = np.dtype([("position", np.int64), ("closed", np.int64), ("entries", np.int64)])


class Times(NamedTuple):
    """All that the kernels work on."""

    rules: Record
    shard: Record
    partitions: NDArray[Any]
    keys: NDArray[Any]
    slots: NDArray[Any]  # key, slot
    totals: Floats  # key, slot, measure: how many values, and their sum, minimum or maximum
    digests: Floats  # key, slot, digest
    measures: NDArray[Any]
    progress: Record
    closed: NDArray[Any]
    values: Floats  # of the closed windows
    log: NDArray[Any]
    votes: Floats  # room to work in


class Arrivals(NamedTuple):
    """A batch of events."""

    rows: Ints
    times: Floats
    measures: Floats
    partitions: Ints
    offsets: Ints
    positions: Ints


def count_slots(settings: Settings) -> int:
    """A key's open windows: those in their grace, this one, the next, and some that must wait."""
    if not (length := settings.input.window):
        return 0
    waiting = min(math.ceil(PATIENCE / length) - 1, _SPARE_SLOTS)
    return math.ceil(settings.input.grace_seconds / length) + 2 + max(waiting, 1)


def rules_of(settings: Settings) -> NDArray[Any]:
    source, silence = settings.input, settings.alerts.silence
    sweep = min((source.window or math.inf) / 2, (silence or math.inf) / 16)
    return as_record(
        window=float(source.window or 0),
        grace=float(source.grace_seconds),
        fixed_grace=source.grace is not None,
        # How long one key must go on before the clock follows it, when most have stopped.
        survivors_wait=min(math.inf if source.grace is None else source.grace, PATIENCE + 60),
        silence=float(silence or 0),
        sweep=min(sweep, 5.0),  # seconds from one to the next
        rare_sweep=min(sweep, 30.0),  # the same, where keys are many and events few
        has_zeros=any(each.aggregate in ("count", "sum") for each in settings.measures),
        empties=max(_EMPTY_WINDOWS, settings.alerts.persist),
        young=min(_YOUNG_WINDOWS, settings.model.warmup_events(len(source.features)) // 2),
        keys_move=False,  # between shards, so that none is taken as absent
        accept_after=float(settings.alerts.accept_after),
    )


def new_shard() -> NDArray[Any]:
    shard = np.zeros(1, SHARD)
    shard["resumed"] = shard["pause_middle"] = shard["stalled_at"] = -np.inf
    shard["slowest"] = shard["expiry_due"] = np.inf
    return shard


def new_partitions() -> NDArray[Any]:
    partitions = np.zeros(PARTITIONS, PARTITION)
    partitions["time"] = partitions["unsteady"] = -np.inf
    return partitions


def link_awake(keys: NDArray[Any], shard: NDArray[Any]) -> None:
    """Make the list of awake keys anew, and count them and their votes."""
    links = np.flatnonzero(keys["awake"]) + 1
    keys["next_awake"][links - 1] = np.append(links[1:], 0)[: len(links)]
    shard["first_awake"], shard["last_awake"] = links[[0, -1]] if len(links) else (0, 0)
    shard["awake"] = len(links)
    shard["voters"] = np.count_nonzero(keys["votes"])
    shard["past_goal"] = np.count_nonzero(keys["past_goal"])


@hot_step
def note(
    times: Times, news: News, row: int, origin: tuple[int, int], since: float, amount: float
) -> None:
    """Add to the log. `origin` is a partition and an offset."""
    entry = times.log[times.progress.entries]
    entry.news, entry.row, entry.position = news.value, row, times.progress.position
    entry.partition, entry.offset = origin
    entry.since, entry.amount = since, amount
    times.progress.entries += 1
