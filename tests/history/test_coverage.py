import numpy as np
import pytest

from stream_detector.history.coverage import DAY, Coverage, show_days
from tests.history.history import START

THREE_DAYS = START + np.linspace(0, 3 * DAY, 30_001)


def covered(times, batch=10**6):
    coverage = Coverage()
    for start in range(0, len(times), batch):
        coverage.add(np.array(times[start : start + batch], float))
    return coverage


@pytest.mark.parametrize(
    ("times", "days"),
    [
        (THREE_DAYS, 3),
        ([*THREE_DAYS, np.nan, START + 5 * DAY], 3),  # one wrong time
        ([*THREE_DAYS, *[0] * 500], 3),  # many, far away
        ([*THREE_DAYS, *THREE_DAYS + 5 * DAY], 8),  # a weekend
        ([*THREE_DAYS, *THREE_DAYS + 90 * DAY], 6),
        (START + 30 * DAY * np.arange(13), 360),  # monthly readings
        ([START] * 9, 0),
        ([], 0),
    ],
)
def test_days_whatever_the_order_and_the_batches(times, days):
    shuffled = np.random.default_rng(0).permutation(times)
    assert covered(times).days == pytest.approx(days)
    assert covered(shuffled, 777).days == covered(times, 5000).days == covered(times).days


def test_a_share_of_the_time_skips_a_gap():
    coverage = covered([*THREE_DAYS, *THREE_DAYS + 90 * DAY])
    assert coverage.time_at(0.75) == pytest.approx(START + 91.5 * DAY, abs=1)


def test_lengths_are_shown_in_a_unit_that_suits_them():
    lengths = [45 / DAY, 0.03, 0.5, 9.804, 1234.5678]
    assert list(map(show_days, lengths)) == ["45s", "43m", "12h", "9.8 days", "1,235 days"]
