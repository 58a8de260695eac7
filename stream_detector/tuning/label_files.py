"""Labels from files: a row for each alert or event, by its id, or for each window of time."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.config.input import InputSettings
from stream_detector.errors import UserError
from stream_detector.events.numbers import to_number
from stream_detector.events.plan import FieldPlan
from stream_detector.events.texts import to_text
from stream_detector.events.times.dates import orders_shown
from stream_detector.events.times.reader import TimeReader
from stream_detector.files.header import fold
from stream_detector.files.json_text import is_json
from stream_detector.files.reading import name_of, read_batches
from stream_detector.files.streams import FileError, open_bytes
from stream_detector.files.text import read_blocks
from stream_detector.files.time_spelling import disguised_unit
from stream_detector.tuning.labels import (
    FAULT,
    NORMAL,
    NORMAL_WORDS,
    SPELLINGS,
    UNLABELLED,
    Labels,
    TimeWindow,
    parse_label,
)

MAX_ROWS = 1_000_000
_LAST_MOMENT_OF_A_DAY = 86_400 - 1e-6
_ID_NAMES = "id", "alert id", "alert"
_VERDICT_NAMES = "status", "verdict", "outcome", "result", "decision", "class"
_NOT_A_LIST = re.compile(rb"[,;\t|\0]|\APAR1")


def read_label_files(paths: Iterable[Path], settings: Settings) -> Labels:
    labels = Labels()
    for path in paths:
        if (listed := _listed_ids(path, settings)) is not None:
            for name in listed:
                labels.add_alert(name, FAULT)
            continue
        file = _LabelFile(path, settings)
        if file.start and file.end and not file.names_events:
            _add_windows(file, labels)
        elif file.event_id or (file.id and (file.label or settings.input.id)):
            _add_alerts(file, labels)
        else:
            field = settings.input.id
            hint = "" if field else " If it lists a field of the events, name that in input.id."
            also = f'the column "{field}", or ' if field else ""
            raise UserError(
                f"{file.name}: labels need a header with {also}the columns id and label, or with "
                f"key, start and end. It has: {', '.join(file.columns) or 'no rows':.200}.{hint}"
            )
    return labels


def _listed_ids(path: Path, settings: Settings) -> list[str] | None:
    """The lines of a file that has one id on each, with or without a header. Otherwise None."""
    if not (settings.input.id and path.is_file()):
        return None
    text = bytearray()
    # What cannot be read here is explained when it is read as a table.
    with suppress(FileError, UnicodeError), open_bytes(path, lambda size: None) as file:
        for block in read_blocks(file, settings.input.encoding):
            if _NOT_A_LIST.search(block) or (not text and is_json(block)):
                return None
            text += block
            if text.count(b"\n") > MAX_ROWS:
                return None
        ids = [to_text(cell) for line in text.decode().splitlines() if (cell := line.strip(' "'))]
        return ids[1:] if ids and fold(ids[0]) in _id_columns(settings.input) else ids
    return None


def _id_columns(source: InputSettings) -> set[str]:
    return set(map(fold, [*_ID_NAMES, *_spellings(source.id)]))


def _spellings(field: str | None) -> list[str]:
    """A column may go by the whole of a dotted path, or by its end."""
    return [field, field.replace(".", " "), field.rpartition(".")[2]] if field else []


class _IdsAsText(FieldPlan):
    """Reads every column, and keeps the spelling of ids such as 007."""

    def is_text(self, field: str) -> bool:
        return fold(field) in _id_columns(self.input)


class _LabelFile:
    """A whole file of labels, by column."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.name, self.settings = name_of(path), settings
        self.columns: dict[str, list[Any]] = {}
        self.places: list[str] = []
        for batch in read_batches(path, _IdsAsText(settings.input, {})):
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
                values = (v.strip() if isinstance(v, str) else v for v in column)
                self.columns.setdefault(field, []).extend(values)
        self.id = self.find(*_ID_NAMES)
        self.event_id = self.find(*_spellings(settings.input.id))
        self.names_events = bool(self.event_id) and self.event_id != self.id
        self.label = self.find("label", "anomaly", "is anomaly", "fraud", "is fraud")
        self.start = self.find("start", "start time", "from", "begin")
        self.end = self.find("end", "end time", "to", "until")

    def find(self, *names: str) -> str:
        """The column with the first of these names, however it is spelt. Empty if there is none."""
        folded = {fold(column): column for column in self.columns}
        return next((folded[fold(name)] for name in names if fold(name) in folded), "")

    def mistake(self, row: int, what: str) -> UserError:
        return UserError(f"{self.name}, {self.places[row]}: {what}.")

    def labels(self) -> list[int]:
        """With no column for them, every row is a fault."""
        if not self.label:
            self._refuse_misnamed_labels()
            return [FAULT] * len(self.places)
        labels = []
        for row, value in enumerate(self.columns[self.label]):
            if (label := parse_label(value)) is None:
                raise self.mistake(row, f'"{self.label}" is {value!r:.60}; {SPELLINGS}')
            labels.append(label)
        return labels

    def keys(self) -> list[str | None]:
        """From a column named key, or from one for each of the key's fields."""
        fields = self.settings.input.key
        names = [self.find(field, f"key.{field}") for field in fields]
        if whole := self.find("key"):
            names = names if names and all(names) else [whole]
        if any(names) and not all(names):
            raise UserError(f'{self.name} has no column "{fields[names.index("")]}" of input.key.')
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
        keys = {self.find(field) for field in ("key", *self.settings.input.key)} | {self.event_id}
        for column in self.columns:
            if column not in {*keys, "id"} and self._may_say_normal(column):
                raise UserError(
                    f'{self.name}: if "{column}" holds the labels, name it "label". '
                    "If every row is a fault, remove that column."
                )

    def _may_say_normal(self, column: str) -> bool:
        values = self.columns[column]
        words, labels = {to_text(value).lower() for value in values}, set(map(parse_label, values))
        if None not in labels:
            return NORMAL in labels and not words <= {"0", ""}  # only zeros are some count
        if self.event_id and fold(column) in _VERDICT_NAMES and len(words) > 1:
            return True
        return bool(self.event_id or FAULT in labels) and not words.isdisjoint(NORMAL_WORDS)


def _add_windows(file: _LabelFile, labels: Labels) -> None:
    columns = [file.start, file.end]
    starts, ends = (times.tolist() for times in file.times(columns))
    for row, (label, key) in enumerate(zip(file.labels(), file.keys(), strict=True)):
        if label == UNLABELLED:
            continue
        start, end = starts[row], ends[row]
        for column, time in zip(columns, (start, end), strict=True):
            if math.isnan(time):
                problem = file.reader.problem(file.columns[column][row])
                raise file.mistake(row, f'"{column}" {problem}')
        written = file.columns[file.end][row]
        if isinstance(written, str) and ":" not in written and to_number(written) is None:
            end += _LAST_MOMENT_OF_A_DAY  # a date alone includes its day
        if end < start:
            raise file.mistake(row, "the window ends before it starts")
        labels.add_window(TimeWindow(key, start, end), label == FAULT)


def _add_alerts(file: _LabelFile, labels: Labels) -> None:
    # Beside the events' own ids, a time is more likely that of the label than that of the event.
    is_own = file.names_events
    ids, column = file.columns[file.event_id or file.id], "" if is_own else file.find("time")
    keys = [None] * len(ids) if is_own else file.keys()
    times = file.times([column])[0].tolist() if column else [math.nan] * len(ids)
    rows = zip(map(to_text, ids), file.labels(), keys, times, strict=True)
    for row, (alert_id, label, key, time) in enumerate(rows):
        if label == UNLABELLED:
            continue
        if not alert_id:
            raise file.mistake(row, "the id is missing")
        labels.add_alert(alert_id, label, key, time)
