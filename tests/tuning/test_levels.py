import numpy as np
import pytest

from stream_detector.config import Threshold
from stream_detector.engine import Engine
from stream_detector.engine.results import IncidentStep
from stream_detector.tuning.levels import EventsByKey, alert_levels
from tests.pipeline.stream import settings_of


def scored_at(cutoff, settings, keys, times, values):
    engine, places = Engine(settings), np.arange(len(keys))
    engine.set_threshold(Threshold(-cutoff, "tail", 0))
    return engine.update(keys, times, values[:, None], places, places).scored


def levels_of(scored, settings):
    by_key = EventsByKey.sort(np.unique(scored.keys, return_inverse=True)[1].astype(np.int32), 3)
    levels = np.nan_to_num(scored.score, nan=-np.inf)
    return alert_levels(by_key, levels, scored.clocks, scored.steps, settings.alerts)


@pytest.mark.parametrize("persist", [1, 2, 4])
@pytest.mark.parametrize("quiet", [0, 1, 5, "20s", [3, "10s"]])
@pytest.mark.parametrize("timed", [True, False])
def test_one_pass_gives_what_the_engine_does_at_each_epsilon(persist, quiet, timed):
    random, size = np.random.default_rng(persist), 1500
    settings = settings_of(model__kind="multivariate", alerts__persist=persist, alerts__quiet=quiet)
    keys, values = random.choice(list("abc"), size).tolist(), random.uniform(-1, 1, size)
    times = np.cumsum(random.exponential(1, size)) if timed else np.full(size, np.nan)
    alarms = levels_of(scored_at(5, settings, keys, times, values), settings)
    alarms = alarms.incidents(np.ones(size, bool))
    for cutoff in np.linspace(0.9, 1.2, 7):
        scored = scored_at(cutoff, settings, keys, times, values)
        found = levels_of(scored, settings)
        assert np.array_equal(found.alerts > cutoff, scored.alerting)
        assert np.array_equal(scored.alerting & (found.joins <= cutoff), scored.opens)
        # From another ε's steps, it cannot know which incidents the values hold open.
        assert alarms.at(cutoff) >= scored.opens.sum()
        if cutoff >= alarms.peak_cutoff and not scored.did(IncidentStep.HOLDS).any():
            assert alarms.at(cutoff) == scored.opens.sum()


def test_a_lasting_change_is_one_incident_beside_its_further_fault():
    values, times = np.random.default_rng(0).normal(size=4000), np.arange(4000.0) * 10
    values[1000:3000] += 50
    values[2000] += 500
    settings = settings_of(model__kind="multivariate")
    scored = scored_at(5, settings, ["a"] * 4000, times, values)
    found = levels_of(scored, settings)
    assert np.flatnonzero(scored.opens).tolist() == [1000, 2000]
    assert np.flatnonzero((found.alerts > 5) & (found.joins <= 5)).tolist() == [1000, 2000]
