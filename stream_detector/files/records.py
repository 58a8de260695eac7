"""What the reader of each format gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_detector.arrays import Ints
from stream_detector.events.table import Records, Table

# Fields past this many are not looked at when every field is wanted.
MAX_DISCOVERED_FIELDS = 1024
_VALUES_IN_A_BATCH = 1 << 18

Place = Callable[[int], str]  # where the record at a position is, such as "line 7"


def batch_rows(width: int) -> int:
    """How many records of this many fields make a batch."""
    return max(256, min(16_384, _VALUES_IN_A_BATCH // max(1, width)))


class FileBatch(NamedTuple):
    """Some records of a file."""

    table: Table
    place: Place

    @classmethod
    def of_events(cls, table: Table, place: Place) -> "FileBatch":
        """`place` is of the records that hold the table's events."""
        return cls(table, lambda position: place(table.owner(position)))


def on_lines(lines: Sequence[int] | Ints) -> Place:
    """The `place` of records that begin on these lines."""
    return lambda position: f"line {lines[position]}"


@dataclass(slots=True)
class FileRecords(Records):
    """Records that know their file and lines, for messages."""

    name: str = field(kw_only=True)
    batch: FileBatch = field(kw_only=True)

    def place(self, position: int) -> str:
        """Where a person finds this record."""
        return f"{self.name}, {self.batch.place(position)}"
