"""What a model is given, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints

# What a model says of one feature of one event. The first five are NaN for a missing feature.
EXPLANATION_FIELDS = (
    "value",  # filled in by the engine
    "expected",  # given the other features
    "low",
    "high",
    "average",  # of recent values, where the range is for that rather than the value; or NaN
    "share",  # of the blame; an event's shares sum to 1
    "alone",  # the score of this feature by itself
    "pattern",  # a Pattern
    "slope",  # of a trend, for each second, where that is known; or 0
)
EXPLANATION = np.dtype([(name, np.float64) for name in EXPLANATION_FIELDS])
Explained = NDArray[Any]  # of EXPLANATION, with the features on the last axis


class Pattern(IntEnum):
    """What kind of thing happened to a feature. Only `auto` tells the model's own kinds apart."""

    UNKNOWN = 0
    SPIKE = 1
    SHIFT = 2
    TREND = 3
    BROKEN_RELATION = 4
    STUCK = 5
    LIMIT = 6  # it is past its `min` or `max`


class Status(IntEnum):
    """What became of an event."""

    SCORED = 0
    WARMING = 1
    SKIPPED = 2
    REJECTED = 3


class Learning(IntEnum):
    """What events may teach."""

    NEVER = 0  # score only: no state changes
    WARMUP = 1  # only keys that are still warming up learn
    ALWAYS = 2


class Explain(NamedTuple):
    """Which scored events to explain: a score above, or a log density below, these bounds."""

    score_above: float = math.inf
    log_density_below: float = -math.inf
    tail: float = 0.0027  # the two-sided probability outside `low` to `high`


class Batch(NamedTuple):
    """Events for a model, in order."""

    rows: Ints  # of their keys, in the key table
    times: Floats  # NaN where unknown
    clocks: Floats  # their keys' steady clocks; NaN where unknown
    values: Floats  # a column for each feature; finite, or NaN where missing
    learning: Learning
    explain: Explain


@dataclass(slots=True)
class Explanations:
    """Why some of a batch's events scored as they did. `why["low"]` has a row for each."""

    positions: Ints  # of those events in their batch, ascending
    rows: Explained

    def __getitem__(self, name: str) -> Floats:
        return self.rows[name]

    def convert(self, function: Callable[[Floats], Floats]) -> None:
        """Change the units of the expected ranges."""
        if len(self.positions):
            if self["slope"].any():
                later = function(self["average"] + self["slope"])
                self.rows["slope"] = np.nan_to_num(later - function(self["average"]))
            for name in ("expected", "low", "high", "average"):
                self.rows[name] = function(self.rows[name])

    def at(self, positions: Ints) -> Explained:
        """A row for each of these events, of NaN for one that was not explained."""
        places = self.positions.searchsorted(positions)
        places[np.append(self.positions, -1)[places] != positions] = len(self.rows)
        # As plain floats, which NumPy copies several times faster than records.
        numbers = np.ascontiguousarray(self.rows).view(np.float64)
        return np.vstack([numbers, np.full(numbers.shape[1], np.nan)])[places].view(EXPLANATION)


@dataclass(slots=True)
class Scores:
    """One entry for each event. The numbers are finite where SCORED, and NaN elsewhere."""

    status: Codes  # SCORED, WARMING, or SKIPPED when every feature is missing
    score: Floats
    log_density: Floats
    rebaselined: Flags  # at this event, a lasting change became the new normal
    explanations: Explanations
    seasonal: Floats | None = None  # the part of each value that is due to the time of day or week
    still_broken: Flags | None = None  # the relation that broke last, if the model follows that
