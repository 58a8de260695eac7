"""A value that could be read two ways waits for a later one that shows which way is meant."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from stream_detector.files.records import FileBatch
from stream_detector.files.streams import FileError

_BATCHES_HELD = 32


class Ambiguity(NamedTuple):
    position: int
    message: str


class Spelling(Protocol):
    @property
    def known(self) -> bool: ...


def once_clear(
    pieces: Iterable[FileBatch], spelling: Spelling, learn: Callable[[FileBatch], Ambiguity | None]
) -> Iterator[FileBatch]:
    """Holds pieces back from the first doubt until `spelling` is known, or refuses the file."""
    held: list[FileBatch] = []
    message = None
    for piece in pieces:
        held.append(piece)
        if (doubt := learn(piece)) and not message:
            message = f"at {piece.place(doubt.position)}, {doubt.message}"
        if spelling.known or not message:
            yield from held
            held, message = [], None
        elif len(held) > _BATCHES_HELD:
            break
    if message:
        raise FileError(message)
