"""Column values into numbers."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_detector.arrays import Floats, map_recovering, to_floats
from stream_detector.events.table import Column

_MISSING_WORDS = ("", "-", "na", "n/a", "#n/a", "null", "none", "\\n")
_BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_WORDS = dict.fromkeys(_MISSING_WORDS, math.nan) | _BOOLEANS


def to_numbers(column: Column) -> tuple[Floats, list[int]]:
    """The numbers, with NaN for missing ones, and the positions of values that are not numbers.

    Booleans are 0 and 1, and numbers written as text are read. Infinities are left as they are.
    """
    if isinstance(column, np.ndarray):
        return column, []
    try:
        return to_floats(column), []
    except (struct.error, OverflowError):
        return _from_mixed(column)


def _from_mixed(column: Sequence[Any]) -> tuple[Floats, list[int]]:
    # Text and None are slower to take, and only the values that fail go through `to_number`.
    bad = []

    def recover(position: int, error: Exception) -> float:
        if (number := to_number(column[position])) is None:
            bad.append(position)
        return math.nan if number is None else number

    values = [math.nan if value is None else value for value in column]
    numbers = map_recovering(float, values, (TypeError, ValueError, OverflowError), recover)
    return to_floats(numbers), bad


def to_number(value: object) -> float | None:
    """NaN for a missing value, and None for one that is not a number."""
    if value is None:
        return math.nan
    if isinstance(value, str) and (word := value.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        return float(value)  # type: ignore[arg-type]
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None
