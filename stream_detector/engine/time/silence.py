"""Notices warm keys that stop sending, by the shard's clock."""

import math
from collections.abc import Iterator

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.engine.results import KeyedEvents, Kind, Notice
from stream_detector.jit import inline, kernel
from stream_detector.state.table import KeyTable

_CHECKS_PER_LIMIT = 16  # each check visits every key, so an alert may be 1/16 of the limit late
_HEARD, _WARM_SINCE, _WARM, _WATCHED, _PARTITION, _OFFSET = range(6)
_LAST_ROW, _LAST_TIME, _LAST_PARTITION, _LAST_OFFSET, _DEFERRED, _CLOCK = range(6)
_Events = tuple[Ints, Floats, Floats, Ints, Ints]


class Silence:
    """Reports a warm key once, when nothing has been heard from it for `limit` seconds."""

    def __init__(self, limit: float, table: KeyTable, leap: float) -> None:
        self._limit, self._table, self._leap = limit, table, leap
        table.declare("silence", 6)
        self._shard = table.declare_shared("silence.shard", np.array([-1, 0, 0, 0, 0, -math.inf]))

    def mark_warm(self, rows: Ints, clocks: Floats) -> None:
        """These rows were scored, at these readings of the shard's clock."""
        state = self._table["silence"]
        new = np.flatnonzero(state[rows, _WARM] == 0)[::-1]  # reversed, so that the earliest wins
        state[rows[new], _WARM_SINCE], state[rows[new], _WARM] = clocks[new], 1

    def hear(self, heard: KeyedEvents, clocks: Floats) -> Iterator[Notice]:
        """Take events (a negative row only moves the clock) and yield the keys that fall silent."""
        state, shard = self._table["silence"], self._shard
        checks = np.floor(np.append(shard[_CLOCK], clocks) * (_CHECKS_PER_LIMIT / self._limit))
        due = checks[1:] > checks[:-1]
        done, events = 0, (heard.rows, heard.times, clocks, heard.partitions, heard.offsets)
        while done < len(clocks):
            done = _hear(state, shard, self._limit, self._leap, events, due, done)
            if done < len(clocks):
                now, position = float(clocks[done]), int(heard.positions[done])
                overdue = _overdue(state, now - self._limit)
                for row, key in zip(overdue.tolist(), self._table.keys_at(overdue), strict=True):
                    state[row, _WATCHED] = 0
                    source = int(state[row, _PARTITION]), int(state[row, _OFFSET])
                    since = float(state[row, _HEARD])
                    yield Notice(Kind.SILENCE, key, now, position, source, silent_since=since)

    def since(self, rows: Ints) -> Floats:
        """When each key was last heard, if it has been reported and not heard again; or NaN."""
        state = self._table.read("silence", rows)
        just_heard = rows == self._shard[_LAST_ROW]  # its event may be waiting its turn
        silent = (state[:, _WARM] > 0) & (state[:, _WATCHED] == 0) & ~just_heard
        return np.where(silent, state[:, _HEARD], np.nan)

    def reported(self) -> tuple[Ints, Floats]:
        """The rows of all keys that are silent, and when each was last heard."""
        state = self._table["silence"]
        rows = np.flatnonzero((state[:, _WATCHED] == 0) & (state[:, _WARM] > 0))
        heard = self.since(rows)
        return rows[~np.isnan(heard)], heard[~np.isnan(heard)]

    def forget(self, rows: Ints) -> None:
        if self._shard[_LAST_ROW] in rows:
            self._shard[_LAST_ROW] = -1


@kernel
def _overdue(state: Floats, deadline: float) -> Ints:
    rows = np.empty(len(state), np.int64)
    count = 0
    for row in range(len(state)):
        was_warm = state[row, _WARM] and state[row, _WARM_SINCE] <= state[row, _HEARD]
        if state[row, _WATCHED] and was_warm and state[row, _HEARD] < deadline:
            rows[count] = row
            count += 1
    return rows[:count]


@kernel
def _hear(
    state: Floats, shard: Floats, limit: float, leap: float, events: _Events, due: Flags, first: int
) -> int:
    """Returns how far it got: it stops before an event at which some key is overdue."""
    rows, times, clocks, partitions, offsets = events
    for i in range(first, len(rows)):
        clock, row, last = clocks[i], rows[i], int(shard[_LAST_ROW])
        jump = clock - shard[_CLOCK]
        if leap < abs(jump) < np.inf:
            # One sender's word is not enough to say that all the others were silent so long.
            for other in range(len(state)):
                if other != last or jump < 0:
                    state[other, _HEARD] += jump
                if state[other, _WARM_SINCE] <= shard[_CLOCK] and (other != last or jump < 0):
                    state[other, _WARM_SINCE] += jump
            shard[_CLOCK] = clock
        if due[i] and len(_overdue(state, clock - limit)):
            return i
        if last >= 0:  # the clock trails by one event, and can now vouch for that event's time
            state[last, _HEARD] = max(state[last, _HEARD], min(shard[_LAST_TIME], clock))
            if shard[_DEFERRED]:
                _watch(state, last, shard[_LAST_PARTITION], shard[_LAST_OFFSET])
        shard[_CLOCK], shard[_LAST_ROW], shard[_LAST_TIME] = clock, row, times[i]
        shard[_LAST_PARTITION], shard[_LAST_OFFSET] = partitions[i], offsets[i]
        # An event that ends a long gap waits its turn, so that the gap is reported, and once.
        shard[_DEFERRED] = times[i] > clock + limit
        if row >= 0 and not shard[_DEFERRED]:
            state[row, _HEARD] = clock
            _watch(state, row, partitions[i], offsets[i])
    return len(rows)


@inline
def _watch(state: Floats, row: int, partition: float, offset: float) -> None:
    state[row, _WATCHED], state[row, _PARTITION], state[row, _OFFSET] = 1, partition, offset
