"""Groups each key's flagged events into incidents."""

import numpy as np

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.config.alerts import AlertSettings
from stream_detector.engine import spells
from stream_detector.engine.results import Incident, ScoredEvents
from stream_detector.jit import inline, kernel
from stream_detector.models.scores import Status
from stream_detector.state.table import KeyTable

# What an event did, as bits.
OPENS, ALERTS, REBASELINES, RESOLVES = 1, 2, 4, 8

_PARTITION, _OFFSET, _OPENED, _EVENTS, _PEAK, _RUN, _CALM, _LAST_FLAGGED = range(8)
_DESCRIBED = 5


def to_incidents(described: Floats) -> list[Incident]:
    partitions, offsets, opened, events, peaks = described.T[:_DESCRIBED]
    columns = partitions.astype(int), offsets.astype(int), opened, events.astype(int), peaks
    return list(map(Incident, *(column.tolist() for column in columns)))


def quiet_rules(settings: AlertSettings) -> Floats:
    """`persist`; then the calm events and seconds that end an incident, or without times events."""
    quiet = settings.quiet
    untimed = AlertSettings().quiet.events if quiet.events is None else quiet.events
    return np.array([settings.persist, quiet.events or 0, quiet.seconds or 0, untimed], float)


@inline
def is_quiet(rules: Floats, calm: float, elapsed: float) -> bool:
    """Whether this many calm events, over this many seconds, end an incident."""
    _, events, seconds, untimed = rules
    return bool(calm >= untimed if np.isnan(elapsed) else calm >= events and elapsed >= seconds)


class Incidents:
    """Opens a key's incident at `alerts.persist` flags in a row, and ends it when all is quiet."""

    def __init__(self, settings: AlertSettings, table: KeyTable) -> None:
        self._rules, self._table = quiet_rules(settings), table
        table.declare("incidents", 8)
        table.declare("incidents.spells", spells.WIDTH)

    def follow(
        self, rows: Ints, partitions: Ints, offsets: Ints, scored: ScoredEvents
    ) -> tuple[Codes, Floats]:
        """What each event did and, where it did anything, its incident for `to_incidents`."""
        did, described = np.zeros(len(rows), np.int8), np.empty((len(rows), _DESCRIBED))
        events = rows, scored.times, scored.clocks, partitions, offsets
        verdicts = scored.codes, scored.score, scored.rebaselined, scored.flagged
        state, spell_state = self._table["incidents"], self._table["incidents.spells"]
        _follow(state, spell_state, self._rules, events, verdicts, did, described)
        return did, described

    def count_open(self) -> int:
        return int(np.count_nonzero(self._table["incidents"][:, _EVENTS]))

    def describe(self, rows: Ints) -> tuple[list[Incident | None], Floats, Floats]:
        """Each key's open incident, and the flagged events and seconds of its spell."""
        state = self._table.read("incidents", rows)
        open_rows = np.where(state[:, _EVENTS] > 0, rows, -1)
        events, seconds = spells.describe(self._table.read("incidents.spells", open_rows))
        return [each if each.events else None for each in to_incidents(state)], events, seconds

    def clear(self) -> None:
        self._table["incidents"][:] = 0


@kernel
def _follow(
    state: Floats,
    spell_state: Floats,
    rules: Floats,
    events: tuple[Ints, Floats, Floats, Ints, Ints],
    verdicts: tuple[Codes, Floats, Flags, Flags],
    did: Codes,
    described: Floats,
) -> None:
    rows, times, clocks, partitions, offsets = events
    status, score, rebaselined, flagged = verdicts
    persist = rules[0]
    for i in range(len(rows)):
        row = rows[i]
        if status[i] == Status.SKIPPED:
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
            if is_quiet(rules, state[row, _CALM], clocks[i] - state[row, _LAST_FLAGGED]):
                did[i] |= RESOLVES
        if did[i]:
            for j in range(_DESCRIBED):
                described[i, j] = state[row, j]
        if did[i] & RESOLVES:
            state[row, _EVENTS] = 0
