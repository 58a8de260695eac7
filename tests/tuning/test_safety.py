"""No unattended change leaves a detector blind or noisy."""

import json

import numpy as np
import pytest

from stream_detector.cli.options import SettingsOptions
from stream_detector.engine import Engine
from stream_detector.tuning import command
from tests.history.history import BY_HOST, GAUSSIAN, MODELS, history, save, scores
from tests.tuning.unattended import (
    HOSTS,
    MEAN,
    SETTINGS,
    SIGMA,
    WEEKS,
    LiveThreshold,
    events_of,
    judge,
    week,
)


@pytest.fixture
def detector(monkeypatch):
    def start(log10_epsilon, settings=()):
        live = LiveThreshold(
            log10_epsilon, "density" if "density" in str(settings) else "probability"
        )
        monkeypatch.setattr(command, "connect", lambda settings: None)
        monkeypatch.setattr(command, "ThresholdAdmin", lambda *_: live)
        return live

    return start


def apply(cli, events, *options):
    return cli("tune", save("week.csv", events), *BY_HOST, *options, "--apply")


@pytest.mark.parametrize(("seed", "name"), list(enumerate(SETTINGS)))
def test_week_after_week_it_catches_plain_faults_and_stays_quiet(cli, detector, seed, name):
    rng, settings, sign = np.random.default_rng(seed), SETTINGS[name], -1 if name == "down" else 1
    live = detector([-5, -645, -0.002][seed % 3], settings)
    for kind in ("outage", WEEKS[1 + seed % 4]):
        values, goal = week(kind, rng, sign)
        assert apply(cli, events_of(values), *settings, *goal)[0] in (0, 2)
        missed, flagged = judge(cli, values[:0], settings, live.live.log10_epsilon, rng, sign)
        assert (missed, flagged <= 0.01) == (0, True), (kind, live.live, flagged)


def outage(size=1000, length=30):
    values = np.random.default_rng(0).normal(MEAN, SIGMA, (1200, HOSTS, 2))
    values[600 : 600 + length, :, 0] += size * SIGMA
    return events_of(values)


def tuned(cli, events, *options):
    return json.loads(cli("tune", save("e.csv", events), *BY_HOST, *options, "--json")[1])


def test_the_incidents_of_an_outage_do_not_use_up_the_rate(cli):
    result = tuned(cli, outage(), *GAUSSIAN, "--alert-rate", "0.5/d")
    assert result["log10_epsilon"] > -10 > -100 > result["unlimited"]["log10_epsilon"]
    assert result["fit"]["incidents"] == HOSTS + 3
    assert result["safety"]["caught"] == result["safety"]["planted"] > 0
    limited, exempt = result["cautions"]
    assert ("planted faults of 25σ" in limited, "applies to the others" in exempt) == (True, True)
    forced = tuned(cli, outage(), *GAUSSIAN, "--alert-rate", "0.5/d", "--force")
    assert forced["log10_epsilon"] == result["unlimited"]["log10_epsilon"]
    assert (forced["safety"]["safe"], forced["safety"]["caught"]) == (False, 0)


def test_a_key_that_has_just_warmed_up_is_not_left_blind(cli):
    rng = np.random.default_rng(0)
    values = rng.normal(MEAN, SIGMA, (4000, HOSTS, 2))
    values[2000, :, 0] += 21 * SIGMA
    chosen = tuned(cli, events_of(values), *GAUSSIAN, "--alert-rate", "1/w")["log10_epsilon"]
    young = rng.normal(MEAN, SIGMA, (111, HOSTS, 2))
    young[-1, :, 0] += 50 * SIGMA
    options = *BY_HOST, *GAUSSIAN, "--set", f"threshold.log10_epsilon={chosen}"
    rows = scores(cli, save("young.csv", events_of(young)), *options)
    assert [row["flagged"] for row in rows[-HOSTS:]] == ["1"] * HOSTS


def test_a_long_mild_outage_is_not_taken_for_normal_traffic(cli):
    result = tuned(cli, outage(8, 90), *GAUSSIAN, "--alert-rate", "2/d")
    assert result["current"]["safety"]["safe"]


def test_a_model_that_an_outage_has_widened_does_not_pass_for_a_sensitive_one(cli):
    options = *GAUSSIAN, "--set", "model.robust=false", "--alert-rate", "0.2/d"
    widened = tuned(cli, outage(15), *options, "--epsilon", "1e-30")["current"]["safety"]
    usual = tuned(cli, outage(0), *options, "--epsilon", "1e-30")["current"]["safety"]
    assert widened["planted"] == 2 * HOSTS
    assert (widened["caught"], usual["caught"]) == (HOSTS, 2 * HOSTS)


def test_faults_that_no_feature_shows_do_not_make_it_flag_everything(cli):
    events = history(dict.fromkeys(range(300, 4000, 200), 14.0))
    labelled = [e | {"y": int(i % 4 == 0)} for i, e in enumerate(events)]
    result = tuned(cli, labelled, *GAUSSIAN, "--label", "y")
    assert result["unlimited"]["recall"] > 0.9
    rows = scores(cli, "e.csv", *BY_HOST, *GAUSSIAN, "--epsilon", result["epsilon"])
    assert np.mean([row["flagged"] == "1" for row in rows]) < 0.015


def test_with_too_few_labels_a_blind_epsilon_is_still_mended(cli, detector):
    events = [e | {"y": 0} for e in history()]
    for before, after in ((-645, -5), (-0.01, -5), (-12, -12)):
        live = detector(before)
        status, _, err = apply(cli, events, "--label", "y")
        assert (status, live.live.log10_epsilon) == (2, after)
        assert ("was applied as version 1" in err) == (before != after)


def test_labels_on_alerts_do_not_keep_a_blind_epsilon(cli, detector):
    faults, blips = range(1000, 4000, 300), range(1150, 4000, 300)
    events = history(dict.fromkeys(faults, 14.0) | dict.fromkeys(blips, 6.0))
    labels = [{"id": f"week.csv:{row}", "label": row in faults} for row in (*faults, *blips)]
    live = detector(-645)
    assert apply(cli, events, *GAUSSIAN, "--labels", save("labels.csv", labels))[0] == 0
    assert -40 < live.live.log10_epsilon < -8


def test_nothing_is_applied_without_evidence(cli, detector):
    live, events = detector(-5), history(dict.fromkeys([*range(500, 3000, 500), 3998, 3999], 900))
    status, _, err = apply(cli, events, *GAUSSIAN, "--alert-rate", "1/w")
    assert (status, "could not be tested" in err, live.live.version) == (2, True, 0)
    assert apply(cli, events, *GAUSSIAN, "--alert-rate", "1/w", "--force")[0] == 0
    assert live.live.version == 1


@pytest.mark.parametrize("model", MODELS)
def test_a_rehearsal_leaves_the_models_as_they_were(model):
    words = " ".join(MODELS[model]).replace("--model ", "model.kind=").replace("--set ", "")
    engine = Engine(SettingsOptions(features="a,b", set=tuple(words.split())).load())
    values, nowhere = np.random.default_rng(0).normal(size=(900, 2)), np.zeros(900, np.int64)
    engine.update(["k"] * 900, 600.0 * np.arange(900), values, nowhere, nowhere)
    before = engine.export()
    run = engine.rehearse(["k"], np.array([540_000.0]), np.array([[30.0, 0.0]]), repeats=3)
    assert [bool(each.score[0] > 5) for each in run] == [True] * 3
    assert all(array.tobytes() == before[name].tobytes() for name, array in engine.export().items())
