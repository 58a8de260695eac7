"""A shard's incidents: their arrays, and the notices that come of them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.engine.features import Features
from stream_detector.engine.incidents import spells
from stream_detector.engine.incidents.kernel import News, follow_batch, new_log
from stream_detector.engine.incidents.ranges import RANGE
from stream_detector.engine.incidents.state import INCIDENT, KEY, SLOTS, incident_rules
from stream_detector.engine.results import (
    Incident,
    KeyedEvents,
    Kind,
    Levels,
    Notice,
    Resolution,
    ScoredEvents,
    Verdicts,
)
from stream_detector.models.combine import overlay
from stream_detector.models.scores import Explanations, Pattern
from stream_detector.state.table import Bound, KeyTable

_RESOLUTIONS = {News.RECOVERED: Resolution.RECOVERED, News.EXPIRED: Resolution.EXPIRED}
_LOG_ROOM = 4096


class Incidents:
    """Opens an incident at `alerts.persist` flags in a row, and keeps it until the key recovers."""

    def __init__(self, settings: Settings, features: Features, table: KeyTable) -> None:
        width = len(settings.input.features)
        self._rules, self._offsets = incident_rules(settings), np.empty(width)
        self._features, self._table, self._log = features, table, new_log(_LOG_ROOM)
        self._state = table.scope("incidents")
        self._state.declare("key", dtype=KEY)
        self._state.declare("slots", SLOTS, dtype=INCIDENT)
        self._state.declare("ranges", width, dtype=RANGE)

    def follow(self, events: KeyedEvents, verdicts: Verdicts, notify: bool) -> list[Notice]:
        """Fills in the entries' `steps`. A change that has crept past `min_change` is flagged."""
        scored, modelled, seasonal, still_broken, small_changes, cutoff = verdicts
        arrays = self._rules, self._offsets, *self._state.arrays("key", "slots", "ranges")
        places = events.rows, events.partitions, events.offsets, scored.times, scored.clocks
        judged = scored.codes, scored.score, scored.flagged, scored.rebaselined, scored.steps
        values = scored.values, modelled, modelled if seasonal is None else modelled - seasonal
        why = scored.explanations
        reasons = why.positions, why.rows, float(cutoff), *small_changes
        notices, done, log = list[Notice](), 0, self._log
        while done < len(scored):
            log.used[0] = 0
            done = follow_batch(
                arrays, (*places, *judged, still_broken, *values), reasons, tuple(log), done
            )
            if count := log.used[0]:
                entries, incidents = log.entries[:count], log.incidents[:count]
                self._explain_creep(scored, entries, incidents)
                notices += self._notices(events, scored, entries, incidents) if notify else ()
        return notices

    def forget(self, rows: Ints, position: int, bound: Bound | None) -> list[Notice]:
        """End the incidents of keys that are being dropped: at a limit, if `bound` names one."""
        times = self._table["incidents.slots"]["moved"][rows]
        return self._end(rows, times, position, Resolution.FORGOTTEN, bound)

    def expire(self, rows: Ints, times: Floats, position: int) -> list[Notice]:
        """End the incidents of keys that have sent nothing for too long."""
        notices = self._end(rows, times[:, None].repeat(SLOTS, 1), position, Resolution.EXPIRED)
        self.clear(rows)
        return notices

    def _end(
        self,
        rows: Ints,
        times: Floats,
        position: int,
        reason: Resolution,
        bound: Bound | None = None,
    ) -> list[Notice]:
        """`times` has one for each slot of each key."""
        if self._rules["every"][0]:
            return []
        slots = self._table["incidents.slots"][rows]
        told = _are_told(slots)
        keys, ended = self._table.keys_at(rows[told.nonzero()[0]]), _described(slots[told])
        return [
            Notice(
                Kind.RESOLVED,
                key,
                time,
                position,
                (each.partition, each.offset),
                incident=each,
                reason=reason,
                bound=bound,
            )
            for key, each, time in zip(keys, ended, times[told].tolist(), strict=True)
        ]

    def open_rows(self) -> Ints:
        """The rows of the keys that have an open incident."""
        busy = np.flatnonzero(self._table["incidents.key"]["used"])
        return busy[_are_told(self._table["incidents.slots"][busy]).any(axis=1)]

    def count_open(self) -> int:
        return int(np.count_nonzero(_are_told(self._table["incidents.slots"][self.open_rows()])))

    def describe(self, rows: Ints) -> tuple[list[Incident | None], Floats, Floats]:
        """Each key's oldest open incident, and the events and seconds of its spell."""
        slots = self._table.read("incidents.slots", rows)
        told = _are_told(slots)
        oldest = np.where(told, slots["serial"], np.inf).argmin(axis=1)
        at = np.arange(len(rows)), oldest
        found = zip(_described(slots[at]), told[at], strict=True)
        events, seconds, _ = spells.describe(self._table.read("incidents.key", rows))
        return [incident if is_open else None for incident, is_open in found], events, seconds

    def spells(self) -> tuple[Ints, Floats, Floats]:
        """The rows with open incidents, their spells' seconds if sustained, and last times."""
        rows = self.open_rows()
        keys = self._table["incidents.key"][rows]
        _, seconds, sustained = spells.describe(keys)
        return rows, seconds * sustained, keys["spell_end"]

    def clear(self, rows: Ints | slice = slice(None)) -> None:
        keys, slots, ranges = self._state.arrays("key", "slots", "ranges")
        ranges["count"][rows] *= ranges["owner"][rows] == 0
        ranges["owner"][rows] = 0
        for array in (keys, slots):
            array[rows] = np.zeros((), array.dtype)

    def _explain_creep(
        self, scored: ScoredEvents, entries: NDArray[Any], incidents: NDArray[Any]
    ) -> None:
        """The model has got used to the change, so only its incident can say what was expected."""
        if not len(at := np.flatnonzero(entries["news"] == News.CREEP)):
            return
        positions, usual, crept = entries["position"][at], entries["usual"][at], incidents[at]
        rows, cells = scored.explained(positions), (np.arange(len(at)), crept["feature"])
        rows["expected"], rows["share"], rows["alone"] = np.nan, 0, 0
        offsets = {"expected": 0, "low": crept["below"], "high": crept["above"]}
        for name, offset in (offsets | {"average": crept["level"]}).items():
            rows[name][cells] = self._features.one_to_shown(crept["feature"], usual + offset)
        change = (rows["average"] - rows["expected"])[cells]
        seconds = scored.clocks[positions] - crept["watched"]
        rows["slope"][cells] = np.divide(change, seconds, out=np.zeros(len(at)), where=seconds > 0)
        rows["share"][cells], rows["alone"][cells] = 1, crept["peak"]
        rows["pattern"][cells] = Pattern.TREND
        scored.explanations = overlay(scored.explanations, Explanations(positions, rows))

    def _notices(
        self,
        events: KeyedEvents,
        scored: ScoredEvents,
        entries: NDArray[Any],
        incidents: NDArray[Any],
    ) -> Iterator[Notice]:
        at, news, features = entries["position"], entries["news"], incidents["feature"]
        # These stay arrays: as Python's floats, a storm's would take most of its time and memory.
        explanations = iter(scored.explanations.at(at[news <= News.CREEP]))
        others = np.flatnonzero(news > News.CREEP)
        before = self._features.one_to_shown(features[others], entries["usual"][others])
        levels = map(Levels, before.tolist(), incidents["recent"][others].tolist())
        places = scored.times, events.positions, events.partitions, events.offsets
        columns = *places, scored.score, scored.log_density, scored.opens
        keys, anomaly, last_anomaly = scored.keys, Kind.ANOMALY, int(News.CREEP)  # enums are slow
        for i, what, incident, time, position, partition, offset, score, density, opens in zip(
            at.tolist(),
            news.tolist(),
            _described(incidents),
            *(c[at].tolist() for c in columns),
            strict=True,
        ):
            facts = keys[i], time, position, (partition, offset), score, density, incident
            if what <= last_anomaly:
                yield Notice(anomaly, *facts, opens, next(explanations))
                continue
            kind = Kind.REBASELINE if what == News.REBASELINE else Kind.RESOLVED
            level = next(levels)
            known = None if math.isnan(level.now) else level
            yield Notice(kind, *facts, levels=known, reason=_RESOLUTIONS.get(what))


def _are_told(slots: NDArray[Any]) -> Flags:
    told: Flags = (slots["serial"] > 0) & (slots["events"] > 0)
    return told


def _described(slots: NDArray[Any]) -> Iterator[Incident]:
    return map(Incident, *(slots[name].tolist() for name in Incident.__struct_fields__))
