"""Settings of the whole process, for as long as a command runs."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_M_ARENA_MAX, _HEAPS = -8, 2  # the first is from glibc's malloc.h


def start_and_end_quickly() -> None:
    """For a process that is ours alone, before NumPy and Numba are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")  # or Arrow reserves 1 GiB at once
    # Imports make many objects and little garbage, and the exit frees memory anyway.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        # Each thread would reserve a heap of 64 MB, and librdkafka has dozens of threads.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _HEAPS)


def unwind_on_termination() -> None:
    """SIGTERM ends a command as Ctrl-C does, so that its unfinished files are removed."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """A batch makes thousands of short-lived objects and no cycles, so collect rarely."""
    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()
