import math

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from scripts.benchmarks.quality.measures.nab_profile import Window, standard_profile, tally
from scripts.benchmarks.quality.measures.paging import count_pages, healthy_rows
from scripts.benchmarks.quality.measures.rows import auc, average_precision, f1
from scripts.benchmarks.quality.measures.vus import vus_pr


def marks(size, *rows):
    return np.isin(np.arange(size), rows)


def test_f1():
    assert f1(marks(9, 0, 1, 2), marks(9, 2, 3)) == pytest.approx(2 / 5)


def test_auc_is_scipys_u_statistic_even_with_ties():
    rng = np.random.default_rng(0)
    labels = rng.random(500) < 0.1
    scores = np.round(rng.normal(size=500) + labels)
    wins = mannwhitneyu(scores[labels], scores[~labels]).statistic
    assert auc(scores, labels) == pytest.approx(wins / (labels.sum() * (~labels).sum()))


def test_average_precision_flags_tied_rows_together():
    scores, labels = np.array([9, 7, 7, 3, 1.0]), marks(5, 0, 1, 4)
    assert average_precision(scores, labels) == pytest.approx((1 + 2 / 3 + 3 / 5) / 3)


def test_vus_is_one_for_the_labels_and_their_share_for_a_constant():
    labels = marks(100, 10, 11, 12, 60)
    assert vus_pr(labels * 1.0, labels, window=8) == pytest.approx(1)
    assert vus_pr(np.ones(100), labels, window=0) == pytest.approx(0.04)


def test_vus_gives_part_credit_beside_a_fault():
    # There are two thresholds: one flags row 4, and the other flags all ten.
    credit = math.sqrt(1 / 2)
    recall = credit / (1 + credit / 2)
    buffer_of_two = recall * credit + (1 - recall) * (1 + 2 * credit) / 10
    expected = (0.1 + 0.1 + buffer_of_two) / 3
    assert vus_pr(marks(10, 4) * 1.0, marks(10, 5), window=2) == pytest.approx(expected)


def test_vus_scales_recall_by_the_share_of_faults_found():
    recall = 3 / 4 * 1 / 2
    expected = recall + (1 - recall) * 4 / 20
    assert vus_pr(marks(20, 1, 2, 3) * 1.0, marks(20, 1, 2, 3, 15), 0) == pytest.approx(expected)


def test_vus_gives_full_credit_where_two_buffers_overlap():
    recall = 1 / (2 + 1 / 2)
    buffer_of_two = recall + (1 - recall) * (3 + 2 * math.sqrt(1 / 2)) / 10
    expected = (0.2 + 0.2 + buffer_of_two) / 3
    assert vus_pr(marks(10, 4) * 1.0, marks(10, 3, 5), window=2) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("at", "counts"), [(44, (0, 1, 1)), (45, (1, 0, 0)), (55, (1, 0, 0)), (56, (0, 1, 1))]
)
def test_an_alert_may_be_five_rows_from_its_fault(at, counts):
    assert count_pages(marks(99, at), marks(99, at), marks(99, 50)) == counts


@pytest.mark.parametrize(("second", "faults"), [(61, 1), (62, 2)])
def test_labels_that_are_close_together_are_one_fault(second, faults):
    assert count_pages(marks(99), marks(99), marks(99, 50, second)).missed == faults


def test_an_endless_incident_pages_again_and_again():
    assert count_pages(np.ones(500, bool), marks(500, 0), marks(500, 240)) == (1, 0, 4)


@pytest.mark.parametrize(("opened", "counts"), [(20, (1, 0, 0)), (19, (0, 1, 0))])
def test_an_incident_from_before_the_judged_rows_alerts_until_it_is_quiet(opened, counts):
    assert count_pages(marks(100, opened, 50), marks(100, opened), marks(60, 10)) == counts


def test_healthy_rows_are_over_thirty_from_any_label():
    assert np.flatnonzero(healthy_rows(marks(65, 32))).tolist() == [0, 1, 63, 64]


@pytest.mark.parametrize(
    ("detections", "score"),
    [
        ([], 0),
        ([500], 100),
        ([500, 550], 100),  # only a window's first detection counts
        ([550], 50 * (1 + math.tanh(1.25) / math.tanh(2.5))),
        ([149, 500], 100),  # in the probation
        ([150, 500], 94.5),
        ([500, 698], 100 - 5.5 * math.tanh(2.5)),  # late by the window's length
        ([500, 999], 94.5),
    ],
)
def test_nabs_standard_profile(detections, score):
    result = tally(marks(1000, *detections), [Window(500, 599)])
    assert standard_profile([result]) == pytest.approx(score)


def test_nab_pools_the_windows_of_all_series():
    two = tally(marks(1000, 300, 500), [Window(500, 599), Window(800, 899)])
    none = tally(marks(1000, 400), [])
    assert (two.found, two.missed, two.false) == (1, 1, 1)
    assert standard_profile([two, none]) == pytest.approx(100 * (2 - 0.22) / 4)
