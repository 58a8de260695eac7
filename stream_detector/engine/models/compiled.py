"""How the models are compiled.

Their kernels never allocate, so they go without Numba's reference counts, which would
otherwise cost more than the arithmetic each time that a row of an array is taken.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # one element of a structured array; kernels read its fields as attributes

_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract"},
}


def loop(function: Function) -> Function:
    """A loop over a batch, called from Python and cached on disk."""
    # Numba watches only the function's own file, so the cache is named after the others too.
    sources = sorted(_sources(function, set()))
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(_read, sources))):08x}"
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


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


def _prefetch(typing_context: Any, record: Any, offset: Any) -> Any:
    """Ask the processor to start fetching a record's memory at this many bytes into it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, word = (
            builder.gep(arguments[0], [arguments[1].type(0), arguments[1]]),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, keep, as data

    return types.void(record, types.int64), generate


prefetch: Callable[[Record, int], None] = intrinsic(_prefetch)


def _sources(function: Callable[..., Any], found: set[str]) -> set[str]:
    """The function's file, and those of the steps that its module imports, and so on."""
    if function.__code__.co_filename not in found:
        found.add(function.__code__.co_filename)
        for value in function.__globals__.values():
            if hasattr(value, "py_func"):
                _sources(value.py_func, found)
    return found


@cache
def _read(path: str) -> bytes:
    return Path(path).read_bytes()
