"""Lays labels over a trace: which faults there were, and which events were normal."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.events.texts import show_key
from stream_detector.events.times.iso import format_time
from stream_detector.tuning.labels import Labels, TimeWindow
from stream_detector.tuning.levels import Indexes
from stream_detector.tuning.trace import FAULT, NORMAL, UNLABELLED, Trace

_MILLISECOND = 0.001  # an alert's time is cut to this


class Faults(NamedTuple):
    levels: Floats  # a fault is found when the cutoff is under this
    firsts: Ints  # where in the trace it begins
    lasts: Ints


@dataclass(slots=True)
class GroundTruth:
    faults: Faults
    normal: Flags  # the events at which an alarm is false
    labelled: Flags
    unlabelled: int  # scored events that no label covers
    unlabelled_are_normal: bool
    by_incident: bool = False
    unmatched: list[str] = field(default_factory=list)


def match_field(trace: Trace, unlabelled_are_normal: bool) -> GroundTruth:
    at = np.flatnonzero((trace.marks == FAULT) & trace.scored)
    return _truth(trace, Faults(trace.levels.alerts[at], at, at), unlabelled_are_normal)


def match_labels(
    trace: Trace, labels: Labels, matched: Set[str], cutoff: float, unlabelled_are_normal: bool
) -> GroundTruth:
    """Changes the marks in `trace`, which has those of the `matched` ids. `cutoff` is today's."""
    index = _TimeIndex(trace)
    unmatched = []
    for alert_id, (fault, key, time) in labels.alerts.items():
        if alert_id not in matched:
            at = index.events(TimeWindow(key or "", time - 1e-6, time + _MILLISECOND - 1e-6))
            if len(at):
                trace.marks[at[trace.levels.alerts[at].argmax()]] = fault
            else:
                unmatched.append(alert_id)
    incidents = [
        (at, bool(trace.marks[own]), own) for own, at in _labelled_incidents(trace, cutoff)
    ]
    windows = [(index.events(window), fault) for window, fault in labels.windows.items()]
    unmatched += [
        _name(s) for s, (at, _) in zip(labels.windows, windows, strict=True) if not len(at)
    ]
    trace.marks[:] = UNLABELLED
    for at, mark in windows:
        trace.marks[at] = mark
    groups = [at for at, fault in windows if fault]
    # A right alert inside a fault's window is not a second fault.
    groups += [at for at, mark, own in incidents if mark == FAULT != trace.marks[own]]
    for at, mark, _ in incidents:
        trace.marks[at] = mark
    groups = [kept for at in groups if len(kept := at[trace.marks[at] == FAULT])]
    alerts, times = trace.levels.alerts, trace.times
    faults = Faults(
        np.array([alerts[at].max() for at in groups], float),
        np.array([at[times[at].argmin()] for at in groups], np.int64),
        np.array([at[::-1][times[at[::-1]].argmax()] for at in groups], np.int64),
    )
    truth = _truth(trace, faults, unlabelled_are_normal)
    truth.by_incident, truth.unmatched = bool(labels.windows), unmatched
    for at, mark, _ in () if truth.by_incident else incidents:
        if mark == NORMAL:  # one label is one false alarm, which lasts until its peak is quiet
            truth.normal[at] = False
            truth.normal[at[alerts[at].argmax()]] = True
    return truth


def _truth(trace: Trace, faults: Faults, unlabelled_are_normal: bool) -> GroundTruth:
    blank = trace.scored & (trace.marks == UNLABELLED)
    labelled = trace.scored if unlabelled_are_normal else trace.scored & ~blank
    normal = labelled & (trace.marks != FAULT)
    return GroundTruth(faults, normal, labelled, int(blank.sum()), unlabelled_are_normal)


def _labelled_incidents(trace: Trace, cutoff: float) -> Iterator[tuple[int, Indexes]]:
    """Each labelled event, with the unlabelled alerts of its incident that it stands for.

    People label the alert that woke them, but only an ε past the peak silences an incident.
    """
    order, (alerts, joins) = trace.by_key.order, trace.levels
    marked = trace.marks != UNLABELLED
    for own in np.flatnonzero(marked & (alerts <= cutoff)).tolist():
        yield own, np.array([own], np.int32)
    alerting = order[(alerts > cutoff)[order]]
    incidents = np.cumsum(joins[alerting] <= cutoff)
    labelled = np.flatnonzero(marked[alerting])
    begins = incidents.searchsorted(incidents[labelled])
    ends = incidents.searchsorted(incidents[labelled], "right")
    follows = np.flatnonzero(begins[1:] == begins[:-1])
    ends[follows] = begins[follows + 1] = labelled[follows + 1]
    for own, begin, end in zip(alerting[labelled].tolist(), begins, ends, strict=True):
        yield own, alerting[begin:end]


class _TimeIndex:
    """The scored events of a key in a window of time."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._models = defaultdict(list)
        for model, key in enumerate(trace.keys):
            self._models[show_key(key)].append(model)
        self._by_time = lru_cache(maxsize=None)(self._sort)

    def events(self, window: TimeWindow) -> Indexes:
        if not window.start <= window.end:
            return np.empty(0, np.int32)
        at, times = self._by_time(window.key)
        return np.sort(
            at[times.searchsorted(window.start) : times.searchsorted(window.end, "right")]
        )

    def _sort(self, key: str | None) -> tuple[Indexes, Floats]:
        trace = self._trace
        at = np.arange(len(trace) if key is None else 0, dtype=np.int32)
        if key is not None and key in self._models:
            at = np.concatenate([trace.by_key.of(model) for model in self._models[key]])
        at = at[trace.scored[at]]
        times = trace.times[at]
        if not (times[1:] >= times[:-1]).all():
            at = at[times.argsort(kind="stable")]
            times = trace.times[at]
        return at, times


def _name(window: TimeWindow) -> str:
    return " ".join(filter(None, [window.key, f"from {format_time(window.start)}"]))
