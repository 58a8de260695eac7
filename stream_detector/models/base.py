"""What a model is, and how it calls its kernel."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.jit import hot_step
from stream_detector.models.numerics.tails import TO_SCORE
from stream_detector.models.scores import (
    EXPLANATION,
    Batch,
    Explain,
    Explanations,
    Learning,
    Scores,
    Status,
)


class Model(Protocol):
    """Built from (settings, features, store). All its state is in arrays that it declares there."""

    def update(self, batch: Batch) -> Scores:
        """Score each event, and then learn it."""


class Output(NamedTuple):
    """The arrays that a kernel fills. The last two have an entry for each explained event."""

    status: Codes
    score: Floats
    log_density: Floats
    rebaselined: Flags
    positions: Ints
    explained: NDArray[Any]  # of EXPLANATION


def as_record(**fields: float) -> NDArray[Any]:
    """Named numbers in an array of one record, which is quick to pass to a kernel."""
    return np.array([tuple(fields.values())], [(name, type(v)) for name, v in fields.items()])


def run(kernel: Any, batch: Batch, *state: object) -> Scores:
    """Call `kernel(packed, state)`, which calls `unpack` and returns how many it explained."""
    rows, times, clocks, values, learning, explain = batch
    events, features = values.shape
    explains = explain.score_above < math.inf or explain.log_density_below > -math.inf
    room = events if explains else 0  # unwritten pages cost nothing
    status, rebaselined = np.empty(events, np.int8), np.zeros(events, np.bool_)
    score, log_density = np.empty(events), np.empty(events)
    positions, explained = np.empty(room, np.int64), np.empty((room, features), EXPLANATION)
    # Plain tuples pass into Numba several times faster than named ones.
    given = rows, times, clocks, values, int(learning)
    to_fill = status, score, log_density, rebaselined, positions, explained
    count = kernel((given, tuple(map(float, explain)), to_fill), state)
    explanations = Explanations(
        positions[:count], explained.view(float)[:count].copy().view(EXPLANATION)
    )
    return Scores(status, score, log_density, rebaselined, explanations)


@hot_step
def unpack(packed: Any) -> tuple[Batch, Output]:
    (rows, times, clocks, values, learning), explain, to_fill = packed
    return Batch(rows, times, clocks, values, learning, Explain(*explain)), Output(*to_fill)


@hot_step
def leave_unscored(output: Output, i: int, status: Status) -> None:
    output.status[i], output.score[i], output.log_density[i] = status, math.nan, math.nan


@hot_step
def report(batch: Batch, output: Output, i: int, log_p: float, log_density: float) -> bool:
    """Record a scored event. True if it is to be explained."""
    score = TO_SCORE * log_p if log_p < 0 else 0.0
    output.status[i], output.score[i], output.log_density[i] = Status.SCORED, score, log_density
    return score > batch.explain.score_above or log_density < batch.explain.log_density_below


@hot_step
def is_learned(batch: Batch, status: Status) -> bool:
    if status == Status.SCORED:
        return batch.learning == Learning.ALWAYS
    return status == Status.WARMING and batch.learning != Learning.NEVER


@hot_step
def start_explanation(output: Output, count: int, i: int) -> None:
    """Give row `count` of the explanations to event `i`. Its features have no pattern yet."""
    output.positions[count], out = i, output.explained[count]
    for j in range(len(out)):
        out[j].pattern = out[j].slope = 0.0
