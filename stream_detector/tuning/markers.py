"""Finds the labels of single events while history goes by.

A marker gives each entry of `result.scored` a mark: UNLABELLED, NORMAL or FAULT.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from stream_detector.arrays import Codes, Floats, pick
from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.events.columns import Columns
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Records
from stream_detector.files import FileRecords
from stream_detector.pipeline import StepResult
from stream_detector.pipeline.ids import Source, split_event_id
from stream_detector.tuning.labels import FAULT, NORMAL, SPELLINGS, UNLABELLED, Labels, parse_label


class FieldMarker:
    """Labels in a field of the events. A window is a fault if any of its events is."""

    def __init__(self, settings: Settings, field: str) -> None:
        if field in {measure.field for measure in settings.measures}:
            setting = plan_fields(settings).fields[field]
            raise UserError(f'"{field}" is the label, so the model must not see it: see {setting}.')
        self._field, self._input = field, settings.input
        self._open_windows: dict[tuple[str, int], int] = {}
        self.labelled = self.unreadable = 0

    def marks(self, records: Records | None, result: StepResult) -> Codes:
        marks = self._read(records) if records else np.empty(0, np.int8)
        if not (window := self._input.window):
            self.labelled += int(np.count_nonzero(marks != UNLABELLED))
            return marks
        if events := result.events:
            for mark in (NORMAL, FAULT):
                at = np.flatnonzero(events.used & (marks == mark))
                numbers = np.floor(events.times[at] / window)
                for name in set(self._windows(pick(events.keys, at.tolist()), numbers)):
                    self.labelled += name not in self._open_windows
                    self._open_windows[name] = max(mark, self._open_windows.get(name, mark))
        closed = self._windows(result.scored.keys, np.rint(result.scored.times / window))
        return np.fromiter(map(self._open_windows.pop, closed, repeat(UNLABELLED)), np.int8)

    def _windows(self, keys: Sequence[str], numbers: Floats) -> Iterable[tuple[str, int]]:
        """With no input.key, the keys may be partitions' numbers, which are left out."""
        named = keys if self._input.key else repeat("")
        return zip(named, numbers.astype(np.int64).tolist(), strict=False)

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


class IdMarker:
    """Labels by alert id, which names the place where the event is stored."""

    def __init__(self, settings: Settings, labels: Labels, source: Source) -> None:
        self._source, self._labels = source, labels.alerts
        self.matched: set[str] = set()
        offsets = defaultdict(list)
        if not settings.input.window:
            for place, offset in filter(None, map(split_event_id, labels.alerts)):
                offsets[place].append(offset)
        self._offsets = {place: np.sort(listed) for place, listed in offsets.items()}

    def marks(self, records: Records | None, result: StepResult) -> Codes:
        marks = np.full(len(result.scored), UNLABELLED, np.int8)
        if records is None or not self._offsets:
            return marks
        for partition in np.unique(records.partitions).tolist():
            first = split_event_id(self._source.id(partition, 0))
            if not first or (wanted := self._offsets.get(first[0])) is None:
                continue
            at = np.flatnonzero(records.partitions == partition)
            offsets = records.offsets[at]
            hit = wanted.take(wanted.searchsorted(offsets), mode="clip") == offsets
            hit &= ~np.isnan(result.scored.score[at])
            for position, offset in zip(at[hit].tolist(), offsets[hit].tolist(), strict=True):
                self.matched.add(alert_id := self._source.id(partition, offset))
                marks[position] = self._labels[alert_id].fault
        return marks


Marker = FieldMarker | IdMarker
