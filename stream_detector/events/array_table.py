"""Columns that are in memory already."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from stream_detector.events.table import Column, Rejection


@dataclass(slots=True)
class ArrayTable:
    columns: Mapping[str, Column]
    size: int
    faults: dict[int, Rejection] = field(default_factory=dict)
    empty: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.size

    def column(self, field: str) -> Column:
        return self.columns[field]

    def event(self, position: int) -> bytes:
        record = {name: column[position] for name, column in self.columns.items()}
        return orjson.dumps(record, default=str, option=orjson.OPT_SERIALIZE_NUMPY)


def as_column(values: Any, exact: bool = False) -> Column:
    """A list, array or series as a column. With `exact`, large integers keep every digit."""
    if isinstance(values, list | tuple):
        if not values or not isinstance(values[0], np.generic):
            return values
    elif getattr(getattr(values, "dtype", None), "time_zone", None):
        return list(values)  # NumPy would drop the zone of a Polars series
    array = np.atleast_1d(values)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")
    if array.dtype.kind in ("f" if exact else "fiub"):
        return array.astype(np.float64, copy=False)
    column: list[Any] = array.tolist()
    return column
