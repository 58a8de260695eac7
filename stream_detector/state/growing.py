"""Large arrays that change their number of rows without being copied.

A copy needs the old array and the new at once, which a table that fills its memory cannot afford.
Linux can resize a mapping of pages in place; elsewhere these are ordinary arrays.
"""

import math
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_MAPPED = 1 << 20  # bytes


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array that takes no memory until it is written to, and that `resize` need not copy."""
    size = math.prod(shape) * dtype.itemsize
    if sys.platform != "linux" or size < _LEAST_MAPPED:
        return np.zeros(shape, dtype)
    with _allocating(size):
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # as NumPy does; not every kernel has huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)


def resize(arrays: dict[str, NDArray[Any]], name: str, rows: int) -> None:
    """Cut an array short, or add rows of zeros. It is copied only if some view of it is alive."""
    before, dtype, pages = arrays[name].shape, arrays[name].dtype, pages_of(arrays[name])
    shape = (rows, *before[1:])
    size = math.prod(shape) * dtype.itemsize
    if pages is not None and size >= _LEAST_MAPPED:
        del arrays[name]  # which is itself a view of the pages
        with suppress(BufferError), _allocating(size):
            pages.resize(size)
        arrays[name] = np.frombuffer(pages, dtype).reshape(-1, *before[1:])
    if len(arrays[name]) != rows:
        old, arrays[name] = arrays[name], zeros(shape, dtype)
        opaque(arrays[name])[: len(old)] = opaque(old)[:rows]


def pages_of(array: NDArray[Any]) -> mmap.mmap | None:
    """The mapping behind an array from `zeros`, if it has one."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner.obj if isinstance(owner, memoryview) and isinstance(owner.obj, mmap.mmap) else None


def opaque(array: NDArray[Any]) -> NDArray[Any]:
    """Records as plain bytes, which NumPy copies several times faster than field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array


@contextmanager
def _allocating(size: int) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise MemoryError(f"Could not allocate {size:,} bytes") from None
