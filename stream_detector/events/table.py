"""Records as columns: what every format is turned into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from stream_detector.arrays import Floats, Ints

MAX_EVENT_BYTES = 1_048_576
MAX_NESTING = 256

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
    reason: Reason
    detail: str


class Table(Protocol):
    """Some records, in order. One that is empty or has a fault has no values."""

    @property
    def faults(self) -> Mapping[int, Rejection]:
        """By position, the records that could not be decoded."""

    @property
    def empty(self) -> Sequence[int]:
        """The positions of tombstones, which are skipped."""

    def __len__(self) -> int: ...

    def column(self, field: str) -> Column:
        """One of the fields that the table was asked for."""

    def event(self, position: int) -> bytes:
        """A whole record, as one line of valid JSON."""


class Decoder(Protocol):
    """Turns the values of Kafka records into a table. A tombstone is given as b""."""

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
