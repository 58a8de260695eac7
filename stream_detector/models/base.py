"""What a model is, and the arrays that its kernel fills."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.jit import hot_step
from stream_detector.models.numerics.tails import TO_SCORE
from stream_detector.models.scores import Explain, Explanations, Learning, Scores, Status

# Plain numbers, for kernels.
SCORED, WARMING, SKIPPED = int(Status.SCORED), int(Status.WARMING), int(Status.SKIPPED)
NEVER, ALWAYS = int(Learning.NEVER), int(Learning.ALWAYS)
EXPECTED, LOW, HIGH, SHARE, ALONE, AVERAGE = range(6)  # the rows of one explanation

LARGEST = 1e140  # values are learned as at most this, so that sums of squares stay finite
SMALLEST = 1e-100  # the least standard deviation
FINITE = 1e308


class Model(Protocol):
    """Built from (settings, features, table). All its state is in arrays that it declares there."""

    def update(
        self, rows: Ints, clocks: Floats, values: Floats, learning: Learning, explain: Explain
    ) -> Scores:
        """Score each event, and then learn it. See `Scorer.update`."""


class Batch(NamedTuple):
    """What a kernel is given."""

    rows: Ints
    clocks: Floats
    values: Floats
    learning: int
    score_above: float
    log_density_below: float
    log_outside: float  # of the probability outside an explanation's range


class Results(NamedTuple):
    """What a kernel fills. The last two have an entry for each explained event."""

    status: Codes
    score: Floats
    log_density: Floats
    rebaselined: Flags
    positions: Ints
    explained: Floats


@hot_step
def bounded(value: float) -> float:
    return value if abs(value) < LARGEST else math.copysign(LARGEST, value)


@hot_step
def larger(a: float, b: float) -> float:
    """`max` in one instruction, for numbers that are not NaN."""
    return a if a > b else b


def as_record(**fields: float) -> NDArray[Any]:
    """Named numbers in an array of one record, which is quick to pass to a kernel."""
    return np.array([tuple(fields.values())], [(name, type(v)) for name, v in fields.items()])


def run(
    kernel: Any,
    state: tuple[object, ...],
    rows: Ints,
    clocks: Floats,
    values: Floats,
    learning: Learning,
    explain: Explain,
) -> Scores:
    """Call `kernel(*state, batch, results)`, which returns how many events it explained."""
    events, features = values.shape
    above, below = float(explain.score_above), float(explain.log_density_below)
    room = events if above < math.inf or below > -math.inf else 0  # unwritten pages cost nothing
    status, rebaselined = np.empty(events, np.int8), np.zeros(events, np.bool_)
    score, log_density = np.empty(events), np.empty(events)
    positions, explained = np.empty(room, np.int64), np.empty((room, 6, features))
    # Plain tuples pass into Numba several times faster than named ones.
    batch = rows, clocks, values, int(learning), above, below, math.log(explain.tail)
    count = kernel(*state, batch, (status, score, log_density, rebaselined, positions, explained))
    parts = explained[:count].swapaxes(0, 1).copy()
    explanations = Explanations(positions[:count], *parts)
    return Scores(status, score, log_density, rebaselined, explanations)


@hot_step
def leave_unscored(results: Results, i: int, status: int) -> None:
    results.status[i], results.score[i], results.log_density[i] = status, math.nan, math.nan


@hot_step
def report(batch: Batch, results: Results, i: int, log_p: float, log_density: float) -> bool:
    """Record a scored event. True if it is to be explained."""
    score = TO_SCORE * log_p if log_p < 0 else 0.0
    results.status[i], results.score[i], results.log_density[i] = SCORED, score, log_density
    return score > batch.score_above or log_density < batch.log_density_below


def overlay(under: Explanations, over: Explanations, wanted: Flags) -> Explanations:
    """Explanations of the wanted events: from `over` where it has one, otherwise from `under`."""
    positions, first = np.unique(np.append(over.positions, under.positions), return_index=True)
    chosen = first[wanted[positions]]
    parts = (np.concatenate([getattr(over, f), getattr(under, f)]) for f in Explanations.__slots__)
    return Explanations(*(part[chosen] for part in parts))
