"""Settings of the whole process, for as long as a command runs."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class Stoppable(Protocol):
    stopping: bool


def start_and_end_quickly() -> None:
    """For a process that is ours alone, before NumPy and Numba are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    # Numba imports SciPy where that is installed, for linear algebra that no kernel uses.
    sys.modules.setdefault("scipy.linalg.cython_blas", None)  # type: ignore[arg-type]
    # Imports make many objects and little garbage, and the exit frees memory anyway.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextmanager
def on_termination(work: Stoppable) -> Iterator[None]:
    """The first SIGTERM or Ctrl-C asks for a clean stop; a second ends the process at once."""

    def ask_to_stop(*_: object) -> None:
        work.stopping = True
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, ask_to_stop) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def tune_for_streaming() -> Iterator[None]:
    """A batch makes thousands of short-lived objects and no cycles, so collect rarely."""
    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()
