"""Notices a feature or a `where` field that the events have stopped having.

Either would go unseen: the event is scored on its other features, or skipped by the filter.
"""

from dataclasses import dataclass

import numpy as np

from stream_detector.arrays import Flags, Ints, Repeats
from stream_detector.config import Settings
from stream_detector.config.input import SERIES_KIND
from stream_detector.errors import did_you_mean
from stream_detector.events.extract import Events
from stream_detector.events.paths import fields_in
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Column, Records, Table

# In events. The short run is enough where a near name has come in the field's place.
_SHORT_RUN, _LONG_RUN, _LONGEST_RUN = 100, 1000, 1_000_000
_TIMES_USUAL = 10


@dataclass(slots=True)
class _Presence:
    """How one field has come and gone. Positions count the events in which it is looked for."""

    events: int = 0
    last_seen: int = -1
    longest_gap: int = 0
    first_lack: int | None = None
    last_lack: int = -1
    lacks: int = 0  # since `example` was taken
    usual_names: frozenset[str] = frozenset()  # of the first that had it
    example: bytes = b"{}"  # a recent event without it

    def add(self, table: Table, positions: Ints, absent: Flags | None) -> None:
        """`absent` has an entry for each of `positions`, or is None if the field is in all."""
        start, self.events = self.events, self.events + len(positions)
        if absent is None and self.last_seen == start - 1 >= 0:
            self.last_seen = self.events - 1
            return
        absent = np.zeros(len(positions), np.bool_) if absent is None else absent
        seen, lacking = np.flatnonzero(~absent), np.flatnonzero(absent)
        if len(seen):
            if self.last_seen < 0:
                self.usual_names = frozenset(fields_in(table.event(int(positions[seen[0]]))))
            gaps = np.diff(seen, prepend=self.last_seen - start) - 1
            self.longest_gap = max(self.longest_gap, int(gaps.max()))
            self.last_seen = start + int(seen[-1])
        if len(lacking):
            if self.first_lack is None:
                self.first_lack = start + int(lacking[0])
            self.last_lack, self.lacks = start + int(lacking[-1]), self.lacks + len(lacking)
            if self.lacks >= _SHORT_RUN:
                self.example, self.lacks = table.event(int(positions[lacking[-1]])), 0

    @property
    def gap(self) -> int:
        """How many of the latest events lack it."""
        return self.events - 1 - self.last_seen

    def is_gone(self, least: int) -> bool:
        return self.gap >= min(max(least, _TIMES_USUAL * self.longest_gap), _LONGEST_RUN)

    @property
    def is_fading(self) -> bool:
        """Whether every event used to have it, and lately some do not."""
        was_in_all = (self.first_lack or 0) >= _SHORT_RUN
        return was_in_all and self.events - self.last_lack <= _LONG_RUN


def watched_fields(settings: Settings) -> dict[str, str]:
    """Each with the setting that names it. Without its key or time, an event is rejected."""
    source = settings.input
    fields = plan_fields(settings).fields.items()
    return {
        name: setting
        for name, setting in fields
        if name not in (*source.key, *source.time_fields, SERIES_KIND)
    }


class FieldWatch:
    """Follows which events have each field. It changes no result, and nothing of it is stored."""

    def __init__(self, settings: Settings) -> None:
        self._named, self._watched = set(plan_fields(settings).fields), watched_fields(settings)
        self._filters = {condition.field for condition in settings.input.where}
        # Any other, such as an error's code that is counted, may rightly never have come.
        self._needed = {m.field for m in settings.measures if m.aggregate != "count"} | {
            field
            for field, comparisons in settings.input.where
            if any(comparison.operator not in ("!=", "!~") for comparison in comparisons)
        }
        self._fields = {name: _Presence() for name in self._watched}

    def observe(self, records: Records, events: Events) -> None:
        table = records.table
        is_decoded = np.ones(len(table), np.bool_)
        is_decoded[[*table.rejections, *table.empty]] = False
        is_wanted = events.used.copy()
        is_wanted[list(events.rejections)] = True
        decoded, wanted = np.flatnonzero(is_decoded), np.flatnonzero(is_decoded & is_wanted)
        for name, presence in self._fields.items():
            # Records that `where` leaves out owe us none of the other fields.
            positions = decoded if name in self._filters else wanted
            column = table.columns.get(name)
            if column is not None and len(positions):
                absent = _absent(column)
                presence.add(table, positions, None if absent is None else absent[positions])

    def missing(self) -> dict[str, str]:
        """The fields that are missing now, each with a message; "" if it has never been seen."""
        found = {}
        for name, presence in self._fields.items():
            if presence.last_seen < 0:
                if name in self._needed and presence.is_gone(_LONG_RUN):
                    found[name] = ""
            elif message := self._explain(name, presence):
                found[name] = message
        return found

    def _explain(self, name: str, presence: _Presence) -> str | None:
        if not (presence.is_gone(_SHORT_RUN) or presence.is_fading):
            return None
        names = fields_in(presence.example)
        others = [other for other in names if other not in self._named]
        new = [other for other in others if other not in presence.usual_names]
        hint = "" if name in names else did_you_mean(name, new)
        start = f'{self._watched[name]} names "{name}", but'
        if presence.is_gone(_SHORT_RUN if hint else _LONG_RUN):
            hint = hint or (f" New in them: {', '.join(new[:5])}." if new else "")
            hint = hint or did_you_mean(name, others)
            return f"{start} the last {presence.gap:,} events have not had it.{hint}"
        if hint and presence.is_fading:
            return f"{start} some events no longer have it.{hint}"
        return None


def _absent(column: Column) -> Flags | None:
    """None if no value is missing, which is quick to see."""
    if isinstance(column, np.ndarray):
        absent: Flags = np.isnan(column)
        return absent if absent.any() else None
    if None not in (column.distinct if isinstance(column, Repeats) else column):
        return None
    return np.array([value is None for value in column], np.bool_)
