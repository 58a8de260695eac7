"""What a baseline is."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from stream_detector.arrays import Floats, Ints
from stream_detector.models.scores import Learning


class Adjusted(NamedTuple):
    values: Floats  # NaN where a value is missing, or the baseline is not yet known
    undo: Callable[[Ints, Floats], Floats]  # (positions, adjusted numbers) → the user's units


class Baseline(Protocol):
    """Built from (settings, features, table). All its state is in arrays that it declares there."""

    def adjust(
        self, rows: Ints, clocks: Floats, times: Floats, values: Floats, learning: Learning
    ) -> Adjusted:
        """Adjust each event, and then learn it."""
