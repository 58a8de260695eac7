"""One table from records that need different decoders."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from stream_detector.events.table import Column, Rejection, Table

# Decodes the records that begin with one prefix, or gives the fault that they share.
GroupDecoder = Callable[[bytes, Sequence[bytes]], Table | Rejection]


def decode_in_groups(
    values: Sequence[bytes], prefixes: Sequence[bytes], decode: GroupDecoder
) -> Table:
    if values and prefixes.count(prefixes[0]) == len(prefixes):
        whole = decode(prefixes[0], values)
        if isinstance(whole, Rejection):
            return _MergedTable([(range(len(values)), whole)])
        return whole
    groups: dict[bytes, list[int]] = defaultdict(list)
    for position, prefix in enumerate(prefixes):
        groups[prefix].append(position)
    return _MergedTable(
        [
            (positions, decode(prefix, [values[position] for position in positions]))
            for prefix, positions in groups.items()
        ]
    )


class _MergedTable:
    def __init__(self, parts: Sequence[tuple[Sequence[int], Table | Rejection]]) -> None:
        self.faults: dict[int, Rejection] = {}
        self.empty: list[int] = []
        self._tables: list[Table] = []
        read: list[int] = []
        for positions, part in parts:
            if isinstance(part, Rejection):
                self.faults |= dict.fromkeys(positions, part)
                continue
            self.faults |= {positions[i]: fault for i, fault in part.faults.items()}
            self.empty += [positions[i] for i in part.empty]
            self._tables.append(part)
            read += positions
        self.empty.sort()
        # Where each record is in the tables laid end to end. One place past them is blank.
        places = np.full(sum(len(positions) for positions, _ in parts), len(read))
        places[read] = np.arange(len(read))
        self._places: list[int] = places.tolist()

    def __len__(self) -> int:
        return len(self._places)

    def column(self, field: str) -> Column:
        joined: list[Any] = [*chain.from_iterable(t.column(field) for t in self._tables), None]
        return list(map(joined.__getitem__, self._places))

    def event(self, position: int) -> bytes:
        place = self._places[position]
        for table in self._tables:
            if place < len(table):
                return table.event(place)
            place -= len(table)
        raise IndexError(f"record {position} was not decoded")
