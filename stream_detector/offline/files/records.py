"""What the reader of each format is asked for, and what it gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_detector.config import Settings
from stream_detector.events.extract import wanted_fields
from stream_detector.events.table import Records, Table


class Wanted(NamedTuple):
    """The fields to read."""

    settings: dict[str, str]  # for each field, the setting or option that names it
    texts: frozenset[str]  # those whose spelling matters, as it does in a key

    @classmethod
    def by(cls, settings: Settings, extra_fields: Iterable[str] = ()) -> "Wanted":
        conditions = [*settings.input.where, *(c for m in settings.measures for c in m.where)]
        texts = {*settings.input.key, *(condition.field for condition in conditions)}
        named = dict.fromkeys(extra_fields, "The command") | wanted_fields(settings)
        return cls(named, frozenset(texts))


class Piece(NamedTuple):
    """Some records of a file."""

    table: Table
    place: Callable[[int], str]  # where the record at a position is, such as "line 7"


@dataclass(slots=True)
class FileRecords(Records):
    name: str = field(kw_only=True)
    piece: Piece = field(kw_only=True)

    def place(self, position: int) -> str:
        """Where a person finds this record."""
        return f"{self.name}, {self.piece.place(position)}"
