"""How functions are compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from numba import njit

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
