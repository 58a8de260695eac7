import math

import numpy as np

from stream_detector.events.numbers import to_numbers


def test_numbers_words_and_mistakes_in_one_column():
    column = [1, "2.5", True, " No", None, "N/A", 10**400, "high", [1], 3.0]
    numbers, bad = to_numbers(column)
    nan = math.nan
    np.testing.assert_array_equal(numbers, [1, 2.5, 1, 0, nan, nan, math.inf, nan, nan, 3])
    assert bad == [7, 8]
