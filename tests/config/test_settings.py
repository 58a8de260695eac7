import math

import pytest

from stream_detector.config import load_settings
from stream_detector.config.load import parse_override
from stream_detector.errors import UserError


def load(*assignments, path=None, environment=None):
    overrides = map(parse_override, ["input.features=latency", *assignments])
    return load_settings(path, overrides, environment)


def test_the_command_line_beats_the_environment_which_beats_the_file(tmp_path):
    path = tmp_path / "d.toml"
    path.write_text('[input]\ntopic = "a"\ntime = "a"\n[threshold]\nlog10_epsilon = -400\n')
    environment = {"STREAM_DETECTOR__INPUT__TOPIC": "b", "STREAM_DETECTOR__INPUT__TIME": "b"}
    settings = load("input.topic=c", "threshold.epsilon=1e-3", path=path, environment=environment)
    assert (settings.topic, settings.input.time, settings.threshold.initial.epsilon) == (
        "c",
        "b",
        1e-3,
    )
    assert (settings.group, settings.alerts_topic) == ("stream-detector.c", "c.alerts")


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("50", (50, None)),
        ("1h30m", (None, 5400)),
        ('["2d", 9]', (9, 172_800)),
        ("inf", (math.inf, None)),
    ],
)
def test_spans(text, span):
    assert load(f"alerts.quiet={text}").alerts.quiet == span


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("model.memroy=5", 'model.memroy is not a setting. Did you mean "memory"?'),
        ("model.epsilon=0.1", 'Did you mean "threshold.epsilon"?'),
        ("alert.mode=events", 'Did you mean "alerts"?'),
        ("model.kind=multivarate", 'Did you mean "multivariate"?'),
        ("feature.latncy.transform=log", 'Did you mean "latency"?'),
        ("feature.latency.aggregate=p99", "needs input.window"),
        ("input.window=60", "60 is not a duration"),
        ('input.where={status=">= high"}', ">= needs a number"),
        ("threshold.epsilon=2", "must be below 1"),
        ("model.timezone=Paris", "is not a time zone"),
        ("kafka.start=tomorrow", '"now", "earliest" or a time'),
        ("input.features=" + ",".join(f"f{i}" for i in range(257)), "at most 256"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(UserError) as raised:
        load(assignment)
    assert message in str(raised.value)


def test_density_needs_a_gaussian():
    with pytest.raises(UserError, match='"density" does not go with kind = "mixture"'):
        load("threshold.on=density", "model.kind=mixture")


def test_only_settings_that_shape_state_change_the_fingerprint():
    usual = load().fingerprint
    for same in (
        "threshold.epsilon=0.1",
        "alerts.silence=1m",
        "feature.latency.direction=up",
        "model.max_keys=5",
        "model.max_memory=2GiB",
        "model.robust=true",
    ):
        assert load(same).fingerprint == usual
    for other in (
        "model.memory=50",
        "input.key=host",
        "feature.latency.transform=log",
        "input.window=1m",
        "input.sharding=partition",
    ):
        assert load(other).fingerprint != usual


@pytest.mark.parametrize(
    ("assignments", "released"),
    [
        ("model.kind=multivariate", "8efc6d1304f4"),
        (
            "model.kind=multivariate input.key=host input.window=1m feature.latency.transform=log",
            "cbd87c8acb2b",
        ),
        ("model.kind=independent", "c6d64d4d911a"),
        ("model.kind=mixture model.season=1d", "ce2780803248"),
        ("model.kind=one-class", "3d0b8c6de202"),
        ("model.smooth=25 model.hold=500", "2bc603c49bb9"),
        ("threshold.on=density", "8efc6d1304f4"),
    ],
)
def test_fingerprints_are_those_of_the_first_release(assignments, released):
    assert load(*assignments.split()).fingerprint == released


@pytest.mark.parametrize(
    "assignment",
    ["model.smooth=10", "model.clip=0.2", "model.shrinkage=0.5", "threshold.on=density"],
)
def test_a_setting_for_gaussians_means_the_multivariate_one_unless_another_is_named(assignment):
    assert load(assignment).model.kind == "multivariate"
    with pytest.raises(UserError, match=r'does not go with kind = "auto"; .* use "multivariate"'):
        load(assignment, "model.kind=auto")


def test_the_default_is_auto_which_shares_no_state_with_the_first_default():
    assert load().model.kind == "auto"
    assert load().fingerprint == load("model.kind=auto").fingerprint
    assert load().fingerprint != load("model.kind=multivariate").fingerprint


def test_auto_warms_up_no_longer_for_many_features():
    assert load().model.warmup_events(40) == 100
    assert load("model.kind=multivariate").model.warmup_events(40) == 400
