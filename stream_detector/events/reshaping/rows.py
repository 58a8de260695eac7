"""Keeps track of records while their rows are divided."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Ints, pick
from stream_detector.events.table import Column, Table


def owners_of(counts: Sequence[int]) -> Ints:
    """For each new row, the old row that it comes from, given how many each old one becomes."""
    return np.arange(len(counts)).repeat(counts)


def carry_rejections(records: Table, events: Table) -> None:
    """Each rejected record was passed on as empty. Its one row gets the rejection back."""
    rows = list(records.rejections)
    if events.owners is not None:
        rows = events.owners.searchsorted(np.array(rows, np.int64)).tolist()
    events.rejections |= dict(zip(rows, records.rejections.values(), strict=True))
    events.empty = sorted(set(events.empty).difference(rows))


def repeated(column: Column, owners: Ints) -> Column:
    if len(owners) == len(column):
        return column
    return column[owners] if isinstance(column, np.ndarray) else pick(column, owners.tolist())
