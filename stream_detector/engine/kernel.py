"""How functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk. Division follows IEEE 754 and never raises."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """Compile into each caller, which spares a small function the cost of passing arrays."""
    return cast(Function, njit(inline="always", error_model="numpy")(function))
