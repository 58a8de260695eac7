"""What the engine returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from itertools import chain
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.config.alerts import Reading
from stream_detector.engine.incidents import Incident
from stream_detector.models.scores import Status

STATUS_NAMES = np.array([status.name.lower() for status in Status])


class Kind(StrEnum):
    ANOMALY = "anomaly"
    REBASELINE = "rebaseline"
    RESOLVED = "resolved"
    SILENCE = "silence"


class Notice(Struct, gc=False):
    """Something to tell the user, before it is put into words."""

    kind: Kind
    key: str
    time: float  # of the event; of a window's start; for a silence, when it was noticed
    step: int  # the position, in its batch, of the event that brought it about
    origin: tuple[int, int]  # the partition and offset of the event; for a silence, the last one
    score: float | None = None
    log_density: float | None = None
    incident: Incident | None = None
    opens: bool = False
    # Rows of value, expected, low, high and share, in users' units; NaN for a missing feature.
    blame: Floats | None = None
    silent_since: float | None = None
    averages: Floats | None = None  # for each feature: see `Explanations.average`


@dataclass(slots=True)
class ScoredEvents:
    """One entry for each event, or with a window for each closed window."""

    keys: Sequence[str]
    times: Floats
    codes: Codes  # each a Status
    score: Floats  # NaN unless scored, as is `log_density`
    log_density: Floats
    flagged: Flags
    opens: Flags
    rebaselined: Flags
    values: Floats  # a column for each feature, in users' units
    bands: Floats  # for each entry, `expected`, `low` and `high`; of width 0 unless asked for

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def status(self) -> NDArray[np.str_]:
        """Each entry's status: "scored", "warming", "skipped" or "rejected"."""
        return STATUS_NAMES[self.codes]

    def levels(self, on: Reading) -> Floats:
        """−log10 of whatever ε is compared with, so that higher is always more unusual."""
        return self.log_density / -math.log(10) if on == "density" else self.score

    @classmethod
    def unscored(cls, keys: Sequence[str], times: Floats, features: int, bands: bool) -> Self:
        size = len(times)
        score, log_density = np.full((2, size), np.nan)
        flagged, opens, rebaselined = np.zeros((3, size), np.bool_)
        return cls(
            *(keys, times, np.full(size, Status.SKIPPED, np.int8), score, log_density),
            *(flagged, opens, rebaselined, np.full((size, features), np.nan)),
            np.full((size, 3 * bands, features), np.nan),
        )

    def take(self, positions: Ints) -> Self:
        """A copy of the entries at these positions."""
        arrays: list[Any] = [getattr(self, name)[positions] for name in _ARRAYS]
        return type(self)(list(map(self.keys.__getitem__, positions.tolist())), *arrays)

    def fill(self, positions: Ints, part: Self) -> None:
        """Put the results in `part` at these positions."""
        for name in _ARRAYS:
            getattr(self, name)[positions] = getattr(part, name)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        arrays: list[Any] = [np.concatenate([getattr(p, name) for p in parts]) for name in _ARRAYS]
        return cls(list(chain.from_iterable(part.keys for part in parts)), *arrays)


_ARRAYS = [member.name for member in fields(ScoredEvents)][1:]


@dataclass(slots=True)
class EngineResult:
    scored: ScoredEvents
    notices: list[Notice] = field(default_factory=list)
    late: int = 0  # events behind their key's clock; with a window, those past its grace
    evicted: list[str] = field(default_factory=list)
