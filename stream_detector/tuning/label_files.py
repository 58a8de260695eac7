"""Labels from files: a row for each alert id, or for each window of time."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.events.numbers import to_number
from stream_detector.events.plan import FieldPlan
from stream_detector.events.texts import to_text
from stream_detector.events.times.dates import orders_shown
from stream_detector.events.times.reader import TimeReader
from stream_detector.files.header import fold
from stream_detector.files.reading import name_of, read_batches
from stream_detector.files.time_spelling import disguised_unit
from stream_detector.tuning.labels import SPELLINGS, Labels, TimeWindow, parse_label

MAX_ROWS = 1_000_000
_NAMES = {
    "id": ["id", "alert id", "alert"],
    "label": ["label", "anomaly", "is anomaly"],
    "start": ["start", "start time", "from", "begin"],
    "end": ["end", "end time", "to", "until"],
}
_LAST_MOMENT_OF_A_DAY = 86_400 - 1e-6


def read_label_files(paths: Iterable[Path], settings: Settings) -> Labels:
    labels = Labels()
    for path in paths:
        file = _LabelFile(path, settings)
        if file.find(_NAMES["start"]) and file.find(_NAMES["end"]):
            _add_windows(file, labels)
        elif file.find(_NAMES["id"]) and file.find(_NAMES["label"]):
            _add_alerts(file, labels)
        else:
            raise UserError(
                f"{file.name}: labels need a header with the columns id and label, or with key, "
                f"start and end. It has: {', '.join(file.columns) or 'no rows':.200}."
            )
    return labels


class _LabelFile:
    """A whole file, by column."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.name, self.settings = name_of(path), settings
        self.columns: dict[str, list[Any]] = {}
        self.places: list[str] = []
        for batch in read_batches(path, FieldPlan(settings.input, {})):
            table = batch.table
            for position, rejection in table.rejections.items():
                raise UserError(f"{self.name}, {batch.place(position)}: {rejection.detail}.")
            self.places += map(batch.place, range(len(table)))
            if len(self.places) > MAX_ROWS:
                raise UserError(
                    f"{self.name} has more than {MAX_ROWS:,} labels. "
                    "Put labels for every event in a field, and name it with --label."
                )
            for field, column in table.columns.items():
                self.columns.setdefault(field, []).extend(map(_trimmed, column))

    def find(self, names: Sequence[str]) -> str | None:
        folded = {fold(column): column for column in self.columns}
        return next((folded[fold(name)] for name in names if fold(name) in folded), None)

    def mistake(self, row: int, what: str) -> UserError:
        return UserError(f"{self.name}, {self.places[row]}: {what}.")

    def verdicts(self) -> list[bool | None]:
        """None for a row that has no label yet. With no such column, every row is a fault."""
        if not (column := self.find(_NAMES["label"])):
            self._refuse_misnamed_labels()
            return [True] * len(self.places)
        verdicts = []
        for row, value in enumerate(self.columns[column]):
            if (label := parse_label(value)) is None:
                raise self.mistake(row, f'"{column}" is {value!r:.60}; {SPELLINGS}')
            verdicts.append(None if math.isnan(label) else bool(label))
        return verdicts

    def keys(self) -> list[str | None]:
        """From a column named key, or from one for each of the key's fields."""
        fields = self.settings.input.key
        names = [self.find([field, f"key.{field}"]) for field in fields]
        if whole := self.find(["key"]):
            names = names if names and all(names) else [whole]
        if any(names) and not all(names):
            raise UserError(
                f'{self.name} has no column "{fields[names.index(None)]}" of input.key.'
            )
        parts = [map(to_text, self.columns[name]) for name in names if name]
        keys = ["|".join(key) if any(key) else None for key in zip(*parts, strict=True)]
        return keys or [None] * len(self.places)

    def times(self, columns: Sequence[str]) -> list[Floats]:
        """In the spelling that the settings give, or else that the columns show."""
        source = self.settings.input
        values = [value for column in columns for value in self.columns[column]]
        shown = orders_shown(values)
        order = next(iter(shown)) if len(shown) == 1 else source.date_order
        unit = disguised_unit(values) or source.time_unit
        spelt = source.model_copy(update={"date_order": order, "time_unit": unit})
        self.reader = TimeReader(self.settings.model_copy(update={"input": spelt}))
        return [self.reader.read(self.columns[column]) for column in columns]

    def _refuse_misnamed_labels(self) -> None:
        keys = {self.find([field]) for field in ("key", *self.settings.input.key)}
        for column, values in self.columns.items():
            labels = list(map(parse_label, values))
            if column not in keys and None not in labels and 0 in labels and column != "id":
                raise UserError(f'{self.name}: if "{column}" holds the labels, name it "label".')


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _add_windows(file: _LabelFile, labels: Labels) -> None:
    columns = [file.find(_NAMES[name]) or "" for name in ("start", "end")]
    starts, ends = (times.tolist() for times in file.times(columns))
    for row, (fault, key) in enumerate(zip(file.verdicts(), file.keys(), strict=True)):
        if fault is None:
            continue
        start, end = starts[row], ends[row]
        for column, time in zip(columns, (start, end), strict=True):
            if math.isnan(time):
                problem = file.reader.problem(file.columns[column][row])
                raise file.mistake(row, f'"{column}" {problem}')
        written = file.columns[columns[1]][row]
        if isinstance(written, str) and ":" not in written and to_number(written) is None:
            end += _LAST_MOMENT_OF_A_DAY  # a date alone includes its day
        if end < start:
            raise file.mistake(row, "the window ends before it starts")
        labels.add_window(TimeWindow(key, start, end), fault)


def _add_alerts(file: _LabelFile, labels: Labels) -> None:
    ids = file.columns[file.find(_NAMES["id"]) or ""]
    column = file.find(["time"])
    times = file.times([column])[0].tolist() if column else [math.nan] * len(ids)
    rows = zip(map(to_text, ids), file.verdicts(), file.keys(), times, strict=True)
    for row, (alert_id, fault, key, time) in enumerate(rows):
        if fault is not None and not alert_id:
            raise file.mistake(row, "the id is missing")
        if fault is not None:
            labels.add_alert(alert_id, fault, key, time)
