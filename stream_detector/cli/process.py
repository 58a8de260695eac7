"""Settings of the whole process, for as long as a command runs."""

import gc
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stoppable(Protocol):
    stopping: bool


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
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()
