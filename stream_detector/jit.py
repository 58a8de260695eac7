"""How functions are compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile with Numba, cached on disk. Division follows IEEE 754 and never raises."""
    # Numba watches only the function's own file, so the cache is named after the others too.
    sources = sorted(_sources(function, set()))
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(_read, sources))):08x}"
    options = {"cache": True, "nogil": True, "error_model": "numpy"} | options
    return cast(Function, njit(**options)(function))


def inline(function: Function) -> Function:
    """Compile into each caller, which spares a small function the cost of passing arrays."""
    return cast(Function, njit(inline="always", error_model="numpy")(function))


def _sources(function: Callable[..., Any], found: set[str]) -> set[str]:
    """The function's file, and those of the steps that its module imports, and so on."""
    if function.__code__.co_filename not in found:
        found.add(function.__code__.co_filename)
        for value in function.__globals__.values():
            ours = isinstance(value, ModuleType) and value.__name__.startswith("stream_detector")
            for member in vars(value).values() if ours else [value]:
                if hasattr(member, "py_func"):
                    _sources(member.py_func, found)
    return found


@cache
def _read(path: str) -> bytes:
    return Path(path).read_bytes()


# The models' kernels never allocate, so they go without Numba's reference counts, which would
# otherwise cost more than the arithmetic each time that a row of an array is taken.
Record = Any  # one element of a structured array; kernels read its fields as attributes

_CACHE_LINE = 64
_MOST_PREFETCHED = 512  # bytes; the processor follows a longer row by itself
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract"},
}


def loop(function: Function) -> Function:
    """A loop over a batch, called from Python and cached on disk."""
    return kernel(function, **_OPTIONS)


def step(function: Function) -> Function:
    """A part of a loop. Only compiled code can call it."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def hot_step(function: Function) -> Function:
    """A `step` that runs for every event, and so is copied into its callers."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def vector_step(function: Function) -> Function:
    """A `hot_step` whose sums may be taken in any fixed order, which lets them be vectorised."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc", "nsz"}}
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **options)(function))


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
