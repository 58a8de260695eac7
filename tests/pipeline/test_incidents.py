"""An incident is open for as long as its fault lasts, whatever the model has got used to."""

import re

import numpy as np
import pytest

from tests.pipeline.stream import T0, Stream

HOUR = 360  # events, ten seconds apart


@pytest.fixture(params=["auto", "multivariate", "mixture"])
def kind(request):
    return request.param


def told(kind, columns, step=10, **settings):
    """The alerts for these columns of values, each with the `row` that brought it about."""
    names = list(columns)
    stream = Stream(
        input__features=names,
        input__time="t",
        model__kind=kind,
        **{"alerts__mode": "incidents"} | settings,
    )
    rows = np.column_stack(list(columns.values())).tolist()
    stream.send(
        [{"t": T0 + step * i, **dict(zip(names, row, strict=True))} for i, row in enumerate(rows)]
    )
    return [alert | {"row": alert["source"]["offset"]} for alert in stream.alerts]


def of_kind(alerts, kind, since=0):
    return [alert for alert in alerts if alert["kind"] == kind and alert["row"] >= since]


def levels_in(alert):
    found = re.match(r"x has gone from about (\S+) to about (\S+),", alert["summary"])
    return [float(level) for level in found.groups()]


def noise(size, mean=60, sd=4, seed=0):
    return np.random.default_rng(seed).normal(mean, sd, size)


def test_an_outage_is_one_incident_until_it_is_mended(kind):
    x = noise(20 * HOUR)
    x[8 * HOUR : 14 * HOUR] += 240
    opening, rebaseline, end = told(kind, {"x": x})
    assert (opening["row"], rebaseline["kind"]) == (8 * HOUR, "rebaseline")
    assert levels_in(rebaseline) == pytest.approx([60, 300], rel=0.02)
    assert (end["reason"], end["incident"]["id"]) == ("recovered", opening["incident"]["id"])
    assert 14 * HOUR < end["row"] < 14.5 * HOUR


@pytest.mark.parametrize("second", ["x", "y"])
@pytest.mark.parametrize("after", [50, 3 * HOUR])
def test_a_further_fault_has_an_incident_of_its_own(kind, second, after):
    columns = {"x": noise(16 * HOUR), "y": noise(16 * HOUR, seed=1)}
    columns["x"][8 * HOUR : 14 * HOUR] += 240
    columns[second][8 * HOUR + after :][:6] += 2000
    alerts = told(kind, columns)
    outage, further = of_kind(alerts, "anomaly")
    assert (further["row"], further["features"][0]["name"]) == (8 * HOUR + after, second)
    ends = [alert["incident"]["id"] for alert in of_kind(alerts, "resolved")]
    assert ends == [further["incident"]["id"], outage["incident"]["id"]]


def test_a_change_that_stays_expires_and_is_then_the_usual_range(kind):
    x = noise(20 * HOUR)
    x[8 * HOUR :] += 240
    x[18 * HOUR] += 240
    alerts = told(kind, {"x": x}, alerts__accept_after="4h")
    expired, recovered = of_kind(alerts, "resolved")
    assert (expired["reason"], recovered["reason"]) == ("expired", "recovered")
    assert 12 * HOUR <= expired["row"] < 12.5 * HOUR
    assert levels_in(expired) == pytest.approx([60, 300], rel=0.02)
    assert [alert["row"] for alert in of_kind(alerts, "anomaly")] == [8 * HOUR, 18 * HOUR]


def test_a_mend_after_expiry_is_no_fault_and_the_next_outage_is(kind):
    x = noise(30 * HOUR)
    x[8 * HOUR : 14 * HOUR] += 240
    x[26 * HOUR :][:20] += 240
    alerts = told(kind, {"x": x}, alerts__accept_after="4h")
    assert [alert["row"] // HOUR for alert in of_kind(alerts, "anomaly")] == [8, 26]


def test_a_feature_that_goes_missing_in_mid_fault_has_not_recovered(kind):
    x = noise(3000)
    x[2000:2005], x[2005:] = 300, np.nan
    assert not of_kind(told(kind, {"x": x, "y": noise(3000, seed=1)}), "resolved")


def test_a_long_stay_past_a_limit_is_never_called_normal_and_ends_with_the_mend(kind):
    x = noise(6000, 40, 1)
    x[2000:4000] += 55
    _, end = told(kind, {"x": x}, feature__x__max=90)
    assert (end["reason"], 4000 < end["row"] < 4200) == ("recovered", True)


def test_a_fault_that_comes_and_goes_is_not_recovered_while_it_lasts(kind):
    x = noise(8000)
    x[3000:6000:10] += 20 * 4
    alerts = told(kind, {"x": x}, step=1)
    assert [alert["row"] for alert in of_kind(alerts, "anomaly")] == [3000]
    assert 6000 < of_kind(alerts, "resolved")[0]["row"] < 7000


@pytest.mark.parametrize(
    ("kind", "minutes"), [("multivariate", 1440), ("auto", 1440), ("auto", 7 * 1440)]
)
def test_a_leak_in_steps_smaller_than_min_change_is_told_once_they_add_up(kind, minutes):
    used = 41 + noise(2880 + minutes, 0, 0.4) + np.r_[np.zeros(2880), np.linspace(0, 54, minutes)]
    alerts = told(kind, {"mem": used}, step=60, feature__mem__min_change=5)
    [opening] = of_kind(alerts, "anomaly")
    assert 45 < used[opening["row"]] < 60
    assert not of_kind(alerts, "resolved")


def test_past_a_limit_is_an_incident_even_while_warming_up(kind):
    x = noise(1000, 80, 1)
    x[20:500] = noise(480, 95, 1)
    opening, *_, end = told(kind, {"x": x.round()}, feature__x__max=90)
    assert (opening["row"], opening["pattern"]) == (20, "limit")
    assert opening["summary"] == "x is 95, above its max of 90"
    assert end["reason"] == "recovered"
    assert end["row"] > 500


def test_a_key_that_is_dropped_has_its_incident_resolved_as_forgotten(kind):
    stream = Stream(input__key="k", model__kind=kind, model__max_keys=2, alerts__mode="incidents")
    stream.send([{"k": "a", "x": x} for x in [*noise(500).tolist(), 900]])
    stream.send([{"k": key, "x": 1} for key in "bcd"])
    opening, end = stream.alerts
    assert (end["reason"], end["key"]) == ("forgotten", {"k": "a"})
    assert end["incident"]["id"] == opening["incident"]["id"]
    assert stream.pipeline.engine.stats().open_incidents == 0


@pytest.mark.parametrize("fault", ["unrelated", "reversed", "offset", "noisy"])
def test_a_broken_relation_is_not_recovered_until_it_is_mended(fault):
    x, other, broken = noise(12_000, 0, 1), noise(4000, 0, 1, seed=2), slice(4000, 8000)
    y = x + noise(12_000, 0, 0.1, seed=1)
    was = y[broken]
    faults = {"unrelated": other, "reversed": -was, "offset": was + 1, "noisy": was + other / 2}
    y[broken] = faults[fault]
    opening, *_, end = alerts = told("auto", {"x": 50 + x, "y": 50 + y})
    assert opening["pattern"] == "broken relation"
    assert of_kind(alerts, "resolved") == [end]
    assert end["reason"] == "recovered"
    assert 8000 < end["row"] < 8200


def test_the_unflagged_start_of_a_fault_does_not_widen_the_range_that_it_left():
    columns = {name: noise(5000, 0, 1, seed) for seed, name in enumerate("vwxyz")}
    columns["x"][3000:3003] = [5.0, 5.4, 5.6]  # not enough by itself, among five features
    for start in range(3003, 4000, 16):
        columns["x"][start : start + 8] = noise(8, 6.5, 0.2, start)
    alerts = told("auto", columns)
    assert 3000 < alerts[0]["row"] < 3016
    assert [alert["row"] > 4000 for alert in of_kind(alerts, "resolved")] == [True]
