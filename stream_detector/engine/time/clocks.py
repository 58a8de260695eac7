"""The time that a model goes by without windows. It moves only when two times in a row agree."""

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.jit import kernel
from stream_detector.state.table import KeyTable

_LATE_TO_RETURN = 20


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
