"""Column values into numbers."""

import math
import struct

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.events.table import Column

_MISSING_WORDS = ("", "-", "na", "n/a", "#n/a", "null", "none", "\\n")
_WORDS = dict.fromkeys(_MISSING_WORDS, math.nan) | {"true": 1.0, "false": 0.0}


def to_numbers(column: Column) -> tuple[Floats, list[int]]:
    """The numbers, with NaN for missing ones, and the positions of values that are not numbers.

    Booleans are 0 and 1, and numbers written as text are read. Infinities are left as they are.
    """
    if isinstance(column, np.ndarray):
        return column, []
    pack = struct.Struct(f"{len(column)}d").pack
    try:
        return np.frombuffer(pack(*column)), []
    except (struct.error, OverflowError):
        numbers = [value if type(value) is float else to_number(value) for value in column]
    bad = [position for position, number in enumerate(numbers) if number is None]
    for position in bad:
        numbers[position] = math.nan
    return np.frombuffer(pack(*numbers)), bad


def to_number(value: object) -> float | None:
    """NaN for a missing value, and None for one that is not a number."""
    if value is None:
        return math.nan
    try:
        return float(value)  # type: ignore[arg-type]
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return _WORDS.get(value.strip().lower()) if isinstance(value, str) else None
