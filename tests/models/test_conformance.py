"""What every allowed combination of model and options must do. Registering a model adds it."""

from functools import cache
from itertools import pairwise, product
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from stream_detector import Detector
from stream_detector.config.model import ModelSettings
from stream_detector.models.catalogue import MODELS
from stream_detector.models.scores import Explain, Learning, Status
from tests.models.harness import DAY, EVERYTHING, MONDAY, Harness, noise

OPTIONS = {"season": "1d", "smooth": 20, "scaling": "robust", "shrinkage": 0.5, "clip": 0.2}
EVENTS = 3000
CENTRE, SPREAD = np.array([100.0, -5.0, 0.02]), np.array([10.0, 1.0, 0.001])
PARTS = ("expected", "low", "high", "share", "alone", "average")


def allowed():
    for kind, *chosen in product(MODELS, *[(False, True)] * len(OPTIONS)):
        options = dict(item for item, on in zip(OPTIONS.items(), chosen, strict=True) if on)
        yield {"kind": kind, **options}
    for kind in MODELS:
        yield {"kind": kind, "robust": False}
        yield {"kind": kind, "warmup": 2, "memory": 5, "hold": 60}


def is_allowed(settings):
    try:
        return bool(ModelSettings(**settings))
    except ValidationError:
        return False


@pytest.fixture(
    params=list(filter(is_allowed, allowed())),
    ids=lambda settings: ",".join(f"{name}={value}" for name, value in settings.items()),
)
def settings(request):
    return request.param


@pytest.fixture
def usual(settings):
    """The same, less the settings that are too odd to detect much."""
    return {name: value for name, value in settings.items() if name not in ("warmup", "memory")}


@cache
def healthy():
    return CENTRE + SPREAD * noise(EVENTS, 3), MONDAY + 300.0 * np.arange(EVENTS)


@cache
def eventful():
    """Two keys, with missing values, spikes, a late feature and a lasting change."""
    random = np.random.default_rng(1)
    values, times = healthy()
    values, keys = values.copy(), random.integers(2, size=EVENTS)
    values[random.random(values.shape) < 0.03] = np.nan
    values[random.integers(EVENTS, size=10), 1] += 15
    values[:400, 2] = values[1500] = np.nan
    values[2200:, 0] += 200 * keys[2200:]
    return values, keys, times


def columns(scores):
    return np.c_[scores.status, scores.score, scores.log_density, scores.rebaselined]


def reasons(scores):
    return np.hstack([scores.explanations[part] for part in PARTS])


def test_every_kind_of_the_settings_is_registered():
    assert set(get_args(ModelSettings.model_fields["kind"].annotation)) == set(MODELS)


@pytest.mark.parametrize("learning", [Learning.ALWAYS, Learning.WARMUP])
def test_batching_and_restoring_change_nothing(settings, learning):
    values, keys, times = eventful()
    first = Harness(3, **settings)
    whole, parts, model = (
        first(values, keys, times, learning, EVERYTHING),
        [],
        Harness(3, **settings),
    )
    cuts = np.unique([0, 1, 2, EVENTS, *np.random.default_rng(2).integers(EVENTS, size=12)])
    for start, end in pairwise(cuts):
        part = slice(start, end)
        parts.append(model(values[part], keys[part], times[part], learning, EVERYTHING))
        state, model = model.table.export(), Harness(3, **settings)
        model.table.restore(state)
    assert_array_equal(np.vstack(list(map(columns, parts))), columns(whole))
    assert_array_equal(np.vstack(list(map(reasons, parts))), reasons(whole))


def test_a_saved_detector_goes_on_as_if_it_had_not_stopped(settings, tmp_path):
    values, keys, times = eventful()
    detector = Detector(["a", "b", "c"], **settings)
    detector.update(values[:2000], keys[:2000], times[:2000])
    detector.save(tmp_path / "model.npz")
    rest = values[2000:], keys[2000:], times[2000:]
    loaded = Detector.load(tmp_path / "model.npz")
    assert_array_equal(loaded.update(*rest).score, detector.update(*rest).score)


def test_keys_do_not_affect_each_other(settings):
    values, keys, times = eventful()
    together = Harness(3, **settings)(values, keys, times)
    alone = Harness(3, **settings)(values[keys == 1], None, times[keys == 1])
    assert_array_equal(columns(alone), columns(together)[keys == 1])


@pytest.mark.parametrize("bar", [-np.inf, 1.0, 5.0])
def test_exactly_the_events_asked_for_are_explained_and_nothing_else_changes(settings, bar):
    silent = Harness(3, **settings)(*eventful())
    scores = Harness(3, **settings)(*eventful(), explain=Explain(score_above=bar))
    why = scores.explanations
    assert_array_equal(columns(scores), columns(silent))
    assert_array_equal(why.positions, np.flatnonzero(scores.score > bar))
    assert_allclose(why["share"].sum(axis=1), 1)
    assert (why["share"] >= 0).all() and (why["alone"] >= 0).all()  # noqa: PT018
    missing = np.isnan(eventful()[0][why.positions])
    assert np.isnan(why["expected"][missing]).all()
    assert not why["share"][missing].any()
    assert not ((why["low"] > why["expected"]) | (why["expected"] > why["high"])).any()


def test_scoring_alone_changes_no_state_and_agrees_with_updating(settings):
    values, keys, times = eventful()
    model = Harness(3, **settings)
    model(values[:2000], keys[:2000], times[:2000])
    before, rest = model.state(), (values[2000:], keys[2000:], times[2000:])
    peeked = model(*rest, Learning.NEVER, EVERYTHING)
    assert model.state() == before
    assert model(*rest).score[0] == peeked.score[0]


def test_an_event_without_values_touches_nothing(settings):
    values, times = healthy()
    model = Harness(3, **settings)
    model(values, None, times)
    before = model.state()
    assert model([np.nan] * 3, None, times[-1:] + 300).status == Status.SKIPPED
    assert model.state() == before


def test_numbers_are_finite_exactly_where_scored(settings):
    random = np.random.default_rng(3)
    values, times = healthy()
    odd = random.choice([0, 1e-300, -1e-30, 1e30, 1e200, 1.7e308, -1.7e308, np.nan], values.shape)
    values = np.where(
        random.random(values.shape) < np.linspace(0, 1, EVENTS)[:, None] ** 4, odd, values
    )
    for stream in (values, values[::-1]):
        scores = Harness(3, **settings)(stream, None, times, explain=EVERYTHING)
        scored = scores.status == Status.SCORED
        assert scored.sum() > 500
        assert_array_equal(np.isfinite(scores.score), scored)
        assert_array_equal(np.isfinite(scores.log_density), scored)
        assert not np.isinf(reasons(scores)).any()
        assert_allclose(scores.explanations["share"].sum(axis=1), 1)


def test_a_spike_is_flagged_and_explained_in_the_users_units(usual):
    values, times = healthy()
    values = values.copy()
    values[-1] = CENTRE + SPREAD * [20, 0, 0]
    scores = Harness(3, **usual)(values, None, times, explain=Explain(score_above=5))
    why = scores.explanations
    assert why.positions[-1] == EVENTS - 1
    assert len(why.positions) < 15
    assert why["share"][-1, 0] > 0.5
    assert why["alone"][-1].argmax() == 0
    assert 50 < why["low"][-1, 0] < 90 < why["expected"][-1, 0] < 110 < why["high"][-1, 0] < 150


def test_the_score_keeps_growing(usual):
    values, times = healthy()
    model = Harness(3, **usual)
    model(values, None, times)
    further = CENTRE + SPREAD * np.outer([10, 100, 1e4, 1e9, 1e100], [1, 0, 0])
    scores = model(further, None, [times[-1] + 300] * 5, Learning.NEVER)
    assert (np.diff(scores.score) > 0).all()


def test_a_lasting_change_becomes_normal_once_unless_learning_is_off(usual):
    values, times = healthy()
    values = values + np.outer(np.arange(EVENTS) >= 2000, [1000, 0, 0])
    learning = Harness(3, **usual)(values, None, times)
    frozen = Harness(3, **usual)(values, None, times, Learning.WARMUP)
    assert (learning.score[2000:2010] > 5).all() or not usual.get("robust", True)
    assert learning.rebaselined.sum() == 1 or not usual.get("robust", True)
    assert (learning.score[2500:] > 5).mean() < 0.02
    assert (frozen.score[2000:] > 5).mean() > 0.95
    assert not frozen.rebaselined.any()


def test_a_late_feature_warms_up_by_itself(usual):
    values, times = healthy()
    values = values.copy()
    values[:1500, 2] = np.nan
    values[-1, 2] += 20 * SPREAD[2]
    scores = Harness(3, **usual)(values, None, times)
    assert (scores.status[500:] == Status.SCORED).all()
    assert (scores.score[:-1] > 5).sum() < 15
    assert scores.score[-1] > 5


def test_a_key_that_returns_after_a_month_still_knows_what_is_normal(usual):
    values, times = healthy()
    values = values.copy()
    values[2010, 0] += 200
    scores = Harness(3, **usual)(values, None, times + 30 * DAY * (np.arange(EVENTS) >= 2000))
    assert (scores.status[2000:] == Status.SCORED).all()
    assert scores.score[2010] > 5
    assert (scores.score[2000:] > 5).sum() < 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "mixture", "smooth": 20}, 'smooth does not go with kind = "mixture"'),
        ({"kind": "independent", "shrinkage": 0.5}, 'or use "multivariate"'),
        ({"kind": "one-class", "clip": 0.2}, "clip does not go with"),
        ({"robust": False, "clip": 0.2}, "robust = false"),
    ],
)
def test_other_combinations_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        ModelSettings(**settings)
