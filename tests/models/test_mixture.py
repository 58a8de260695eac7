import numpy as np
import pytest

from stream_detector import Detector
from stream_detector.models.scores import Explain
from tests.models.harness import Harness, noise

FLAGGED = Explain(score_above=5)


def incidents(values, **settings):
    return Detector(["x"], **settings).update(values).opens.sum()


def test_skew_raises_far_fewer_incidents_than_under_a_gaussian():
    values = np.exp(noise(100_000))
    assert incidents(values, kind="mixture") < min(80, incidents(values, kind="multivariate") / 5)


def test_noise_raises_few_incidents():
    assert incidents(noise(200_000), kind="mixture") < 15


def test_a_value_between_two_peaks_is_flagged_and_shown_the_larger():
    values = noise(2000) + 40 * (np.random.default_rng(1).random(2000) < 0.7)
    why = Harness(1, kind="mixture")([*values, 20], explain=FLAGGED).explanations
    assert why.positions[-1] == 2000
    assert 25 < why["low"][-1, 0] < 39 < why["expected"][-1, 0] < 41 < why["high"][-1, 0] < 55


def test_a_drift_within_the_usual_range_is_flagged_and_shown_the_old_level():
    values = noise(3100)
    values[3000:] = 0.5 * values[3000:] - 1
    why = Harness(1, kind="mixture")(values, explain=FLAGGED).explanations
    assert 3000 < why.positions[0] < 3100
    assert -1 < why["average"][0, 0] < why["low"][0, 0] < 0 < why["high"][0, 0] < 0.5


def test_a_spike_that_comes_often_is_learned():
    values = noise(6000)
    values[1000::100] += 12
    scores = Harness(1, kind="mixture")(values).score
    assert scores[1000] > 5
    assert not (scores[3000::100] > 5).any()


def test_p_is_the_share_of_nearby_values():
    values = np.random.default_rng(0).choice([0.0, 10, 30], 5000, p=[0.9, 0.09, 0.01])
    model = Harness(1, kind="mixture", memory=np.inf)
    model(values)
    assert 10 ** -model([10]).score[0] == pytest.approx((values == 10).mean(), rel=0.1)


def test_a_broken_relation_is_explained_by_the_other_feature():
    values = noise(1000, 1) * [1, 2] + 0.05 * noise(1000, 2, seed=1)
    why = Harness(2, kind="mixture")([*values, [1, -2]], explain=FLAGGED).explanations
    assert why.positions[-1] == 1000
    assert why["expected"][-1] == pytest.approx([-1, 2], abs=0.1)
