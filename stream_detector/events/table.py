"""Records as columns: what every format is turned into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple, Protocol

import numpy as np
import orjson

from stream_detector.arrays import Floats, Ints, pick

MAX_EVENT_BYTES = 1_048_576
MAX_NESTING = 256
_INDEX_BITS = 20  # an event takes at least two of a record's bytes
_HAS_INDEX = 1 << 62

# Values as JSON would give them, with None for a missing one; or floats, with NaN.
Column = Sequence[Any] | Floats


class Reason(StrEnum):
    """Why a record was rejected."""

    MALFORMED = "malformed"
    NOT_AN_OBJECT = "not_an_object"
    UNKNOWN_SCHEMA = "unknown_schema"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    BAD_KEY = "bad_key"
    BAD_TIME = "bad_time"
    NOT_A_NUMBER = "not_a_number"
    NO_FEATURES = "no_features"


class Rejection(NamedTuple):
    """Why one record cannot be used: a code for metrics, and words for a person."""

    reason: Reason
    detail: str


TOO_LARGE = Rejection(Reason.TOO_LARGE, f"the record is larger than {MAX_EVENT_BYTES:,} bytes")


@dataclass(slots=True)
class Table:
    """Records in order, with a column for each field. An empty or rejected one has no values.

    Where records hold several events, each event has a row, and each record at least one.
    """

    columns: dict[str, Column]
    size: int
    event: Callable[[int], bytes]  # the whole record at a position, as one line of valid JSON
    rejections: dict[int, Rejection] = field(default_factory=dict)  # by position
    empty: Sequence[int] = ()  # the positions of tombstones, which are skipped
    owners: Ints | None = None  # for each row, its record's position; None if they are the same

    @classmethod
    def of(cls, columns: dict[str, Column], size: int) -> "Table":
        """Records that have no other fields than these."""

        def event(position: int) -> bytes:
            record = {name: column[position] for name, column in columns.items()}
            return orjson.dumps(record, default=str, option=orjson.OPT_SERIALIZE_NUMPY)

        return cls(columns, size, event)

    def __len__(self) -> int:
        return self.size

    def owner(self, position: int) -> int:
        return position if self.owners is None else int(self.owners[position])

    def decoded_positions(self) -> list[int]:
        """The records that have values."""
        return sorted(set(range(self.size)).difference(self.rejections, self.empty))


class Decoder(Protocol):
    """Turns the values of Kafka records into a table. A tombstone is given as b"".

    One thread may call a table's `event` while another decodes the next.
    """

    def decode(self, values: Sequence[bytes]) -> Table:
        """Raises TryAgainError when a service that it needs is away."""

    def decode_keys(self, keys: Sequence[bytes | None]) -> Column:
        """The records' keys, for "@key"."""


@dataclass(slots=True)
class Records:
    """A table, and where each of its records is stored."""

    table: Table
    partitions: Ints  # for files: which file
    offsets: Ints  # for files: which row of it
    timestamps: Floats | None = None  # in epoch seconds; the time, unless input.time is set
    keys: Column | None = None  # what "@key" means; otherwise it is the name of a field

    def __post_init__(self) -> None:
        """What is given for each record is repeated for each of its events."""
        if (owners := self.table.owners) is not None:
            self.partitions, self.offsets = self.partitions[owners], self.offsets[owners]
            self.timestamps = None if self.timestamps is None else self.timestamps[owners]
            self.keys = None if self.keys is None else pick(self.keys, owners.tolist())

    @property
    def places(self) -> Ints:
        """The offsets, with each event's index too where its record has several."""
        if (owners := self.table.owners) is None:
            return self.offsets
        indexes = np.arange(len(owners)) - owners.searchsorted(owners)
        has_several = np.bincount(owners)[owners] > 1
        return np.where(has_several, join_place(self.offsets, indexes), self.offsets)


def join_place(offset: Any, index: Any) -> Any:
    """One number for an event of a record, as the engine keeps only one. Also takes arrays."""
    return _HAS_INDEX | offset << _INDEX_BITS | index


def split_place(place: int) -> tuple[int, int | None]:
    """The record's offset, and the event's index if it has several."""
    if place < _HAS_INDEX:
        return place, None
    return divmod(place - _HAS_INDEX, 1 << _INDEX_BITS)


def join_columns(parts: Sequence[Column]) -> Column:
    """End to end. Floats only if every part is."""
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return reduce(iadd, (p.tolist() if isinstance(p, np.ndarray) else p for p in parts), [])


def as_column(values: Any, exact: bool = False) -> Column:
    """A list, array or series as a column. With `exact`, large integers keep every digit."""
    if isinstance(values, list | tuple):
        if not values or not isinstance(values[0], np.generic):
            return values
    elif getattr(getattr(values, "dtype", None), "time_zone", None):
        return list(values)  # NumPy would drop the zone of a Polars series
    array = np.atleast_1d(values)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")
    if array.dtype.kind in ("f" if exact else "fiub"):
        return array.astype(np.float64, copy=False)
    column: list[Any] = array.tolist()
    return column
