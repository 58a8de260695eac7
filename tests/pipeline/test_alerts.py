import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from stream_detector.text import show_number
from tests.pipeline.stream import T0, Stream, normal


def after_warming(values, **given):
    stream = Stream(**given)
    stream.send(normal(300))
    stream.send({"t": T0 + 300 + i, "x": x} for i, x in enumerate(values))
    return stream


def offsets(stream):
    return [alert["source"]["offset"] - 300 for alert in stream.alerts]


def correlated(count):
    x, noise = np.random.default_rng(0).normal(size=(2, count))
    return [
        {"cpu": 50 + 10 * a, "x": 100 + 9 * a + 3 * b}
        for a, b in zip(x.tolist(), noise.tolist(), strict=True)
    ]


def test_an_alert_gives_the_range_expected_given_the_other_features():
    stream = Stream(input__features="cpu,x,other")
    history = [
        event | {"other": extra["x"]}
        for event, extra in zip(correlated(2000), normal(2000, 5), strict=True)
    ]
    stream.send([*history, {"cpu": 55, "x": 150, "other": 0}])
    (alert,) = stream.alerts
    top = alert["features"][0]
    low, high = stats.norm(104.5, 3).interval(0.9973)
    assert (top["name"], top["value"]) == ("x", 150)
    assert [top["low"], top["expected"], top["high"]] == pytest.approx([low, 104.5, high], abs=0.7)
    assert sum(feature["share"] for feature in alert["features"]) == pytest.approx(1)
    assert alert["summary"].startswith("x is 150, a broken relation; given the other features, 9")
    assert alert["incident"] == {"id": "t:0:2000", "opens": True}
    assert (alert["epsilon"], alert["threshold_version"]) == (1e-5, 0)


@pytest.mark.parametrize("transform", ["log", "asinh"])
def test_ranges_are_in_the_users_units(transform):
    stream = Stream(feature__x__transform=transform)
    stream.send([*({"x": 100 * float(np.exp(e["x"] / 2))} for e in normal(3000)), {"x": 5000}])
    top = stream.alerts[0]["features"][0]
    assert top["value"] == 5000
    assert [top["low"], top["expected"], top["high"]] == pytest.approx([22.3, 100, 448], rel=0.1)


def test_a_fall_to_zero_is_flagged_under_log():
    stream = Stream(feature__x__transform="log")
    stream.send([*({"x": 100 + 5 * event["x"]} for event in normal(300)), {"x": 0}])
    assert stream.alerts[0]["features"][0]["value"] == 0


def test_ratios_and_differences():
    stream = Stream(
        input__features="r,d",
        feature__r={"field": "a", "divide_by": "b"},
        feature__d={"field": "a", "transform": "diff"},
    )
    values = stream.send(
        [{"a": 1, "b": 4}, {"a": 4, "b": 0}, {"b": 1}, {"a": 3, "b": 2}]
    ).scored.values
    np.testing.assert_array_equal(values, [[0.25, np.nan], [np.nan, 3], [np.nan] * 2, [1.5, -1]])


def test_a_summary_shows_enough_digits_to_tell_its_numbers_apart():
    stream = Stream()
    stream.send([*({"x": 10_000 + event["x"] / 100} for event in normal(300)), {"x": 10_000.25}])
    assert (
        stream.alerts[0]["summary"]
        == "x is 10,000.25, a spike up; 9,999.97 to 10,000.03 was expected"
    )


def test_a_feature_that_was_always_zero_is_expected_to_be_zero():
    stream = Stream()
    stream.send([*[{"x": 0}] * 300, {"x": 4.0047351}])
    assert stream.alerts[0]["summary"] == "x is 4, a spike up; 0 was expected"


def test_a_small_lasting_shift_is_explained_by_its_average():
    alert = after_warming([event["x"] + 2 for event in normal(60, 1)], model__smooth=20).alerts[0]
    top = alert["features"][0]
    assert top["high"] < top["average"] < 2.5
    assert alert["summary"].startswith("x has lately averaged ")


def test_an_incident_ends_after_its_quiet_events_and_time():
    values = [10, *[0] * 29, 10, *[0] * 30, 10]
    untimed, timed = after_warming(values), after_warming(values, input__time="t")
    assert [alert["incident"]["id"] for alert in untimed.alerts] == [
        "t:0:300",
        "t:0:300",
        "t:0:361",
    ]
    assert [alert["incident"]["opens"] for alert in timed.alerts] == [True, False, False]


def test_incident_mode_tells_only_the_opening_and_the_end():
    stream = after_warming([10, 10, 10, *[0] * 40], alerts__mode="incidents")
    assert [alert["id"] for alert in stream.alerts] == ["t:0:300", "t:0:300:resolved"]
    assert offsets(stream) == [0, 32]


def test_persist_ignores_one_odd_reading():
    assert offsets(after_warming([10, 0, 10, 10, 0, 10, 10, 10, 10], alerts__persist=3)) == [7, 8]


@pytest.mark.parametrize(
    ("feature", "alerting"),
    [
        ({}, [0, 1, 2]),
        ({"direction": "up"}, [0, 2]),
        ({"direction": "down"}, [1]),
        ({"min_change": 15}, [2]),
        ({"min_change": "1.5%"}, [2]),
    ],
)
def test_direction_and_min_change(feature, alerting):
    stream = Stream(feature__x=feature)
    stream.send({"x": 1000 + x} for x in [*(event["x"] for event in normal(300)), 10, -10, 20])
    assert offsets(stream) == alerting


def test_a_fall_that_does_not_matter_is_not_blamed_on_a_correlated_feature():
    stream = Stream(input__features="cpu,x", feature__x__direction="up")
    stream.send([*correlated(300), {"cpu": 50, "x": 20}, {"cpu": 120, "x": -400}])
    assert offsets(stream) == [1]
    assert stream.alerts[0]["features"][0]["name"] == "cpu"


def test_a_lasting_fall_that_does_not_matter_tells_nobody():
    assert not after_warming(
        [event["x"] - 20 for event in normal(400, 1)], feature__x__direction="up"
    ).alerts


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.booleans(), st.lists(st.integers(0, 600), max_size=8))
def test_results_do_not_depend_on_batches_or_restarts(seed, windowed, cuts):
    random = np.random.default_rng(seed)
    times = T0 + random.choice([0, 0.2, 1, -1, 30], 600, p=[0.2, 0.4, 0.3, 0.09, 0.01]).cumsum()
    keys = np.where(
        random.random(600) < 0.1, random.integers(0, 30, 600), random.integers(0, 3, 600)
    )
    events = [
        {"t": t, "k": k, "x": x, "y": x * x}
        for t, k, x in zip(
            times.tolist(), keys.tolist(), random.standard_t(2, 600).tolist(), strict=True
        )
    ]
    given = {
        "input": {"time": "t", "key": "k", "features": "x,y"}
        | ({"window": "3s", "grace": "1s"} if windowed else {}),
        "feature": {"x": {"transform": "diff", "direction": "up"}, "y": {"transform": "log"}},
        "model": {"warmup": 10, "max_keys": 9, "hold": 5},
        "threshold": {"epsilon": 0.02},
        "alerts": {"silence": "8s", "quiet": 4, "mode": "incidents"},
    }
    whole, pieces = Stream(**given), Stream(**given)
    expected, scores = whole.send(events).scored.score, []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), 600], strict=True):
        scores.append(pieces.send(events[start:end]).scored.score)
        pieces.restart()
    np.testing.assert_array_equal(np.concatenate(scores), expected)
    assert pieces.alerts == whole.alerts
    assert len({alert["id"] for alert in whole.alerts}) == len(whole.alerts)


def test_a_count_is_never_expected_to_be_negative():
    stream = Stream(input__window="1s", input__time="t", feature__x__aggregate="count")
    counts = [*np.random.default_rng(0).poisson(0.5, 400).tolist(), 60, 1, 1, 1]
    stream.send({"t": T0 + second} for second, count in enumerate(counts) for _ in range(count))
    stream.finish()
    assert stream.alerts[-1]["summary"].startswith("x is 60, a spike up; 0 to ")


@pytest.mark.parametrize(
    ("transform", "subject"), [("rate", "the rate of x"), ("diff", "the change in x")]
)
def test_a_summary_says_when_it_is_not_about_the_field_itself(transform, subject):
    stream = Stream(input__time="t", feature__x__transform=transform)
    totals = np.cumsum([*np.random.default_rng(0).integers(8, 13, 300), 90]).tolist()
    stream.send({"t": T0 + i, "x": total} for i, total in enumerate(totals))
    assert stream.alerts[0]["summary"].startswith(f"{subject} is 90, a spike up; ")


def test_numpys_numbers_are_shown_as_pythons_are():
    assert show_number(np.float64(1500.25), np.float64(0.5)) == "1,500.2"
