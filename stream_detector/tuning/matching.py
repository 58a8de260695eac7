"""Lays labels over a trace: which faults there were, and which events were normal."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.events.texts import show_key
from stream_detector.events.times.iso import format_time
from stream_detector.tuning.labels import FAULT, NORMAL, UNLABELLED, AlertLabel, Labels, TimeWindow
from stream_detector.tuning.levels import Indexes
from stream_detector.tuning.markers import Places
from stream_detector.tuning.selection import AlarmCurve, LabelledLevels
from stream_detector.tuning.trace import Trace

_MILLISECOND = 0.001  # an alert's time is cut to this


class Faults(NamedTuple):
    """The labelled faults. Each is one event, one incident or one window."""

    levels: Floats  # a fault is found when the cutoff is under this
    firsts: Ints  # where in the trace it begins
    lasts: Ints


class GroundTruth:
    """What the labels say of a trace, whose marks must be final."""

    def __init__(self, trace: Trace, faults: Faults, unlabelled_are_normal: bool) -> None:
        self.trace, self.faults, self.unlabelled_are_normal = trace, faults, unlabelled_are_normal
        blank = trace.scored & (trace.marks == UNLABELLED)
        self.unlabelled = int(blank.sum())
        self.labelled = trace.scored if unlabelled_are_normal else trace.scored & ~blank
        self.normal = self.labelled & (trace.marks != FAULT)  # where an alarm is false
        self.by_incident = False
        self.unmatched: list[str] = []

    def part(self, events: Flags, faults: Flags, beta: float) -> LabelledLevels:
        normal, levels = self.normal & events, self.trace.levels
        alarms = levels.incidents(normal) if self.by_incident else AlarmCurve(levels.alerts[normal])
        labelled = int((self.labelled & events).sum())
        return LabelledLevels(self.faults.levels[faults], alarms, labelled, beta, self.by_incident)


def match_field(trace: Trace, unlabelled_are_normal: bool) -> GroundTruth:
    at = np.flatnonzero((trace.marks == FAULT) & trace.scored)
    return GroundTruth(trace, Faults(trace.levels.alerts[at], at, at), unlabelled_are_normal)


def match_labels(
    trace: Trace, labels: Labels, places: Places, cutoff: float, unlabelled_are_normal: bool
) -> GroundTruth:
    """Replaces the marks in `trace`. `cutoff` is today's."""
    index = _TimeIndex(trace)
    alert_labels = {name: each for name, each in labels.alerts.items() if name not in places.events}
    found = _find_alerts(trace, index, alert_labels, places.alerts)
    unmatched = [name for name in alert_labels if name not in found]
    incidents = list(_alerts_spoken_for(trace, labels, found, places, cutoff))
    windows = []
    for window, fault in labels.windows.items():
        windows.append((at := index.events(window), fault))
        if not len(at):
            unmatched.append(f"{window.key or ''} from {format_time(window.start)}".lstrip())
    # Ids that share a window are one label, and a fault if any of them is.
    named = {(labels.alerts[name].fault, tuple(at)) for name, at in places.events.items()}
    windows += [(np.array(at, np.int32), fault) for fault, at in sorted(named)]
    trace.marks[:] = UNLABELLED
    for at, fault in windows:
        trace.marks[at] = fault
    spans = [at for at, fault in windows if fault]
    # A right alert inside a fault's window is not a second fault.
    spans += [at for at, mark, own in incidents if mark == FAULT and trace.marks[own] != FAULT]
    for at, mark, _ in incidents:
        trace.marks[at] = mark
    spans = [kept for at in spans if len(kept := at[trace.marks[at] == FAULT])]
    alerts, times = trace.levels.alerts, trace.times
    faults = Faults(
        np.array([alerts[at].max() for at in spans], float),
        np.array([at[times[at].argmin()] for at in spans], np.int64),
        np.array([at[::-1][times[at[::-1]].argmax()] for at in spans], np.int64),
    )
    truth = GroundTruth(trace, faults, unlabelled_are_normal)
    truth.by_incident, truth.unmatched = bool(labels.windows), unmatched
    for at, mark, _ in incidents:
        # One label is one false alarm, which lasts until its peak is quiet.
        if mark == NORMAL and not truth.by_incident:
            truth.normal[at] = False
            truth.normal[at[alerts[at].argmax()]] = True
    return truth


def _find_alerts(
    trace: Trace, index: "_TimeIndex", labels: Mapping[str, AlertLabel], by_id: Mapping[str, int]
) -> dict[str, int]:
    """Where each label's event is. An id names a row or an offset, so another event may have it.

    A key and a time therefore outrank it, unless none of them fits any event: then they are not
    the alerts' own.
    """
    candidates = {}
    for name, (_, key, time) in labels.items():
        if not math.isnan(time):
            moment = TimeWindow(key or None, time - 1e-6, time + _MILLISECOND - 1e-6)
            candidates[name] = index.events(moment)
    if not any(map(len, candidates.values())):
        candidates.clear()
    found = {}
    for name, label in labels.items():
        position, at = by_id.get(name), candidates.get(name)
        if at is None:
            if position is not None and not index.is_of_another(label.key, position):
                found[name] = position
        elif position is not None and position in at:
            found[name] = position
        elif len(at):
            found[name] = int(at[trace.levels.alerts[at].argmax()])
    return found


def _alerts_spoken_for(
    trace: Trace, labels: Labels, found: Mapping[str, int], places: Places, cutoff: float
) -> Iterator[tuple[Indexes, int, int]]:
    """As `_labelled_incidents`, less what a label by `input.id` contradicts.

    That outranks an earlier label on the event's own alert, and any on another of its incident.
    """
    trace.marks[:] = UNLABELLED
    by_id = np.full_like(trace.marks, UNLABELLED)
    for name, (fault, _, _) in labels.alerts.items():  # the latest is last
        if name in found:
            trace.marks[found[name]] = fault
        elif name in places.events:
            at = np.array(places.events[name])
            by_id[at] = np.maximum(by_id[at], fault)
            trace.marks[at[trace.marks[at] != by_id[at]]] = UNLABELLED
    for at, mark, own in _labelled_incidents(trace, cutoff):
        yield at[(at == own) | (by_id[at] == UNLABELLED) | (by_id[at] == mark)], mark, own


def _labelled_incidents(trace: Trace, cutoff: float) -> Iterator[tuple[Indexes, int, int]]:
    """For each labelled event: the alerts of its incident that it stands for, its mark, itself.

    People label the alert that woke them, but only an ε past the peak silences an incident.
    """
    order, (alerts, joins) = trace.by_key.order, trace.levels
    marked = trace.marks != UNLABELLED
    for own in np.flatnonzero(marked & (alerts <= cutoff)).tolist():
        yield np.array([own], np.int32), int(trace.marks[own]), own
    alerting = order[(alerts > cutoff)[order]]
    incidents = np.cumsum(joins[alerting] <= cutoff)
    labelled = np.flatnonzero(marked[alerting])
    begins = incidents.searchsorted(incidents[labelled])
    ends = incidents.searchsorted(incidents[labelled], "right")
    follows = np.flatnonzero(begins[1:] == begins[:-1])
    ends[follows] = begins[follows + 1] = labelled[follows + 1]
    for own, begin, end in zip(alerting[labelled].tolist(), begins, ends, strict=True):
        yield alerting[begin:end], int(trace.marks[own]), own


class _TimeIndex:
    """Finds a key's scored events between two times."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._rows = defaultdict(list)
        for row, key in enumerate(trace.keys):
            self._rows[show_key(key)].append(row)
        self._by_time = lru_cache(maxsize=None)(self._sort)

    def events(self, window: TimeWindow) -> Indexes:
        if not window.start <= window.end:
            return np.empty(0, np.int32)
        at, times = self._by_time(window.key)
        first, end = times.searchsorted(window.start), times.searchsorted(window.end, "right")
        return np.sort(at[first:end])

    def is_of_another(self, key: str | None, position: int) -> bool:
        """Whether `key` is known, and the event is not one of its own."""
        rows = self._rows.get(key or "", []) if key else []
        return bool(rows) and not any(position in self._trace.by_key.of(row) for row in rows)

    def _sort(self, key: str | None) -> tuple[Indexes, Floats]:
        trace = self._trace
        at = np.arange(len(trace) if key is None else 0, dtype=np.int32)
        if key is not None and key in self._rows:
            at = np.concatenate([trace.by_key.of(row) for row in self._rows[key]])
        at = at[trace.scored[at]]
        times = trace.times[at]
        if not (times[1:] >= times[:-1]).all():
            at = at[times.argsort(kind="stable")]
            times = trace.times[at]
        return at, times
