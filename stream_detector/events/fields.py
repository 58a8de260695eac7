"""Which fields some events have, found by looking at them whole."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import orjson

from stream_detector.events.table import Table

# Each field repeats the names above it, so without this one event could spell out gigabytes.
_LONGEST_PATH = 1024


def decoded_positions(table: Table) -> list[int]:
    """The records that have values."""
    return sorted(set(range(len(table))).difference(table.faults, table.empty))


def fields_of(table: Table, positions: Iterable[int], most: int, lists: bool) -> list[str]:
    """The dotted paths of the first `most` different fields. Perhaps not those that hold lists."""
    found: dict[str, None] = {}
    for position in positions:
        with suppress(orjson.JSONDecodeError):  # a skipped member may be out of range
            for path in _paths(orjson.loads(table.event(position)), "", lists):
                found[path] = None
                if len(found) == most:
                    return list(found)
    return list(found)


def _paths(value: object, prefix: str, lists: bool) -> Iterator[str]:
    for name, member in value.items() if isinstance(value, dict) else ():
        if not 0 < len(prefix) + len(name) <= _LONGEST_PATH:
            continue
        if isinstance(member, dict):
            yield from _paths(member, f"{prefix}{name}.", lists)
        elif lists or not isinstance(member, list):
            yield prefix + name
