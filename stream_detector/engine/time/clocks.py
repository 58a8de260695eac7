"""Event time, made steady: a clock moves only when two times in a row agree that it should."""

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.jit import kernel
from stream_detector.state.table import KeyTable

_CLOCK, _PREVIOUS, _BASE, _IDLE, _LEAPT_FROM, _DISSENT = range(6)
_LATE_TO_RETURN = 20
# When this many more events are on the far side of a leap than on this one, they are right.
_DISSENT_TO_LEAP = 100
_LEAP_UNDONE = -np.inf  # in place of where it leapt from: the last leap was a mistake


class KeyClocks:
    """A clock for each key: max(clock, min(this time, the previous time)).

    It goes back only when many events in a row say that it is ahead.
    """

    def __init__(self, table: KeyTable) -> None:
        self._table = table
        table.declare("clock", 4)

    def advance(self, rows: Ints, times: Floats) -> tuple[Floats, int]:
        """The key's clock at each event (NaN until it has one), and how many events were late."""
        clocks = np.empty(len(rows))
        return clocks, _advance_keys(self._table["clock"], rows, times, clocks)

    def count_started(self) -> int:
        return int(np.count_nonzero(self._table["clock"][:, 2]))

    def read(self, rows: Ints) -> Floats:
        state = self._table["clock"][rows]
        return np.where(state[:, 2] == 2, state[:, 0], np.nan)


@kernel
def _advance_keys(state: Floats, rows: Ints, times: Floats, clocks: Floats) -> int:
    late = 0
    for i in range(len(rows)):
        row, time = rows[i], times[i]
        clock, previous, seen = state[row, 0], state[row, 1], state[row, 2]
        if not np.isnan(time):
            behind = seen == 2 and time < clock
            late += behind
            state[row, 3] = state[row, 3] + 1 if behind else 0
            if seen > 0:
                agreed = min(time, previous)
                clock = (
                    agreed if seen == 1 or state[row, 3] >= _LATE_TO_RETURN else max(clock, agreed)
                )
            seen = min(seen + 1, 2)
            state[row, 0], state[row, 1], state[row, 2] = clock, time, seen
        clocks[i] = clock if seen == 2 else np.nan
    return late


class ShardClock:
    """One clock for all keys, which windows and silence follow. Ticks add idle time to it.

    A jump of more than `leap` is undone if most events then come from before it, and from then
    on most events have to agree before it jumps.
    """

    def __init__(self, table: KeyTable, leap: float) -> None:
        self.leap = leap
        self._state = table.declare_shared("shard_clock", np.full(6, -np.inf))
        self._state[[_IDLE, _DISSENT]] = 0
        self._state[_LEAPT_FROM] = np.inf

    @property
    def now(self) -> float:
        return float(self._state[_CLOCK])

    def advance(self, times: Floats) -> Floats:
        """The clock after each event; -inf until two have come."""
        clocks = np.empty(len(times))
        _advance_shard(self._state, times, self.leap, clocks)
        return clocks

    def tick(self, seconds: float) -> float:
        state = self._state
        state[[_PREVIOUS, _IDLE]] += seconds
        state[_CLOCK] = max(state[_CLOCK], state[_BASE] + state[_IDLE])
        return self.now

    def trust_last_event(self) -> float:
        """At the end of the input no second event will come to agree with the last one."""
        if self._state[_PREVIOUS] - self.now < self.leap:
            self._state[_CLOCK] = max(self.now, self._state[_PREVIOUS])
        return self.now


@kernel
def _advance_shard(state: Floats, times: Floats, leap: float, clocks: Floats) -> None:
    clock, previous, base, _, leapt_from, dissent = state
    for i in range(len(times)):
        agreed = min(times[i], previous)
        if leapt_from == _LEAP_UNDONE:
            across = times[i] > clock + leap
        else:
            across = leapt_from - leap <= times[i] < clock - leap
        dissent = dissent + 1 if across else max(0, dissent - 1)
        if dissent >= _DISSENT_TO_LEAP:
            leapt_from = clock if leapt_from == _LEAP_UNDONE else _LEAP_UNDONE
            clock, base, dissent = times[i], times[i], 0
        elif agreed <= clock + leap or clock == -np.inf:
            base = max(base, agreed)
        elif leapt_from != _LEAP_UNDONE:
            leapt_from, base = clock, agreed
        clock = clocks[i] = max(clock, base)
        previous = times[i]
    if len(times):
        state[_CLOCK], state[_PREVIOUS], state[_BASE], state[_IDLE] = clock, previous, base, 0
        state[_LEAPT_FROM], state[_DISSENT] = leapt_from, dissent
