"""The array types that cross module boundaries, and quick ways between them and lists."""

import struct
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int8]
Flags = NDArray[np.bool_]


def to_integers(numbers: Sequence[int]) -> Ints:
    """Several times quicker than NumPy's own ways."""
    return np.frombuffer(bytearray(struct.Struct(f"{len(numbers)}q").pack(*numbers)), np.int64)


def pick(source: Any, places: Sequence[Any]) -> Sequence[Any]:
    """`source[place]` for each place, in one call."""
    return itemgetter(*places)(source) if len(places) > 1 else [source[p] for p in places]


class Repeats(list[Any]):
    """A list that knows its different values, so that work on them can be done once for each."""

    def __init__(self, distinct: Sequence[Any], which: NDArray[np.int32]) -> None:
        super().__init__(np.fromiter(distinct, object, len(distinct))[which].tolist())
        self.distinct, self.which = distinct, which
