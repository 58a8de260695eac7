import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logit

from stream_detector.models.scores import Explain, Learning
from tests.models.harness import Harness, noise


def ring(events, seed=0):
    angle = np.random.default_rng(seed).uniform(0, 2 * np.pi, events)
    return np.c_[np.cos(angle), np.sin(angle)] * (5 + 0.4 * noise(events, 1, seed=seed + 1))


def clusters(events, seed=0):
    return noise(events, 2, seed=seed + 1) + np.random.default_rng(seed).choice(
        [-6, 6], (events, 1)
    )


@pytest.mark.parametrize("shape", [ring, clusters])
@pytest.mark.parametrize("seed", [0, 10, 20])
def test_the_empty_middle_is_flagged_where_a_gaussian_sees_nothing(shape, seed):
    values = [*shape(2000, seed), [0, 0]]
    scores = Harness(2, kind="one-class")(values).score
    assert scores[-1] > 5
    assert (scores[:-1] > 5).sum() <= 1
    assert Harness(2)(values).score[-1] < 1


def test_the_explanation_points_to_the_ring():
    why = Harness(2, kind="one-class")([*ring(2000), [1, 0]], explain=Explain(4)).explanations
    assert 2.5 < why["low"][-1, 0] < 5 < why["high"][-1, 0] < 7.5


def test_the_score_follows_the_variance_of_an_exact_gaussian_process():
    model, tests = Harness(2, kind="one-class", robust=False), 0.5 * noise(10, 2)
    model(ring(1024))  # it has just been fitted to its points
    (centre, inverse_length), key = (
        model.table["one_class.scales"][0],
        model.table["one_class.key"][0],
    )
    points, weights = model.table["one_class.points"][0, 1], model.table["one_class.weights"][0]
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / 2) + np.diag(
        3 * weights.mean() / weights
    )
    near = np.exp(-cdist((tests - centre) * inverse_length, points, "sqeuclidean") / 2)
    explained = np.sum(near @ np.linalg.inv(kernel) * near, axis=1)
    p = 2 * 0.1 * np.exp(-(-logit(explained) - key["knee"]) / key["excess"])
    assert model(tests, learning=Learning.NEVER).score == pytest.approx(-np.log10(p), rel=1e-5)


def test_a_lasting_move_into_the_middle_becomes_normal():
    scores = Harness(2, kind="one-class")([*ring(2000), *0.3 * noise(1000, 2)])
    assert scores.rebaselined.sum() == 1
    assert (scores.score[2200:] > 5).sum() <= 1
