"""Finds the labels of single events while history goes by.

A marker gives each entry of `result.scored` a mark: UNLABELLED, NORMAL or FAULT.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Codes, Floats, Ints, pick
from stream_detector.config import Settings
from stream_detector.config.input import InputSettings
from stream_detector.engine import ScoredEvents
from stream_detector.errors import UserError
from stream_detector.events.columns import Columns
from stream_detector.events.extract import Events
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Records
from stream_detector.events.texts import to_texts
from stream_detector.files import FileRecords
from stream_detector.pipeline import StepResult
from stream_detector.pipeline.ids import Source, split_event_id
from stream_detector.tuning.labels import FAULT, NORMAL, SPELLINGS, UNLABELLED, Labels, parse_label

_Window = tuple[str, int]  # its key and its number


class FieldMarker:
    """Labels in a field of the events. A window is a fault if any of its events is."""

    def __init__(self, settings: Settings, field: str) -> None:
        if field in {measure.field for measure in settings.measures}:
            setting = plan_fields(settings).fields[field]
            raise UserError(f'"{field}" is the label, so the model must not see it: see {setting}.')
        self._field, self._input = field, settings.input
        self._open_windows: dict[_Window, int] = {}
        self.labelled = self.unreadable = 0

    def marks(self, records: Records | None, result: StepResult) -> Codes:
        marks = self._read(records) if records else np.empty(0, np.int8)
        if not self._input.window:
            self.labelled += int(np.count_nonzero(marks != UNLABELLED))
            return marks
        if events := result.events:
            for mark in (NORMAL, FAULT):
                at = np.flatnonzero(events.used & (marks == mark))
                for name in set(_windows_of(self._input, events, at)):
                    self.labelled += name not in self._open_windows
                    self._open_windows[name] = max(mark, self._open_windows.get(name, mark))
        closed = _closed_windows(self._input, result.scored)
        return np.fromiter(map(self._open_windows.pop, closed, repeat(UNLABELLED)), np.int8)

    def _read(self, records: Records) -> Codes:
        columns = Columns(records)
        numbers, words = columns.numbers(self._field)
        marks = np.full(len(numbers), UNLABELLED, np.int8)
        marks[numbers == 0], marks[numbers == 1] = NORMAL, FAULT
        others = [*words, *np.flatnonzero((marks == UNLABELLED) & ~np.isnan(numbers)).tolist()]
        raw = columns.raw(self._field) if others else []
        for position in sorted(others):
            if (label := parse_label(raw[position])) is not None:
                marks[position] = label
            elif isinstance(records, FileRecords):
                value = columns.texts(self._field)[position]
                place = records.place(position)
                raise UserError(f'{place}: "{self._field}" is {value!r:.60}; {SPELLINGS}.')
            else:
                self.unreadable += 1  # a topic cannot be corrected
        return marks


class Places(NamedTuple):
    """Where in a trace the labelled ids are."""

    alerts: dict[str, int]  # by an alert's id
    events: dict[str, list[int]]  # by a value of `input.id`, which several events may share


class IdMarker:
    """Finds the scored events that labels name: by where they are stored, or by `input.id`.

    It marks each as a FAULT, only so that `places` can find it in the trace.
    """

    def __init__(self, settings: Settings, labels: Labels, source: Source) -> None:
        self._source, self._labels, self._input = source, labels.alerts, settings.input
        offsets = defaultdict(list)
        if not settings.input.window:
            for place, offset in filter(None, map(split_event_id, labels.alerts)):
                offsets[place].append(offset)
        self._offsets = {place: np.sort(listed) for place, listed in offsets.items()}
        self._open_windows: dict[_Window, list[str]] = defaultdict(list)
        # Each id, with the number of its entry among those that are marked.
        self._alerts: list[tuple[str, int]] = []
        self._events: list[tuple[str, int]] = []
        self._marked = 0

    def marks(self, records: Records | None, result: StepResult) -> Codes:
        marks = np.full(len(result.scored), UNLABELLED, np.int8)
        scored = ~np.isnan(result.scored.score)
        alerts = [found for found in self._by_offset(records) if scored[found[1]]]
        events = [found for found in self._by_field(result) if scored[found[1]]]
        if positions := sorted({position for _, position in alerts + events}):
            numbers = {position: i for i, position in enumerate(positions, self._marked)}
            self._alerts += [(name, numbers[position]) for name, position in alerts]
            self._events += [(name, numbers[position]) for name, position in events]
            self._marked += len(positions)
            marks[positions] = FAULT
        return marks

    def places(self, marks: Codes) -> Places:
        """`marks` are the trace's, which keeps every scored entry."""
        positions, events = np.flatnonzero(marks != UNLABELLED).tolist(), defaultdict(list)
        for name, number in self._events:
            events[name].append(positions[number])
        return Places({name: positions[number] for name, number in self._alerts}, dict(events))

    def _by_offset(self, records: Records | None) -> Iterator[tuple[str, int]]:
        if records is None or not self._offsets:
            return
        for partition in np.unique(records.partitions).tolist():
            first = split_event_id(self._source.id(partition, 0))
            if not first or (wanted := self._offsets.get(first[0])) is None:
                continue
            at = np.flatnonzero(records.partitions == partition)
            offsets = records.places[at]
            hit = wanted.take(wanted.searchsorted(offsets), mode="clip") == offsets
            for position, offset in zip(at[hit].tolist(), offsets[hit].tolist(), strict=True):
                yield self._source.id(partition, offset), position

    def _by_field(self, result: StepResult) -> list[tuple[str, int]]:
        """With a window, an event's id stands for the window that it is in."""
        if not (self._input.id and self._labels):
            return []
        found = []
        if (events := result.events) and events.ids is not None:
            ids = to_texts(events.ids)
            named = compress(range(len(ids)), map(self._labels.__contains__, ids))
            found = [(ids[position], position) for position in named if events.used[position]]
            if self._input.window:
                at = np.array([position for _, position in found], np.int64)
                windows = _windows_of(self._input, events, at)
                for (name, _), window in zip(found, windows, strict=True):
                    self._open_windows[window].append(name)
        if not self._input.window:
            return found
        closed = enumerate(_closed_windows(self._input, result.scored))
        return [(name, i) for i, window in closed for name in self._open_windows.pop(window, ())]


def _windows_of(source: InputSettings, events: Events, at: Ints) -> Iterable[_Window]:
    numbers = np.floor(events.times[at] / (source.window or 1))
    return _windows(source, pick(events.keys, at.tolist()), numbers)


def _closed_windows(source: InputSettings, scored: ScoredEvents) -> Iterable[_Window]:
    return _windows(source, scored.keys, np.rint(scored.times / (source.window or 1)))


def _windows(source: InputSettings, keys: Sequence[str], numbers: Floats) -> Iterable[_Window]:
    """With no input.key, the keys may be partitions' numbers, which are left out."""
    named = keys if source.key else repeat("")
    return zip(named, numbers.astype(np.int64).tolist(), strict=False)


Marker = FieldMarker | IdMarker
