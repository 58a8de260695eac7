"""One table from records that need different decoders."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from stream_detector.arrays import pick
from stream_detector.events.table import Column, Rejection, Table, join_columns

# Decodes the records that begin with one prefix, or gives the rejection that they share.
GroupDecoder = Callable[[bytes, Sequence[bytes]], Table | Rejection]


def decode_in_groups(
    values: Sequence[bytes], prefixes: Sequence[bytes], fields: Sequence[str], decode: GroupDecoder
) -> Table:
    if values and prefixes.count(prefixes[0]) == len(prefixes):
        whole = decode(prefixes[0], values)
        return whole if isinstance(whole, Table) else _merge([(range(len(values)), whole)], fields)
    groups: dict[bytes, list[int]] = defaultdict(list)
    for position, prefix in enumerate(prefixes):
        groups[prefix].append(position)
    parts = [(at, decode(prefix, pick(values, at))) for prefix, at in groups.items()]
    return _merge(parts, fields)


def _merge(
    parts: Sequence[tuple[Sequence[int], Table | Rejection]], fields: Sequence[str]
) -> Table:
    rejections: dict[int, Rejection] = {}
    empty: list[int] = []
    tables: list[Table] = []
    read: list[int] = []
    for positions, part in parts:
        if isinstance(part, Rejection):
            rejections |= dict.fromkeys(positions, part)
            continue
        rejections |= {positions[i]: rejection for i, rejection in part.rejections.items()}
        empty += [positions[i] for i in part.empty]
        tables.append(part)
        read += positions
    # Where each record is in the tables laid end to end. One place past them is blank.
    order = np.full(sum(len(positions) for positions, _ in parts), len(read))
    order[read] = np.arange(len(read))
    places: list[int] = order.tolist()

    def column(field: str) -> Column:
        return list(pick(join_columns([*(t.columns[field] for t in tables), [None]]), places))

    def event(position: int) -> bytes:
        place = places[position]
        for table in tables:
            if place < len(table):
                return table.event(place)
            place -= len(table)
        raise IndexError(f"record {position} was not decoded")

    return Table({f: column(f) for f in fields}, len(places), event, rejections, sorted(empty))
