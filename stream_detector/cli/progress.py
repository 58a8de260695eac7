"""Progress and warnings, on standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path


def warn(message: str) -> None:
    from stream_detector.text import printable

    print(f"warning: {printable(message)}", file=sys.stderr)


def total_bytes(paths: Sequence[Path]) -> int | None:
    """None where a size is not known, as for a pipe."""
    return sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None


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
