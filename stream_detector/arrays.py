"""The array types that cross module boundaries, and quick ways between them and lists."""

import struct
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int8]
Flags = NDArray[np.bool_]


def to_integers(numbers: Sequence[int]) -> Ints:
    """Raises struct.error unless each is a whole number that fits."""
    return _pack(numbers, "q", np.int64)


def to_floats(numbers: Sequence[float]) -> Floats:
    """Raises struct.error or OverflowError unless each is a number that fits."""
    return _pack(numbers, "d", np.float64)


def _pack(numbers: Sequence[float], code: str, dtype: type[np.generic]) -> NDArray[Any]:
    """Several times quicker than NumPy's own ways."""
    return np.frombuffer(bytearray(struct.Struct(f"{len(numbers)}{code}").pack(*numbers)), dtype)


def pick(source: Any, places: Sequence[Any]) -> Sequence[Any]:
    """`source[place]` for each place, in one call. An array gives an array."""
    if isinstance(source, np.ndarray):
        return cast(Sequence[Any], source[list(places)])
    return itemgetter(*places)(source) if len(places) > 1 else [source[p] for p in places]


def map_recovering(
    convert: Callable[[Any], Any],
    values: Sequence[Any],
    errors: tuple[type[Exception], ...],
    recover: Callable[[int, Exception], Any],
) -> list[Any]:
    """Converts at the speed of `map`. Where that fails, `recover(position, error)` stands in."""
    results: list[Any] = []
    unread = iter(values)
    while len(results) < len(values):
        try:
            results.extend(map(convert, unread))  # keeps what came before a failure
        except errors as error:
            results.append(recover(len(results), error))
    return results


class Repeats(list[Any]):
    """A list that knows its different values, so that work on them can be done once for each."""

    def __init__(self, distinct: Sequence[Any], which: NDArray[np.int32]) -> None:
        super().__init__(np.fromiter(distinct, object, len(distinct))[which].tolist())
        self.distinct, self.which = distinct, which
