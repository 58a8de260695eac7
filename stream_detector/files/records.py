"""What the reader of each format is asked for, and what it gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_detector.arrays import Ints
from stream_detector.config import Settings
from stream_detector.config.input import InputSettings
from stream_detector.events.extract import numeric_fields, wanted_fields
from stream_detector.events.table import Records, Table

# Fields past this many are not looked at when every field is wanted.
MAX_DISCOVERED_FIELDS = 1024
_VALUES_IN_A_BATCH = 1 << 18


class Wanted(NamedTuple):
    """What to read from a file."""

    input: InputSettings
    fields: dict[str, str]  # for each, the setting that names it; none: every field, as it is
    numbers: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()  # those whose spelling matters, as it does in a key
    events: bool = False  # whether alerts will quote whole events
    numbers_only: frozenset[str] = frozenset()

    @classmethod
    def by(cls, settings: Settings, extra_fields: Iterable[str] = ()) -> "Wanted":
        source, measures = settings.input, settings.measures
        numbers = {m.field for m in measures if m.field and m.aggregate != "count"}
        numbers |= {source.time} if source.time else set()
        texts = set(source.key)
        for name, comparisons in [*source.where, *(c for m in measures for c in m.where)]:
            for comparison in comparisons:
                (texts if comparison.operator in ("==", "!=") else numbers).add(name)
        extra = list(extra_fields)
        fields = dict.fromkeys(extra, "the command") | wanted_fields(settings)
        events = settings.alerts.include_event and not source.window
        only = numeric_fields(settings, extra)
        return cls(source, fields, frozenset(numbers), frozenset(texts), events, only)

    def is_text(self, field: str) -> bool:
        return field in self.texts and field not in self.numbers

    def may_be_time(self, field: str) -> bool:
        return field == self.input.time or not self.fields


def batch_rows(width: int) -> int:
    """How many records of this many fields make a batch."""
    return max(256, min(16_384, _VALUES_IN_A_BATCH // max(1, width)))


class Piece(NamedTuple):
    """Some records of a file."""

    table: Table
    fields: Sequence[str]
    place: Callable[[int], str]  # where the record at a position is, such as "line 7"


def on_lines(lines: Sequence[int] | Ints) -> Callable[[int], str]:
    """The `place` of records that begin on these lines."""
    return lambda position: f"line {lines[position]}"


@dataclass(slots=True)
class FileRecords(Records):
    name: str = field(kw_only=True)
    piece: Piece = field(kw_only=True)

    def place(self, position: int) -> str:
        """Where a person finds this record."""
        return f"{self.name}, {self.piece.place(position)}"
