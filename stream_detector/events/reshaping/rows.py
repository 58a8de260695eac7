"""Keeps track of records while their rows are divided."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Ints, pick
from stream_detector.events.table import Column, Table


def owners_of(counts: Sequence[int]) -> Ints:
    """For each new row, the old row that it comes from, given how many each old one becomes."""
    return np.arange(len(counts)).repeat(counts)


def first_rows(table: Table, records: Sequence[int]) -> list[int]:
    """Where each of these records begins."""
    if table.owners is None:
        return list(records)
    rows: list[int] = table.owners.searchsorted(np.array(records, np.int64)).tolist()
    return rows


def repeated(column: Column, owners: Ints) -> Column:
    if len(owners) == len(column):
        return column
    return column[owners] if isinstance(column, np.ndarray) else pick(column, owners.tolist())
