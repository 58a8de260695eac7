"""Names for the array types that cross module boundaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int8]
Flags = NDArray[np.bool_]


class Repeats(list[Any]):
    """A list that knows its different values, so that work on them can be done once for each."""

    def __init__(self, distinct: Sequence[Any], which: NDArray[np.int32]) -> None:
        super().__init__(np.fromiter(distinct, object, len(distinct))[which].tolist())
        self.distinct, self.which = distinct, which
