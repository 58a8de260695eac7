"""Alert ids, which are made and parsed only here.

An event's id says where it is stored, and a window's has its key and start. An alert that is
not an anomaly adds its kind to the id of the event or window that it is about.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Protocol
from urllib.parse import quote, unquote

from stream_detector.engine import Kind
from stream_detector.events.table import join_place, split_place
from stream_detector.events.texts import SEPARATOR
from stream_detector.events.times.iso import format_time

_WINDOW = "window:"


class Source(Protocol):
    """Where events are stored: it gives each its id, and an alert's `source`.

    An `offset` here is one of `Records.places`, so it may have an event's index too.
    """

    def id(self, partition: int, offset: int) -> str: ...

    def describe(self, partition: int, offset: int) -> dict[str, object]: ...


@dataclass(frozen=True)
class TopicSource:
    """Events in a topic."""

    topic: str
    generation: int = 1  # rises when the topic is deleted and made again, as offsets then repeat

    @cached_property
    def _name(self) -> str:
        return f"{self.topic}~{self.generation}" if self.generation > 1 else self.topic

    def id(self, partition: int, offset: int) -> str:
        return f"{self._name}:{partition}:{_show_place(offset)}"

    def describe(self, partition: int, offset: int) -> dict[str, object]:
        return {"topic": self.topic, "partition": partition} | _place_as("offset", offset)


@dataclass(frozen=True)
class FileSource:
    """Events in files. The partition says which file, and the offset which row."""

    names: Sequence[str]

    def id(self, partition: int, offset: int) -> str:
        return f"{self.names[partition]}:{_show_place(offset)}"

    def describe(self, partition: int, offset: int) -> dict[str, object]:
        return {"file": self.names[partition]} | _place_as("row", offset)


def _show_place(place: int) -> str:
    offset, index = split_place(place)
    return str(offset) if index is None else f"{offset}.{index}"


def _place_as(name: str, place: int) -> dict[str, object]:
    offset, index = split_place(place)
    return {name: offset} if index is None else {name: offset, "index": index}


class AlertId(NamedTuple):
    """An alert's id, taken apart."""

    subject: str  # the id of the event or window
    kind: Kind
    window: tuple[str, float] | None  # its key, as users see it, and its start


def window_id(key: str, start: float, partition: int | None = None, era: int = 0) -> str:
    """The same window may come in two partition shards, and again after a clock is set back."""
    name = f"{_WINDOW}{'|'.join(map(quote, key.split(SEPARATOR)))}:{format_time(start)}"
    if partition is not None:
        name += f"@{partition}"
    return f"{name}~{era + 1}" if era > 0 else name


def alert_id(subject: str, kind: Kind) -> str:
    return subject if kind is Kind.ANOMALY else f"{subject}:{kind}"


def parse_id(text: str) -> AlertId:
    kind = next((k for k in Kind if k is not Kind.ANOMALY and text.endswith(f":{k}")), None)
    subject, window = text.removesuffix(f":{kind}") if kind else text, None
    if subject.startswith(_WINDOW):
        name, _, start = subject.removeprefix(_WINDOW).partition(":")
        with suppress(ValueError):
            window = unquote(name), datetime.fromisoformat(re.split("[@~]", start)[0]).timestamp()
    return AlertId(subject, kind or Kind.ANOMALY, window)


def split_event_id(text: str) -> tuple[str, int] | None:
    """The file or partition, and the place in it. None if no event could have this id."""
    where, _, written = text.rpartition(":")
    if not (found := re.fullmatch(r"(\d{1,18})|(\d{1,12})\.(\d{1,6})", written, re.ASCII)):
        return None
    place = int(found[1]) if found[1] else join_place(int(found[2]), int(found[3]))
    return (where, place) if _show_place(place) == written else None
