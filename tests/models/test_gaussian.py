from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from stream_detector import Detector
from stream_detector.jit import loop
from stream_detector.models.numerics import tails
from stream_detector.models.scores import Explain, Learning, Status
from tests.models.harness import EVERYTHING, MONDAY, Harness, noise

TEXTBOOK = Path(__file__).parents[2] / "config/textbook.toml"
EXACT = {"memory": np.inf, "robust": False, "hold": np.inf}
KINDS = ("multivariate", "independent")


def correlated(events, features, seed=0):
    return noise(events, features, seed=seed) @ noise(features, features, seed=99) + 50


def fitted(values, kind="multivariate"):
    covariance = np.atleast_2d(np.cov(values.T, bias=True))
    covariance = covariance if kind == "multivariate" else np.diag(np.diag(covariance))
    return stats.multivariate_normal(values.mean(axis=0), covariance)


def rate(scores, epsilon):
    """The false-alarm rate as a multiple of ε."""
    return (scores.score[scores.status == Status.SCORED] > -np.log10(epsilon)).mean() / epsilon


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("features", [1, 2, 11])
def test_log_density_is_scipys_before_each_event_is_learned(kind, features):
    values = correlated(200, features)
    scores = Harness(features, kind=kind, **EXACT)(values)
    expected = [fitted(values[:i], kind).logpdf(values[i]) for i in range(150, 200)]
    assert_allclose(scores.log_density[150:], expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["ex8data1", "ex8data2"])
def test_the_textbook_preset_is_scipys_on_the_course_data(shared_data, name):
    train, test = (
        np.loadtxt(shared_data / f"course/{name}_{part}.csv", delimiter=",", skiprows=1)
        for part in ("train", "val")
    )
    test = test[:, :-1]
    detector = Detector.from_config(TEXTBOOK, [f"f{j}" for j in range(test.shape[1])])
    detector.train(train)
    assert_allclose(detector.update(test).log_density, fitted(train).logpdf(test), rtol=1e-9)


@pytest.mark.parametrize("features", [1, 2, 3, 8, 33])
def test_the_score_is_hotellings_test(features):
    values, n, k = correlated(400, features), 400, features
    model = Harness(k, **EXACT)
    model(values)
    tests = 50 + (correlated(20, k, seed=1) - 50) * np.linspace(0.1, 5, 20)[:, None]
    apart = tests - values.mean(axis=0)
    distance = np.sum(apart @ np.linalg.inv(np.atleast_2d(np.cov(values.T))) * apart, axis=1)
    expected = -np.log10(stats.f.sf(distance * n * (n - k) / (k * (n * n - 1)), k, n - k))
    assert_allclose(model(tests, learning=Learning.NEVER).score, expected, atol=1e-5)


def test_the_tail_and_its_inverse_agree_with_scipy():
    log_tail, stretch_at = tails.log_tail, tails.stretch_at

    @loop
    def there_and_back(log_p, k, m):
        stretch = stretch_at(log_p, k, m)
        return stretch, log_tail(stretch, k, m)

    for k in (1, 2, 7, 128, 1001):
        for m in (10.0, 300.0, 1e6):
            for p in (0.5, 1e-3, 1e-40):
                stretch, log_p = there_and_back(np.log(p), k, m)
                assert log_p == pytest.approx(np.log(p), abs=1e-5)
                assert stats.f.sf(np.expm1(stretch) * m / k, k, m) == pytest.approx(
                    p, rel=3e-3, abs=0
                )


def test_forgetting_is_an_exponentially_weighted_fit():
    values = correlated(500, 3)
    scores = Harness(3, memory=50, robust=False, hold=np.inf)(values)
    weights = (1 - 1 / 50) ** np.arange(499)[::-1]
    mean = np.average(values[:-1], axis=0, weights=weights)
    law = stats.multivariate_normal(mean, np.cov(values[:-1].T, aweights=weights, bias=True))
    assert scores.log_density[-1] == pytest.approx(law.logpdf(values[-1]))


@pytest.mark.parametrize("resolution", [0.01, 1, 10])
def test_a_memory_in_time_does_not_depend_on_how_coarse_timestamps_are(resolution):
    times = MONDAY + np.arange(100_000) / 100 // resolution * resolution
    model = Harness(1, memory=[300, "100s"], warmup=10)
    model(noise(100_000), None, times)
    assert model.table["gaussian.key"]["weight"][0] == pytest.approx(10_000, rel=0.1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("features", [1, 8, 32])
@pytest.mark.parametrize(("keys", "scored"), [(2000, 100), (20, 10_000)], ids=["young", "old"])
def test_epsilon_is_the_false_alarm_rate(kind, features, keys, scored):
    events = keys * (max(100, 10 * features) + scored)
    scores = Harness(features, kind=kind)(noise(events, features), np.arange(events) % keys)
    assert 0.85 < rate(scores, 1e-2) < 1.15
    assert 0.7 < rate(scores, 5e-4) < 1.4
    assert not scores.rebaselined.any()


@pytest.mark.parametrize("missing", [0.1, 0.5, 0.9])
def test_missing_values_raise_no_more_false_alarms(missing):
    values = noise(200_000, 8) + 2 * noise(200_000, 1, seed=1)
    values[np.random.default_rng(2).random(values.shape) < missing] = np.nan
    assert 0.3 < rate(Harness(8)(values, np.arange(200_000) % 40), 1e-3) < 1.4


def test_a_relation_is_learned_through_missing_values():
    values = noise(3000, 1) + 0.05 * noise(3000, 3, seed=1)
    values[np.random.default_rng(2).random(values.shape) < 0.1] = np.nan
    assert Harness(3)([*values, [0.5, np.nan, -0.5]]).score[-1] > 10


def test_an_event_that_lacks_features_has_the_marginal_density():
    values, model = correlated(300, 5), Harness(5, **EXACT)
    model(values)
    event = np.where([1, 0, 1, 0, 1], values[0], np.nan)
    assert model(event).log_density == pytest.approx(fitted(values[:, ::2]).logpdf(event[::2]))


def test_an_explanation_is_the_distribution_given_the_others():
    values, event, model = correlated(5000, 4), correlated(1, 4, seed=1)[0], Harness(4, **EXACT)
    model(values)
    why, law = model(event, explain=EVERYTHING).explanations, fitted(values)
    precision = np.linalg.inv(law.cov)
    expected = event - precision @ (event - law.mean) / np.diag(precision)
    assert_allclose(why["expected"][0], expected)
    assert_allclose(why["high"][0] - expected, 3 / np.sqrt(np.diag(precision)), rtol=5e-3)
    alone = 2 * stats.norm.sf(abs(event - law.mean) / np.sqrt(np.diag(law.cov)))
    assert_allclose(why["alone"][0], -np.log10(alone), rtol=5e-3)


def test_events_can_be_explained_by_their_density():
    scores = Harness(2)(noise(1000, 2), explain=Explain(log_density_below=-5))
    assert (
        scores.explanations.positions.tolist() == np.flatnonzero(scores.log_density < -5).tolist()
    )


def test_a_constant_feature_does_not_dull_a_noisy_one():
    values = np.c_[np.full(1000, 7.0), noise(1000)]
    values[500, 0] = 7.001
    values[-1, 1] = 8
    assert np.flatnonzero(Harness(2)(values).score > 5).tolist() == [999]


def test_shrinkage_draws_the_covariance_towards_its_diagonal():
    values = correlated(5000, 4)
    law = fitted(values[:-1])
    shrunk = stats.multivariate_normal(law.mean, (law.cov + np.diag(np.diag(law.cov))) / 2)
    scores = Harness(4, shrinkage=0.5, **EXACT)(values)
    assert scores.log_density[-1] == pytest.approx(shrunk.logpdf(values[-1]), abs=0.01)


@pytest.mark.parametrize("features", [1, 8])
def test_hard_clipping_stays_calibrated(features):
    assert 0.7 < rate(Harness(features, clip=0.2)(noise(200_000, features)), 1e-3) < 1.4


def test_robust_scaling_follows_its_formula():
    values = np.exp(noise(400))
    median = np.sort(values[:64])[32]
    knee = 3 * 1.4826 * np.sort(abs(values[:64] - median))[32]
    scaled = median + knee * np.arcsinh((values[64:] - median) / knee)
    scores = Harness(1, scaling="robust", warmup=200, **EXACT)(values)
    assert (scores.status == Status.WARMING).sum() == 200
    assert scores.log_density[-1] == pytest.approx(fitted(scaled[:-1, None]).logpdf(scaled[-1]))


def test_a_key_with_eight_features_is_small():
    assert Harness(8).table.bytes_per_key < 700
