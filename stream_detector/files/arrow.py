"""Arrow arrays as columns. Arrow's own `to_numpy` is avoided, as it imports pandas."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.events.table import Column

Array = Any  # pyarrow has no type annotations

_TRIAL = 32  # a cast that fails is slow, so a few values go first


def from_cells(bounds: NDArray[np.uint32], data: NDArray[np.uint8]) -> Array:
    """Texts, of which the empty ones are null. Raises UnicodeError unless each is UTF-8."""
    present = np.packbits(bounds[1:] > bounds[:-1], bitorder="little")
    buffers = list(map(pa.py_buffer, (present, bounds, data)))
    texts = pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)
    if data.max(initial=0) > 127:
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            raise UnicodeError from None
    return texts


def to_numpy(array: Array, dtype: type[np.generic]) -> NDArray[Any]:
    """Nulls have any value."""
    values = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    return values[array.offset :]


def where_null(array: Array, filler: float, values: NDArray[Any]) -> NDArray[Any]:
    """`values`, with `filler` in the places where `array` is null."""
    if not array.null_count:
        return values
    return np.where(to_numpy(array.is_null().cast(pa.uint8()), np.bool_), filler, values)


def to_floats(array: Array) -> Floats:
    return where_null(array, np.nan, to_numpy(array.cast(pa.float64(), safe=False), np.float64))


def holds_any(texts: Array, characters: bytes) -> bool:
    data = bytes(texts.buffers()[2] or b"")
    return any(character in data for character in characters)


def parse_floats(texts: Array) -> Floats | None:
    """Correctly rounded. None unless every text is a plain number."""
    with suppress(pa.ArrowInvalid):
        texts[:_TRIAL].cast(pa.float64())
        return to_floats(texts)
    return None


def exact(numbers: Column, array: Array) -> Column:
    """`numbers`, unless they have lost digits of `array`, as floats do of epoch nanoseconds."""
    floats = (
        numbers
        if isinstance(numbers, np.ndarray)
        else np.array([n for n in numbers if type(n) is float])
    )
    lossy = np.fmax.reduce(np.abs(floats), initial=0) >= 2**53
    return list(array.to_pylist()) if lossy else numbers


def distinct(array: Array) -> tuple[list[Any], NDArray[np.int32]]:
    """The different values, with None for nulls, and for each entry the index of its own."""
    encoded = array.dictionary_encode()
    values, indices = encoded.dictionary.to_pylist(), encoded.indices.cast(pa.int32())
    if indices.null_count:
        values.append(None)
    return values, where_null(indices, -1, to_numpy(indices, np.int32))
