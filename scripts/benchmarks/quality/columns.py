"""Columns of a data file, as arrays."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from stream_detector.arrays import Floats


def as_matrix(columns: Iterable[pa.ChunkedArray]) -> Floats:
    return np.column_stack([column.to_numpy() for column in columns]).astype(np.float64)
