"""What is kept of a key's incidents, and the rules that they go by."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.config import Settings
from stream_detector.config.alerts import AlertSettings
from stream_detector.engine.incidents.spells import SPELL_FIELDS
from stream_detector.jit import Record, hot_step
from stream_detector.models.base import as_record
from stream_detector.state.table import State

SLOTS = 3  # incidents that a key may have open at once. A further fault then joins one of them

KEY = np.dtype(
    [
        ("last_flagged", np.float64),  # the key's clock then
        ("unflagged", np.int32),  # events since then
        ("run", np.int32),  # of flagged events, for `persist`
        ("used", np.int8),  # slots
        ("troubled", np.bool_),  # an incident is open, or the flags have not stopped since one was
        *SPELL_FIELDS,
    ]
)
# Those in users' units are for telling people. The others are offsets, as in `ranges`.
INCIDENT = np.dtype(
    [
        ("serial", np.int32),  # higher for a newer one; 0 for a free slot
        ("partition", np.int32),
        ("offset", np.int64),
        ("opened", np.float64),
        ("events", np.int64),  # flagged; 0 while it is only a change smaller than `min_change`
        ("peak", np.float64),
        ("feature", np.int16),
        ("pattern", np.int8),
        ("nested", np.bool_),  # an older incident has the same feature
        ("gradual", np.bool_),  # it began as a change too small for one value to show
        ("overdue", np.bool_),  # at the last event, it had lasted for `alerts.accept_after`
        ("value", np.float64),  # with the next three, in users' units
        ("recent", np.float64),  # the average of its latest values
        ("low", np.float32),
        ("high", np.float32),
        ("below", np.float32),  # with `above`, the bounds that the feature has left
        ("above", np.float32),
        ("level", np.float32),  # the feature's recent average
        ("reach", np.float32),  # its farthest recent value
        ("farthest", np.float32),  # the size of the level when it last moved away
        ("least", np.float32),  # the size of level that is worth telling
        ("gap", np.float32),  # the usual events from one sign of the fault to the next
        ("age", np.int32),  # in events, as are the next three
        ("calm", np.int32),  # since the last sign of the fault
        ("unflagged", np.int32),
        ("unmoved", np.int32),
        ("last_flagged", np.float64),  # the key's clock then
        ("moved", np.float64),
        ("watched", np.float64),  # when a change smaller than `min_change` was first seen
    ]
)


class KeyIncidents(NamedTuple):
    """One key's part of the three arrays."""

    key: Record
    slots: NDArray[Any]
    ranges: NDArray[Any]


def quiet_rules(settings: AlertSettings) -> dict[str, float]:
    quiet = settings.quiet
    untimed = AlertSettings().quiet.events if quiet.events is None else quiet.events
    return {
        "persist": settings.persist,
        "quiet_events": float(quiet.events or 0),
        "quiet_seconds": float(quiet.seconds or 0),
        "quiet_untimed": float(untimed or 0),
    }


def incident_rules(settings: Settings) -> NDArray[Any]:
    return as_record(
        accept_after=settings.alerts.accept_after,
        accept_untimed=settings.model.untimed("hold"),
        every=settings.alerts.mode == "events",
        **quiet_rules(settings.alerts),
    )


@hot_step
def has_left(incident: Record, offset: float) -> bool:
    """Whether this is outside the bounds that the incident's feature left."""
    return bool(offset < incident.below or offset > incident.above)


@hot_step
def is_quiet(rules: Record, events: float, seconds: float) -> bool:
    """Whether this many events with no flag, over this many seconds, are `alerts.quiet`."""
    if math.isnan(seconds):
        return bool(events >= rules.quiet_untimed)
    return bool(events >= rules.quiet_events and seconds >= rules.quiet_seconds)


def from_format_1(state: State) -> State:
    """Format 1 had one incident for a key, which remembered no range. It ends when all is quiet."""
    state = dict(state)
    partition, offset, opened, events, peak, run, calm, last_flagged = state.pop("incidents").T
    keys, slots = np.zeros(len(events), KEY), np.zeros((len(events), SLOTS), INCIDENT)
    is_open, first = events > 0, slots[:, 0]
    known = {"partition": partition, "offset": offset, "opened": opened, "events": events}
    known |= {"peak": peak, "calm": calm, "unflagged": calm, "last_flagged": last_flagged}
    known |= dict.fromkeys(
        ["value", "recent", "low", "high", "below", "above", "level", "moved"], np.nan
    )
    for name, column in known.items():
        first[name] = np.where(is_open, column, 0)
    first["serial"] = keys["used"] = keys["troubled"] = is_open
    keys["run"], keys["unflagged"], keys["last_flagged"] = run, calm, last_flagged
    for (name, _), column in zip(SPELL_FIELDS, state.pop("incidents.spells").T, strict=True):
        keys[name] = column
    return state | {"incidents.key": keys, "incidents.slots": slots}
