import numpy as np
import pytest

from stream_detector.config.alerts import AlertSettings
from stream_detector.engine import ScoredEvents, Status, incidents
from stream_detector.state.table import KeyTable
from stream_detector.tuning.levels import EventsByKey, alert_levels


@pytest.mark.parametrize("persist", [1, 2, 4])
@pytest.mark.parametrize("quiet", [0, 1, 5, "20s", [3, "10s"]])
@pytest.mark.parametrize("timed", [True, False])
def test_one_pass_gives_what_the_engine_does_at_each_epsilon(persist, quiet, timed):
    random, size = np.random.default_rng(persist), 1500
    settings = AlertSettings(persist=persist, quiet=quiet)
    keys = random.choice(list("abc"), size).tolist()
    levels = np.round(random.exponential(1, size) + np.sin(np.arange(size) / 40), 1)
    levels[random.random(size) < 0.02] = -np.inf
    clocks = np.cumsum(random.exponential(1, size)) if timed else np.full(size, np.nan)
    clocks[:5] = np.nan
    table = KeyTable(3)
    engine, rows = incidents.Incidents(settings, table), table.admit(keys)
    found = alert_levels(EventsByKey.sort(rows.astype(np.int32), 3), levels, clocks, settings)
    scored = ScoredEvents.unscored(keys, clocks, 1, Status.SCORED)
    scored.clocks, scored.score = clocks, levels
    alarms = found.incidents(np.ones(size, bool))
    for cutoff in np.unique(levels[np.isfinite(levels)]):
        engine.clear()
        scored.flagged = levels > cutoff
        did, _ = engine.follow(rows, rows, rows, scored)
        alerts, opens = did & incidents.ALERTS > 0, did & incidents.OPENS > 0
        assert np.array_equal(found.alerts > cutoff, alerts)
        assert np.array_equal(alerts & (found.joins <= cutoff), opens)
        if cutoff >= alarms.peak_cutoff:
            assert alarms.at(cutoff) == opens.sum()
        else:
            assert alarms.at(cutoff) >= opens.sum()
