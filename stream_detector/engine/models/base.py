"""What a model is, and the arrays that its kernel fills."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats, Ints
from stream_detector.engine.scores import Explain, Explanations, Learning, Scores, Status

# Plain numbers, for kernels.
SCORED, WARMING, SKIPPED = int(Status.SCORED), int(Status.WARMING), int(Status.SKIPPED)
NEVER, ALWAYS = int(Learning.NEVER), int(Learning.ALWAYS)
EXPECTED, LOW, HIGH, SHARE, ALONE = range(5)  # the rows of one explanation

LARGEST = 1e140  # values are learned as at most this, so that sums of squares stay finite
SMALLEST = 1e-100  # the least standard deviation
FINITE = 1e308


class Model(Protocol):
    """Built from (settings, features, table). All its state is in arrays that it declares there."""

    def update(
        self, rows: Ints, clocks: Floats, values: Floats, learning: Learning, explain: Explain
    ) -> Scores:
        """Score each event, and then learn it. See `Scorer.update`."""


def as_record(**fields: float) -> NDArray[Any]:
    """Named numbers in an array of one record, which is quick to pass to a kernel."""
    return np.array([tuple(fields.values())], [(name, type(v)) for name, v in fields.items()])


def run(
    kernel: Any,
    state: tuple[NDArray[Any], ...],
    rows: Ints,
    clocks: Floats,
    values: Floats,
    learning: Learning,
    explain: Explain,
) -> Scores:
    """Call a model's loop, which returns how many events it explained."""
    events, features = values.shape
    explains = explain.score_above < math.inf or explain.log_density_below > -math.inf
    room = events if explains else 0  # pages that are never written cost nothing
    status, rebaselined = np.empty(events, np.int8), np.zeros(events, np.bool_)
    score, log_density = np.empty(events), np.empty(events)
    positions, explained = np.empty(room, np.int64), np.empty((room, 5, features))
    count = kernel(
        *state,
        *(rows, clocks, values, int(learning)),
        *(float(explain.score_above), float(explain.log_density_below), math.log(explain.tail)),
        *(status, score, log_density, rebaselined, positions, explained),
    )
    parts = explained[:count].swapaxes(0, 1).copy()
    explanations = Explanations(positions[:count], parts[0], parts[1], parts[2], parts[3], parts[4])
    return Scores(status, score, log_density, rebaselined, explanations)
