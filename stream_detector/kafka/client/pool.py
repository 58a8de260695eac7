"""Clients that are kept between requests. With a token function, making one takes a second."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Kind = TypeVar("Kind", bound=Hashable)
Client = TypeVar("Client")


class Pool(Generic[Kind, Client]):
    """Lends each client to one thread at a time. One whose work is cut short is ended."""

    def __init__(self, make: Callable[[Kind], Client], end: Callable[[Client], object]) -> None:
        self._make, self._end = make, end
        self._idle = defaultdict[Kind, list[Client]](list)

    @contextmanager
    def borrow(self, kind: Kind) -> Iterator[Client]:
        idle = self._idle[kind]
        try:
            client = idle.pop()
        except IndexError:
            client = None
        if client is None:
            client = self._make(kind)
        try:
            yield client
        except BaseException:
            self._end(client)
            raise
        idle.append(client)
