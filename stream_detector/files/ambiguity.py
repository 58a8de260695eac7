"""A value that could be read two ways waits for a later one that shows which way is meant."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from stream_detector.files.streams import FileError

_BATCHES_HELD = 32
Batch = TypeVar("Batch")


class Ambiguity(NamedTuple):
    """Where a value can be read two ways, and how the user can say which is meant."""

    place: str
    message: str


def hold_while_ambiguous(
    batches: Iterable[Batch],
    learn: Callable[[Batch], Ambiguity | None],
    answer: Callable[[], str | None],
) -> Iterator[Batch]:
    """Holds batches from the first ambiguity until there is an `answer`, or refuses the file."""
    held: list[Batch] = []
    first = None
    for batch in batches:
        held.append(batch)
        ambiguity = learn(batch)
        first = first or ambiguity
        if answer() or not first:
            yield from held
            held, first = [], None
        elif len(held) > _BATCHES_HELD:
            break
    if first:
        raise FileError(f"at {first.place}, {first.message}")
