"""Event time, made steady: a clock moves only when two times in a row agree that it should."""

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.engine.kernel import kernel
from stream_detector.engine.keys import KeyTable

_CLOCK, _PREVIOUS, _BASE, _IDLE, _LEAPT_FROM, _DISSENT = range(6)
# This many events in a row from before a leap show that the leap was a sender's mistake.
_DISSENT_TO_RETURN = 100


class KeyClocks:
    """A clock for each key: max(clock, min(this time, the previous time))."""

    def __init__(self, table: KeyTable) -> None:
        self._table = table
        table.declare("clock", 3)

    def advance(self, rows: Ints, times: Floats) -> tuple[Floats, int]:
        """The key's clock at each event (NaN until it has one), and how many events were late."""
        clocks = np.empty(len(rows))
        return clocks, _advance_keys(self._table["clock"], rows, times, clocks)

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
            late += seen == 2 and time < clock
            if seen > 0:
                agreed = min(time, previous)
                clock = agreed if seen == 1 else max(clock, agreed)
            seen = min(seen + 1, 2)
            state[row, 0], state[row, 1], state[row, 2] = clock, time, seen
        clocks[i] = clock if seen == 2 else np.nan
    return late


class ShardClock:
    """One clock for all keys, which windows and silence follow. Ticks add idle time to it.

    A jump of more than `leap` is undone if events then keep coming from before it.
    """

    def __init__(self, table: KeyTable, leap: float) -> None:
        self.leap = leap
        self._state = table.shared["shard_clock"] = np.full(6, -np.inf)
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
        if agreed > clock + leap and clock > -np.inf:
            leapt_from = clock
        dissent = dissent + 1 if leapt_from - leap <= times[i] < clock - leap else 0
        if dissent >= _DISSENT_TO_RETURN:
            clock, base, leapt_from = agreed, agreed, np.inf
        base = max(base, agreed)
        clock = clocks[i] = max(clock, base)
        previous = times[i]
    if len(times):
        state[_CLOCK], state[_PREVIOUS], state[_BASE], state[_IDLE] = clock, previous, base, 0
        state[_LEAPT_FROM], state[_DISSENT] = leapt_from, dissent
