"""What passes between a running command and its user: warnings, progress bars and Ctrl-C."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from stream_detector.text import printable

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stoppable(Protocol):
    """Work that ends cleanly soon after `stopping` is set."""

    stopping: bool


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that moves the bar on. The bar shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(title, total=total))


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
