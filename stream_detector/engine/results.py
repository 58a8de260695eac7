"""What passes between the engine's stages, and what it returns."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum, StrEnum
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints, pick
from stream_detector.config.alerts import Reading
from stream_detector.models.scores import EXPLANATION, Explained, Explanations, Status
from stream_detector.state.table import Bound

STATUS_NAMES = np.array([status.name.lower() for status in Status])


class KeyedEvents(NamedTuple):
    """Events, or closed windows, whose keys have rows in the key table."""

    keys: Sequence[str]
    rows: Ints
    times: Floats
    measures: Floats
    partitions: Ints  # with `offsets`, where each is stored; for a window, 0 and its key's era
    offsets: Ints
    positions: Ints  # in the caller's batch


class Kind(StrEnum):
    """The kinds of alert."""

    ANOMALY = "anomaly"
    REBASELINE = "rebaseline"
    RESOLVED = "resolved"
    SILENCE = "silence"
    STALLED = "stalled"


class IncidentStep(IntEnum):
    """What an event did to its key's incidents, as bits."""

    ALERTS = 1
    OPENS = 2
    OPENS_ANOTHER = 4  # while one was open already
    COMES_BACK = 8  # it was flagged only for going back to the range that the key had left
    HOLDS = 16  # no flag has come for `alerts.quiet`, but the key has not recovered


class Resolution(StrEnum):
    """Why an incident was resolved."""

    RECOVERED = "recovered"
    EXPIRED = "expired"
    FORGOTTEN = "forgotten"


class Levels(NamedTuple):
    """Where an incident's feature was before it, and where it is now, in users' units."""

    before: float
    now: float


class Incident(Struct, gc=False):
    """A key's run of flagged events, as it stands."""

    partition: int  # with `offset`, where its opening event is stored
    offset: int
    opened: float  # the time of that event
    events: int  # flagged so far
    peak: float  # the highest score so far
    feature: int  # most to blame for that
    value: float  # of that feature then, beside the range that was expected; NaN if not known
    low: float
    high: float


class Notice(Struct, gc=False):
    """Something to tell the user, before it is put into words."""

    kind: Kind
    key: str
    time: float  # of the event; of a window's start; for a silence or a stall, when noticed
    position: int  # in its batch, of the event that brought it about
    origin: tuple[int, int]  # the partition and offset of the event; for a silence, the last one
    score: float | None = None
    log_density: float | None = None
    incident: Incident | None = None
    opens: bool = False
    explanation: Explained | None = None  # of an anomaly
    levels: Levels | None = None  # for a rebaseline or an expiry, if they are known
    reason: Resolution | None = None
    silent_since: float | None = None
    bound: Bound | None = None  # the limit at which its key was forgotten
    of_counter: bool = False  # its series was found to be a counter, so its values are rates


@dataclass(slots=True)
class ScoredEvents:
    """One entry for each event, or with a window for each closed window."""

    keys: Sequence[str]
    times: Floats
    clocks: Floats  # of their keys
    codes: Codes  # each a Status
    score: Floats  # NaN unless scored, as is `log_density`
    log_density: Floats
    flagged: Flags
    steps: Codes  # what each did to its key's incidents: bits of `IncidentStep`
    rebaselined: Flags
    values: Floats  # a column for each feature, in users' units
    explanations: Explanations  # in users' units; of the flagged entries at least

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def opens(self) -> Flags:
        return self.did(IncidentStep.OPENS)

    @property
    def alerting(self) -> Flags:
        """Flagged, and part of an incident."""
        return self.did(IncidentStep.ALERTS)

    def did(self, step: IncidentStep) -> Flags:
        found: Flags = (self.steps & int(step)) != 0
        return found

    @property
    def status(self) -> NDArray[np.str_]:
        """Each entry's status: "scored", "warming", "skipped" or "rejected"."""
        return STATUS_NAMES[self.codes]

    def levels(self, on: Reading) -> Floats:
        """−log10 of whatever ε is compared with, so that higher is always more unusual."""
        return self.log_density / -math.log(10) if on == "density" else self.score

    def explained(self, positions: Ints | None = None) -> Explained:
        """A row for each of these entries, or for all. One not explained has only its values."""
        positions = np.arange(len(self)) if positions is None else positions
        rows = self.explanations.at(positions)
        rows["value"] = self.values[positions]
        return rows

    @classmethod
    def unscored(cls, keys: Sequence[str], times: Floats, features: int, status: Status) -> Self:
        size = len(times)
        clocks, score, log_density = np.full((3, size), np.nan)
        flagged, rebaselined = np.zeros((2, size), np.bool_)
        steps = np.zeros(size, np.int8)
        codes, values = np.full(size, status, np.int8), np.full((size, features), np.nan)
        arrays = times, clocks, codes, score, log_density, flagged, steps, rebaselined, values
        none = Explanations(np.empty(0, np.int64), np.empty((0, features), EXPLANATION))
        return cls(keys, *arrays, none)

    def take(self, positions: Ints) -> Self:
        """A copy of the entries at these positions."""
        taken: dict[str, Any] = {name: getattr(self, name)[positions] for name in _ARRAYS}
        why = Explanations(np.arange(len(positions)), self.explanations.at(positions))
        return type(self)(pick(self.keys, positions.tolist()), explanations=why, **taken)

    def among(self, positions: Ints, keys: Sequence[str], times: Floats, others: Status) -> Self:
        """These entries at their `positions` in a larger batch, whose others were not scored."""
        whole, why = self.unscored(keys, times, self.values.shape[1], others), self.explanations
        for name in _ARRAYS:
            getattr(whole, name)[positions] = getattr(self, name)
        whole.explanations = Explanations(positions[why.positions], why.rows)
        return whole

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        joined: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _ARRAYS}
        whys, starts = [p.explanations for p in parts], accumulate(map(len, parts), initial=0)
        positions = [why.positions + start for why, start in zip(whys, starts, strict=False)]
        why = Explanations(np.concatenate(positions), np.concatenate([why.rows for why in whys]))
        return cls(list(chain.from_iterable(p.keys for p in parts)), explanations=why, **joined)


_ARRAYS = [each.name for each in fields(ScoredEvents) if each.name not in ("keys", "explanations")]


# The events that only `min_change` kept from being flagged: their positions, their features, the
# scores that they had, and `min_change` in the model's units.
SmallChanges = tuple[Ints, Ints, Floats, Floats]


class Verdicts(NamedTuple):
    """A batch that has been scored and compared with ε, with what incidents need besides."""

    scored: ScoredEvents
    modelled: Floats  # the values, in the model's units
    seasonal: Floats | None  # the part of those that is due to the time of day or week
    still_broken: Flags  # as in `Scores`
    small_changes: SmallChanges
    cutoff: float  # a feature whose own score is above this would alert by itself


@dataclass(slots=True)
class EngineResult:
    """What came of some events, or of time passing."""

    scored: ScoredEvents
    notices: list[Notice] = field(default_factory=list)
    late: int = 0  # events behind their key's clock; with a window, those left out of theirs
    evicted: list[str] = field(default_factory=list)
    late_keys: Counter[str] = field(default_factory=Counter)  # whose events were left out
    skewed: dict[str, float] = field(default_factory=dict)  # by the seconds that each is ahead


class Layout(NamedTuple):
    """How many partitions a shard knows the input to have, or 0 if none has been added."""

    partitions: int
    moving_since: float = 0.0  # epoch seconds, while keys may be moving to other shards


class EngineStats(NamedTuple):
    """An engine's keys, counted."""

    keys: int
    warm: int  # have been scored
    timed: int  # have had an event with a time
    open_incidents: int
    bytes_per_key: int
    stalled: bool = False  # the input has stopped altogether
    evicted_at: Bound | None = None  # the limit at which keys were last dropped


class KeyState(Struct, gc=False):
    """How one key stands now."""

    incident: Incident | None  # the oldest that is open
    spell_events: float  # flagged in its spell, or 0
    spell_seconds: float  # of event time, from the first of those to the latest
    silent_since: float  # NaN unless it has raised `silence` and sent nothing since
    dropped: int = 0  # events that were left out of its windows
