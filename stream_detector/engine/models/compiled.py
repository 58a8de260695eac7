"""How the models are compiled.

Their kernels never allocate, so they go without Numba's reference counts, which would
otherwise cost more than the arithmetic each time that a row of an array is taken.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.extending import intrinsic

from stream_detector.engine.kernel import Function, kernel

Record = Any  # one element of a structured array; kernels read its fields as attributes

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
