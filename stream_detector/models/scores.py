"""What passes between the engine and its stages."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from stream_detector.arrays import Codes, Flags, Floats, Ints


class Status(IntEnum):
    SCORED = 0
    WARMING = 1
    SKIPPED = 2
    REJECTED = 3


class Learning(IntEnum):
    """What events may teach."""

    NEVER = 0  # score only: no state changes
    WARMUP = 1  # only keys that are still warming up learn
    ALWAYS = 2


class Batch(NamedTuple):
    """Events, as rows of the key table."""

    rows: Ints
    times: Floats
    values: Floats
    partitions: Ints
    offsets: Ints
    steps: Ints  # positions in the caller's batch


class Explain(NamedTuple):
    """Which scored events to explain: a score above, or a log density below, these bounds."""

    score_above: float = math.inf
    log_density_below: float = -math.inf
    tail: float = 0.0027  # the two-sided probability outside `low` to `high`


@dataclass(slots=True)
class Explanations:
    """One row for each explained event and a column for each feature; NaN where it is missing."""

    positions: Ints  # of the explained events in their batch, ascending
    expected: Floats  # given the other features
    low: Floats
    high: Floats
    share: Floats  # of the blame; a row sums to 1, with 0 for a missing feature
    alone: Floats  # the score of this feature by itself; 0 for a missing feature
    average: Floats  # the recent average, where the range is for that rather than the value; or NaN


@dataclass(slots=True)
class Scores:
    """One entry for each event. The numbers are finite where SCORED, and NaN elsewhere."""

    status: Codes  # SCORED, WARMING, or SKIPPED when every feature is missing
    score: Floats
    log_density: Floats
    rebaselined: Flags  # at this event, a lasting change became the new normal
    explanations: Explanations


# Runs a model on a large batch. That needs no GIL, so its caller may get on with something else.
Aside = Callable[[Callable[[], Scores]], Scores]
