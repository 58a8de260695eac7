"""How functions are compiled with Numba. Division follows IEEE 754 and never raises."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # one element of a structured array; kernels read its fields as attributes

_CACHE_LINE = 64
_MOST_PREFETCHED = 512  # bytes; the processor follows a longer row by itself
# The models' kernels never allocate, so they go without Numba's reference counts, which would
# otherwise cost more than the arithmetic each time that a row of an array is taken.
_NO_ALLOCATION = {"_nrt": False, "no_cfunc_wrapper": True, "fastmath": {"contract"}}


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk. Where that is damaged or cannot be written, the kernel is compiled."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # it reads the index first, which may still be damaged
            super().save_overload(sig, data)


def kernel(function: Function, **options: Any) -> Function:
    """A function that Python calls. It runs without the GIL, and is cached on disk if possible."""
    # Numba watches only the function's own file, so the cache is named after the rest.
    digest = zlib.crc32(b"".join(_compiled_in(function.__globals__, set())))
    function.__qualname__ += f"_{digest:08x}"
    compiled: Any = _compile(function, nogil=True, **options)
    with suppress(RuntimeError):  # no folder can be written
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A part of a `kernel`, copied into it, which spares the cost of passing arrays."""
    return _compile(function, inline="always")


def loop(function: Function) -> Function:
    """A `kernel` that takes a model through a batch, and may not allocate."""
    return kernel(function, **_NO_ALLOCATION)


def step(function: Function, **options: Any) -> Function:
    """A part of a `loop`. Only compiled code can call it."""
    return _compile(function, no_cpython_wrapper=True, **_NO_ALLOCATION | options)


def hot_step(function: Function) -> Function:
    """A `step` that runs for every event, and so is copied into its callers."""
    return step(function, forceinline=True)


def vector_step(function: Function) -> Function:
    """A `hot_step` whose sums may be taken in any fixed order, which lets them be vectorised."""
    return step(function, forceinline=True, fastmath={"contract", "reassoc", "nsz"})


def _compile(function: Function, **options: Any) -> Function:
    return cast(Function, njit(error_model="numpy", **options)(function))


def _compiled_in(namespace: dict[str, Any], seen: set[str]) -> Iterator[bytes]:
    """All that Numba may freeze into a module's kernels: source, constants and imported steps."""
    if namespace["__name__"] in seen:
        return
    seen.add(namespace["__name__"])
    yield _source(namespace["__file__"])
    for value in list(namespace.values()):
        if isinstance(value, ModuleType):
            if value.__name__.startswith("stream_detector"):
                yield from _compiled_in(vars(value), seen)
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, int | float | bytes | tuple | np.generic | np.dtype):
            yield repr(value).encode()
        elif hasattr(value, "_fields"):  # a named tuple's class
            yield repr(value._fields).encode()
        elif hasattr(value, "py_func"):
            yield from _compiled_in(value.py_func.__globals__, seen)


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


def _prefetch(typing_context: Any, place: Any, offset: Any) -> Any:
    """Ask the processor to start fetching memory, this many bytes into a record or an array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, word = arguments[0], ir.IntType(32)
        if isinstance(place, types.Array):
            start = context.make_array(place)(context, builder, start).data
        address = builder.gep(builder.bitcast(start, ir.IntType(8).as_pointer()), arguments[1:])
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, keep, as data

    return types.void(place, types.int64), generate


prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)


@hot_step
def prefetch_row(array: NDArray[Any], row: int) -> None:
    size = array.strides[0]
    for offset in range(0, min(size, _MOST_PREFETCHED) + _CACHE_LINE - 1, _CACHE_LINE):
        prefetch(array, row * size + offset)
