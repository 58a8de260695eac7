"""Groups each key's flagged events into incidents."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.config.alerts import AlertSettings
from stream_detector.engine import spells
from stream_detector.jit import kernel
from stream_detector.models.scores import Scores, Status
from stream_detector.state.table import KeyTable

# What an event did, as bits.
OPENS, ALERTS, REBASELINES, RESOLVES = 1, 2, 4, 8

_PARTITION, _OFFSET, _OPENED, _EVENTS, _PEAK, _RUN, _CALM, _LAST_FLAGGED = range(8)
_DESCRIBED = 5
_SKIPPED = int(Status.SKIPPED)


class Incident(Struct, gc=False):
    partition: int  # with `offset`, where its opening event is stored
    offset: int
    opened: float  # the time of that event
    events: int  # flagged so far
    peak: float  # the highest score so far


def _incidents(described: Floats) -> list[Incident]:
    partitions, offsets, opened, events, peaks = described.T
    columns = partitions.astype(int), offsets.astype(int), opened, events.astype(int), peaks
    return list(map(Incident, *(column.tolist() for column in columns)))


class Steps(NamedTuple):
    did: Codes
    described: Floats  # filled only where `did` is not 0

    def incidents(self, positions: Ints) -> list[Incident]:
        return _incidents(self.described[positions])


class Incidents:
    def __init__(self, settings: AlertSettings, table: KeyTable) -> None:
        quiet = settings.quiet
        untimed = AlertSettings().quiet.events if quiet.events is None else quiet.events
        self._rules = np.array(
            [settings.persist, quiet.events or 0, quiet.seconds or 0, untimed], float
        )
        self._table = table
        table.declare("incidents", 8)
        table.declare("incidents.spells", spells.WIDTH)

    def follow(
        self,
        rows: Ints,
        times: Floats,
        clocks: Floats,
        partitions: Ints,
        offsets: Ints,
        scores: Scores,
        flagged: Flags,
    ) -> Steps:
        steps = Steps(np.zeros(len(rows), np.int8), np.empty((len(rows), _DESCRIBED)))
        _follow(
            self._table["incidents"],
            self._table["incidents.spells"],
            self._rules,
            *(rows, times, clocks, partitions, offsets),
            *(scores.status, scores.score, scores.rebaselined, flagged),
            *steps,
        )
        return steps

    def open_rows(self) -> Ints:
        return np.flatnonzero(self._table["incidents"][:, _EVENTS])

    def are_open(self, rows: Ints) -> Flags:
        """A negative row has no incident."""
        found = rows >= 0
        found[found] = self._table["incidents"][rows[found], _EVENTS] > 0
        return found

    def spells(self, rows: Ints) -> spells.Spells:
        return spells.describe(self._table["incidents.spells"], rows, self.are_open(rows))

    def of(self, row: int) -> Incident | None:
        """The key's open incident."""
        state = self._table["incidents"][row]
        return _incidents(state[None, :_DESCRIBED])[0] if state[_EVENTS] else None

    def clear(self) -> None:
        self._table["incidents"][:] = 0


@kernel
def _follow(
    state: Floats,
    spell_state: Floats,
    rules: Floats,
    rows: Ints,
    times: Floats,
    clocks: Floats,
    partitions: Ints,
    offsets: Ints,
    status: Codes,
    score: Floats,
    rebaselined: Flags,
    flagged: Flags,
    did: Codes,
    described: Floats,
) -> None:
    persist, quiet_events, quiet_seconds, quiet_untimed = rules
    for i in range(len(rows)):
        row = rows[i]
        if status[i] == _SKIPPED:
            continue
        state[row, _RUN] = state[row, _RUN] + 1 if flagged[i] else 0
        if not state[row, _EVENTS]:
            if state[row, _RUN] < persist:
                continue
            did[i] = OPENS
            state[row, _PARTITION], state[row, _OFFSET] = partitions[i], offsets[i]
            state[row, _OPENED], state[row, _PEAK] = times[i], 0
        spells.follow(spell_state, row, did[i] == OPENS, flagged[i], clocks[i])
        if rebaselined[i]:  # with no incident, nobody was told of the change that has now settled
            did[i] |= REBASELINES
        if flagged[i]:
            did[i] |= ALERTS
            state[row, _EVENTS] += 1
            state[row, _PEAK] = max(state[row, _PEAK], score[i])
            state[row, _CALM], state[row, _LAST_FLAGGED] = 0, clocks[i]
        else:
            state[row, _CALM] += 1
            if clocks[i] < state[row, _LAST_FLAGGED]:  # the key's clock has been set back
                state[row, _LAST_FLAGGED] = clocks[i]
            calm, elapsed = state[row, _CALM], clocks[i] - state[row, _LAST_FLAGGED]
            untimed = np.isnan(elapsed)
            if (
                calm >= quiet_untimed
                if untimed
                else calm >= quiet_events and elapsed >= quiet_seconds
            ):
                did[i] |= RESOLVES
        if did[i]:
            for j in range(_DESCRIBED):
                described[i, j] = state[row, j]
        if did[i] & RESOLVES:
            state[row, _EVENTS] = 0
