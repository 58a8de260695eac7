"""Warnings about fields that a replay has had to do without."""

from collections import Counter
from collections.abc import Callable

from stream_detector.events.field_watch import FieldWatch
from stream_detector.events.table import Records
from stream_detector.history.summary import place_of
from stream_detector.pipeline import StepResult
from stream_detector.text import count


class FieldWarnings:
    """Says once of a field that it has gone missing, and at the end how often it was no number."""

    def __init__(self, watch: FieldWatch, warn: Callable[[str], None]) -> None:
        self._watch, self._warn = watch, warn
        self._missing: set[str] = set()
        self._unreadable: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, records: Records, result: StepResult) -> None:
        for field, message in self._watch.missing().items():
            if message and field not in self._missing:
                self._missing.add(field)
                self._warn(f"By {place_of(records, len(records.table) - 1)}: {message}")
        for field, positions, detail in result.events.unreadable if result.events else ():
            self._unreadable[field] += len(positions)
            if field not in self._examples:
                self._examples[field] = f"{place_of(records, positions[0])}: {detail}"

    def conclude(self) -> None:
        for field, number in self._unreadable.items():
            events, example = count(number, "event"), self._examples[field]
            self._warn(f'"{field}" was taken as missing in {events}, first at {example}.')
