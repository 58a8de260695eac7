"""How the models are compiled.

Their kernels never allocate, so they go without Numba's reference counts, which would
otherwise cost more than the arithmetic each time that a row of an array is taken.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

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
