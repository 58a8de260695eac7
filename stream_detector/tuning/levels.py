"""Which events would alert, and which would open an incident, at every ε at once.

Lowering the cutoff never ends an incident sooner. So each event has one level under which it
alerts, and one under which an incident is already open when it arrives. Between the two, it
opens one. The tests hold this to what `engine.incidents` does at each ε.

Where a change lasts, the engine also goes by values, which are not kept here. Its own steps at the
settings' ε stand in: which events held an incident open, and which opened a further one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats
from stream_detector.config.alerts import AlertSettings
from stream_detector.engine.incidents.state import is_quiet, quiet_rules
from stream_detector.engine.results import IncidentStep
from stream_detector.jit import kernel
from stream_detector.models.base import as_record
from stream_detector.tuning.selection import AlarmCurve

Indexes = NDArray[np.int32]


class EventsByKey(NamedTuple):
    """The events of key number r, in order, are at `order[starts[r] : starts[r + 1]]`."""

    order: Indexes
    starts: Indexes

    @classmethod
    def sort(cls, rows: Indexes, keys: int) -> "EventsByKey":
        """`rows` has the number of each event's key."""
        starts = np.append(0, np.bincount(rows, minlength=keys).cumsum())
        # Row above, position below: sorting these is several times as fast as a stable argsort.
        pairs = rows.astype(np.int64) << 32
        pairs |= np.arange(len(rows), dtype=np.int32)
        pairs.sort()
        return cls(pairs.astype(np.int32), starts.astype(np.int32))

    def of(self, row: int) -> Indexes:
        return self.order[self.starts[row] : self.starts[row + 1]]


class Levels(NamedTuple):
    """For each event, the two cutoffs at which its fate changes."""

    alerts: Floats  # the event alerts when the cutoff is under this
    joins: Floats  # an incident is already open when the cutoff is under this

    def incidents(self, among: Flags) -> AlarmCurve:
        """Those that are opened by these events."""
        opens = among & (self.joins < self.alerts)
        return AlarmCurve(self.alerts[opens], self.joins[opens])


def alert_levels(
    by_key: EventsByKey, levels: Floats, clocks: Floats, steps: Codes, settings: AlertSettings
) -> Levels:
    """`levels` is -inf for an event that is never flagged."""
    result = Levels(np.empty(len(levels)), np.empty(len(levels)))
    _follow(by_key, as_record(**quiet_rules(settings)), levels, clocks, steps, result)
    return result


@kernel
def _follow(
    by_key: EventsByKey,
    all_rules: NDArray[Any],
    levels: Floats,
    clocks: Floats,
    steps: Codes,
    result: Levels,
) -> None:
    order, starts = by_key
    alerts, joins = result
    rules = all_rules[0]
    persist = rules.persist
    # The events that could still hold an incident open, with falling levels.
    holding = np.empty(len(order), np.int32)
    for row in range(len(starts) - 1):
        first = end = 0
        for k in range(starts[row], starts[row + 1]):
            i = order[k]
            joins[i] = alerts[order[holding[first]]] if first < end else -np.inf
            if steps[i] & IncidentStep.OPENS_ANOTHER:
                joins[i] = -np.inf
            run = levels[i] if k - starts[row] + 1 >= persist else -np.inf
            back = 1
            while back < persist and run > joins[i]:
                run = min(run, levels[order[k - back]])
                back += 1
            alerts[i] = min(levels[i], max(run, joins[i]))
            while first < end and alerts[order[holding[end - 1]]] <= alerts[i]:
                end -= 1
            while first < end and not steps[i] & IncidentStep.HOLDS:
                calm, elapsed = k - holding[first], clocks[i] - clocks[order[holding[first]]]
                if not is_quiet(rules, calm, elapsed):
                    break
                first += 1
            holding[end] = k
            end += 1
