"""Awkward numbers, with the right result for each, through the public `Detector`."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stream_detector import Detector
from stream_detector.models.numerics.basics import select
from tests.models.harness import MONDAY, noise

MODELS = {
    "multivariate": {"kind": "multivariate"},
    "independent": {"kind": "independent"},
    "mixture": {"kind": "mixture"},
    "one-class": {"kind": "one-class"},
    "smooth": {"smooth": 20},
}
WARM = noise(200)


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def detect(model, *parts, times=None):
    values = np.concatenate([np.array(part, float) for part in parts])
    values = values.reshape(len(values), -1)
    return Detector([f"x{j}" for j in range(values.shape[1])], **model).update(values, times=times)


def flags(result):
    return np.flatnonzero(result.flagged).tolist()


@pytest.mark.parametrize("scaling", ["none", "robust"])
def test_a_constant_allows_a_tiny_change(model, scaling):
    result = detect(model | {"scaling": scaling}, [7] * 200, [7, 7.001, 70])
    assert np.isfinite([result.score[100:], result.log_density[100:]]).all()
    assert flags(result) == [202]


@pytest.mark.parametrize("first", [0, 15, 50, 500, 999])
def test_a_rare_value_among_zeros_is_always_flagged(model, first):
    values = np.zeros(8000)
    values[first::1000] = 12
    assert flags(detect(model, values)) == [i for i in range(first, 8000, 1000) if i >= 100]


def test_a_broken_relation(model):
    result = detect(model, np.c_[WARM, 2 * WARM], [[1, 2], [1, -2]])
    assert flags(result) == ([] if model.get("kind") == "independent" else [201])


def test_values_that_are_not_numbers_are_missing(model):
    dirty = np.insert(WARM, [3, 20, 50], [np.nan, np.inf, -np.inf])
    result, clean = detect(model, dirty, [10]), detect(model, WARM, [10])
    assert (result.status == "rejected").sum() == 3
    assert result.score[-1] == clean.score[-1] > 5


def test_a_huge_value_harms_nothing(model):
    result = detect(model, WARM, [1e200, 0, 10])
    assert flags(result) == [200, 202]
    assert np.isfinite([result.score[200:], result.log_density[200:]]).all()


@pytest.mark.parametrize("places", [[0], [2], [4], [9], [12], [60], [1, 3], [2, 15], [40, 41]])
def test_wild_values_in_warm_up_do_not_blind(model, places):
    values = noise(305)
    values[places] = 1e9
    assert flags(detect(model, values, [10])) == [305]


@pytest.mark.parametrize("seed", range(10))
def test_a_level_shift_is_one_incident_and_one_rebaseline(model, seed):
    result = detect(model, noise(200, seed=seed), 20 + noise(500, seed=seed + 100), [40])
    assert np.flatnonzero(result.opens).tolist() == [200, 700]
    assert result.rebaselined.sum() == 1
    assert not result.flagged[330:700].any()


@pytest.mark.parametrize(("shift", "scale"), [(5, 1), (0, 10)])
def test_a_lesser_change_is_soon_quiet(model, shift, scale):
    result = detect(model, WARM, shift + scale * noise(1000, seed=1))
    assert result.flagged[200:300].any()
    assert not result.flagged[500:].any()


def test_a_slow_ramp_at_a_high_rate(model):
    hour, ramp = 360_000, np.linspace(0, 30, 60_000)
    times = MONDAY + np.arange(hour + len(ramp)) / 100
    result = detect(model, noise(hour), ramp + noise(len(ramp), seed=1), times=times)
    assert result.flagged[hour:].mean() > max(1e-3, 20 * result.flagged[:hour].mean())


@pytest.mark.parametrize("length", [1, 50])
@pytest.mark.parametrize("seed", range(5))
def test_a_fault_that_comes_back_is_flagged_each_time(model, seed, length):
    values = noise(6000, seed=seed)
    for start in range(1000, 6000, 1000):
        values[start : start + length] += 10
    assert detect(model, values).flagged[1000::1000].all()


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e12, 0), (1, 1e9), (-3, 50)])
def test_units_and_origin_do_not_matter(model, unit, origin):
    values = noise(3000, 2) @ [[1, 0.5], [0, 1]]
    values[[700, 1900], [0, 1]] += 12
    plain = detect(model, values)
    assert {700, 1900} <= set(flags(plain))
    assert_array_equal(detect(model, values * [unit, 1] + [origin, 0]).flagged, plain.flagged)


@pytest.mark.parametrize("options", [{}, {"season": "1d"}])
def test_a_step_that_recurs_in_whole_numbers_is_normal(model, options):
    values = 3 + (np.random.default_rng(0).random(10_000) < 0.01)
    result = detect(model | options, values, [9], times=MONDAY + 300.0 * np.arange(10_001))
    assert [i for i in flags(result) if i > 1500] == [10_000]


def test_more_features_than_events_is_warming(model):
    assert (detect(model, noise(150, 200)).status == "warming").all()
    hasty = detect(model | {"warmup": 5}, noise(60, 40))
    assert np.isfinite(hasty.score[hasty.status == "scored"]).all()
    assert hasty.status[-1] == "scored"


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_select_equals_a_sort(size):
    call = numba.njit(lambda values, rank: select(values, rank))
    values = np.random.default_rng(size).integers(20, size=size).astype(float)
    assert [call(values.copy(), rank) for rank in range(size)] == sorted(values)
