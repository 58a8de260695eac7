import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from stream_detector import select_epsilon
from stream_detector.tuning.selection import Confusion, middle


def f_beta(flagged, labels, beta):
    found = (flagged & labels).sum()
    return (1 + beta**2) * found / (beta**2 * labels.sum() + flagged.sum())


LABELLED = st.lists(
    st.tuples(st.integers(1, 12).map(float) | st.floats(0.001, 5000), st.booleans()), min_size=2
).filter(lambda pairs: len({label for _, label in pairs}) == 2)


@given(LABELLED, st.sampled_from([0.5, 1, 2]))
def test_the_sweep_equals_trying_every_cut(pairs, beta):
    scores, labels = map(np.array, zip(*pairs, strict=True))
    chosen = select_epsilon(scores, labels, beta=beta, max_flagged=1)
    flagged = scores > -chosen.log10_epsilon
    best = max(f_beta(scores >= cut, labels, beta) for cut in scores)
    assert f_beta(flagged, labels, beta) == pytest.approx(best)
    assert chosen.f1 == pytest.approx(f_beta(flagged, labels, 1))
    assert chosen.precision == pytest.approx(labels[flagged].mean())
    assert chosen.recall == pytest.approx(flagged[labels].mean())
    assert chosen.log10_epsilon < 0


def test_epsilon_is_in_the_middle_of_the_gap_and_unscored_events_are_left_out():
    nan = math.nan
    assert select_epsilon([1, 2, nan, 6, 9, 3], [0, 0, 1, 1, 1, nan]).epsilon == 1e-4


def test_anomalies_that_no_score_shows_do_not_make_it_flag_everything():
    rng = np.random.default_rng(0)
    scores, labels = rng.exponential(0.43, 2000), rng.random(2000) < 0.3
    scores[np.flatnonzero(labels)[:20]] = 30
    with pytest.warns(UserWarning, match="max_flagged=1 allows that"):
        chosen = select_epsilon(scores, labels)
    assert np.mean(scores[~labels] > -chosen.log10_epsilon) < 0.101
    assert select_epsilon(scores, labels, max_flagged=1).recall > 0.9


def test_a_density_may_be_above_one():
    chosen = select_epsilon(np.log([1e6, 1e5, 1e3, 1e2]), [0, 0, 1, 1], on="density")
    assert (chosen.epsilon, chosen.f1) == (1e4, 1)


@given(st.floats(-400, 1e6), st.floats(1e-13, 100))
def test_the_rounded_bar_stays_in_its_gap(bottom, width):
    top = max(bottom + width, math.nextafter(bottom, math.inf))
    assert bottom <= middle(bottom, top) < top


@pytest.mark.parametrize(
    ("scores", "labels", "cause"),
    [
        ([1, 2], [0, 0], "both kinds"),
        ([1, 2], [0], "one entry for each"),
        ([1, 2], [-1, 1], "A label is 1"),
        ([-3, -9], [0, 1], 'on="density"'),
        ([1, 0], [0, 1], "no ε finds one"),
    ],
)
def test_bad_input_is_explained(scores, labels, cause):
    with pytest.raises(ValueError, match=cause):
        select_epsilon(scores, labels)


def test_intervals_are_wilsons():
    intervals = Confusion(found=7, missed=2, false=5).intervals()
    assert intervals["precision"] == pytest.approx(binomtest(7, 12).proportion_ci(method="wilson"))
    assert intervals["recall"] == pytest.approx(binomtest(7, 9).proportion_ci(method="wilson"))
    assert intervals["f1"][0] < 2 / 3 < intervals["f1"][1]
