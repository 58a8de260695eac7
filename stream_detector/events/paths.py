"""Dotted paths. In every format, a.b is the member "a.b" or, if that is missing, "b" within "a"."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, repeat
from math import nan
from typing import Any

import orjson

from stream_detector.events.table import Table

# Each field repeats the names above it, so without this one event could spell out gigabytes.
_LONGEST_PATH = 1024
_MOST_IN_AN_EVENT = 1024


def splits(path: str) -> list[tuple[str, str]]:
    """Each way to read a path as a member and a path within that, the shortest member first."""
    return [(path[:at], path[at + 1 :]) for at, letter in enumerate(path) if letter == "."]


def first_present(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    """Joins two readings of one path. A missing value is None, or the very object `math.nan`."""
    absent = first[0]
    if (absent is None or absent is nan) and first.count(absent) == len(first):
        return second
    return [b if a is None or a is nan else a for a, b in zip(first, second, strict=True)]


def follow(objects: Sequence[Any], path: str) -> Sequence[Any]:
    """A path's value in each of some dicts."""
    found = _member(objects, path)
    for name, rest in splits(path):
        inner = _member(objects, name)
        if dict in map(type, inner):
            found = first_present(found, follow(inner, rest))
    return found


def _member(objects: Sequence[Any], name: str) -> Sequence[Any]:
    try:
        return list(map(dict.get, objects, repeat(name)))
    except TypeError:
        return [value.get(name) if type(value) is dict else None for value in objects]


def fields_of(table: Table, positions: Iterable[int], most: int, lists: bool) -> list[str]:
    """The paths of the first `most` different fields; with `lists`, also those that hold one."""
    found: dict[str, None] = {}
    for position in positions:
        for path in _event_paths(table.event(position), lists):
            found[path] = None
            if len(found) == most:
                return list(found)
    return list(found)


def fields_in(event: bytes) -> list[str]:
    """The paths of one event's fields, up to a limit."""
    return list(islice(_event_paths(event, lists=True), _MOST_IN_AN_EVENT))


def leaves_of(value: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The path and value of each member that is not itself an object."""
    for name, member in value.items() if isinstance(value, dict) else ():
        if not 0 < len(prefix) + len(name) <= _LONGEST_PATH:
            continue
        if isinstance(member, dict):
            yield from leaves_of(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


def _event_paths(event: bytes, lists: bool) -> Iterator[str]:
    with suppress(orjson.JSONDecodeError):  # a skipped member may be out of range
        for path, member in leaves_of(orjson.loads(event)):
            if lists or not isinstance(member, list):
                yield path
