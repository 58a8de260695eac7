"""What `auto` tells people of each kind of fault, and what it keeps quiet about."""

import re

import numpy as np
import pytest

from stream_detector import Detector
from stream_detector.config.model import ModelSettings
from stream_detector.engine import Engine
from tests.pipeline.stream import settings_of
from tests.pipeline.test_incidents import noise, of_kind, told

DAY = 1440  # events, a minute apart


def anomalies(columns, step=60, **settings):
    return of_kind(told("auto", columns, step, alerts__mode="events", **settings), "anomaly")


def openings(columns, step=60, since=0, **settings):
    return of_kind(told("auto", columns, step, **settings), "anomaly", since)


@pytest.mark.parametrize("size", [8, 100, 1e6])
@pytest.mark.parametrize("wanders", [False, True])
def test_a_lone_spike_is_one_flagged_event(size, wanders):
    x = noise(3000, 0, 1)
    x = 500 + (x.cumsum() if wanders else x)
    usual, x[2500] = x[2500], x[2500] + size
    [alert] = anomalies({"x": x})
    [top] = alert["features"]
    assert (alert["row"], alert["pattern"]) == (2500, "spike")
    assert usual - 8 < top["low"] < usual < top["high"] < usual + 8


def test_a_shift_is_measured_from_the_level_that_it_left_and_ends_with_its_cause():
    x = noise(3000)
    x[2500:2560] += 100
    alerts = anomalies({"x": x})
    assert [alert["row"] for alert in alerts] == list(range(2500, 2560))
    assert {alert["pattern"] for alert in alerts[2:]} == {"shift"}
    assert all(55 < alert["features"][0]["expected"] < 65 for alert in alerts)


@pytest.mark.parametrize("days", [1, 7])
def test_a_leak_is_a_trend_that_says_when_it_will_reach_its_limit(days):
    x = noise((2 + days) * DAY, 41, 0.4) + np.r_[np.zeros(2 * DAY), np.linspace(0, 54, days * DAY)]
    [alert] = openings({"x": x}, feature__x__max=100)
    number, unit = re.search(r"its max of 100 in about (\d+) (hour|day)", alert["summary"]).groups()
    assert (alert["pattern"], x[alert["row"]] < 45) == ("trend", True)
    assert days / 3 < int(number) / (24 if unit == "hour" else 1) < 3 * days


def test_a_broken_relation_gives_the_value_that_the_others_imply():
    load = noise(3000, 50, 10)
    columns = {name: load + noise(3000, 0, 1, seed) for seed, name in enumerate("abc", 1)}
    columns["a"][2500], columns["b"][2500], columns["c"][2500] = 60, 40, 60
    [alert] = anomalies(columns)
    top = alert["features"][0]
    assert (alert["row"], alert["pattern"], top["name"]) == (2500, "broken relation", "b")
    assert 50 < top["low"] < 60 < top["high"] < 70


def test_a_stuck_sensor_is_an_incident_until_it_moves():
    x = noise(5000, 20, 0.5).round(2)
    x[3000:4000] = 20.13
    opening, end = told("auto", {"x": x}, 60)
    assert (opening["pattern"], opening["row"] < 3100) == ("stuck", True)
    assert (end["reason"], end["row"] > 4000) == ("recovered", True)


def test_features_that_all_break_at_once_are_each_expected_where_they_were():
    load = noise(3000, 0, 1)
    columns = {
        "latency": 80 + 8 * load + noise(3000, 0, 2, 1),
        "errors": 2 + 0.3 * load + noise(3000, 0, 0.2, 2),
        "traffic": 1000 + 60 * load + noise(3000, 0, 10, 3),
    }
    usual = {name: (x.min(), x.max()) for name, x in columns.items()}
    for name, broken in {"latency": 900, "errors": 45, "traffic": 200}.items():
        columns[name][2500:2520] = broken * noise(20, 1, 0.02)
    alerts = anomalies(columns)
    assert len(alerts) == 20
    for feature in (feature for alert in alerts for feature in alert["features"]):
        least, most = usual[feature["name"]]
        assert least < feature["expected"] < most
        assert not feature["low"] < feature["value"] < feature["high"]


@pytest.mark.parametrize("seed", range(5))
def test_counts_of_which_a_fifth_are_one_never_alert(seed):
    counts = np.random.default_rng(seed).random((20_000, 1)) < 0.2
    scored = Detector(["x"], kind="auto").update(counts.astype(float))
    assert (scored.status[100:] == "scored").all()
    assert not scored.flagged.any()


def test_a_fault_that_came_and_went_hides_no_later_one():
    x = noise(8000)
    x[3000:6000:10] += 20 * 4
    x[7000] = 60 + 10 * 4
    assert [alert["row"] for alert in openings({"x": x}, 1)] == [3000, 7000]


@pytest.mark.parametrize(("every", "lasts", "learned"), [(60, 2, DAY), (DAY, 10, 4 * DAY)])
def test_a_job_is_learned_and_the_same_load_at_another_time_is_not(every, lasts, learned):
    x, fault = noise(8 * DAY), 7 * DAY + 925
    x[np.arange(len(x)) % every < lasts] += 200
    x[fault : fault + lasts] += 200
    assert [alert["row"] for alert in openings({"x": x}, since=learned)] == [fault]


def test_a_job_keeps_to_the_local_clock_when_that_changes():
    times = np.arange("2026-03-22", "2026-04-02", dtype="datetime64[m]")
    local = times + np.where(times >= np.datetime64("2026-03-29T01:00"), 120, 60)
    x = noise(len(times)) + 200 * ((local.astype(int) - 600) % DAY < 10)
    seconds = 60.0 * times.astype(int)
    for zone, alerts in (("UTC", True), ("Europe/Paris", False)):
        scored = Detector(["x"], kind="auto", timezone=zone).update(x[:, None], times=seconds)
        assert scored.flagged[5 * DAY :].any() == alerts


def test_a_dip_within_the_daily_swing_is_caught_and_recovers():
    x = 500 + 300 * np.sin(np.arange(6 * DAY) * 2 * np.pi / DAY) + noise(6 * DAY, 0, 10)
    dip = 5 * DAY + 300
    x[dip : dip + 240] -= 300
    opening, end = [alert for alert in told("auto", {"x": x}, 60) if alert["row"] > 3 * DAY]
    assert (opening["row"], end["reason"]) == (dip, "recovered")
    assert dip + 240 < end["row"] < dip + 360


def test_memories_are_long_enough_at_a_hundred_events_a_second():
    x = noise(240_000) + np.r_[np.zeros(180_000), np.linspace(0, 30 * 4, 60_000)]
    scored = Detector(["x"], kind="auto").update(x[:, None], times=np.arange(len(x)) / 100)
    assert scored.opens[180_000:200_000].any()


def test_a_change_in_hourly_data_is_accepted_within_days():
    x = noise(2000) + 100 * (np.arange(2000) >= 1000)
    [rebaseline] = of_kind(told("auto", {"x": x}, 3600), "rebaseline")
    assert rebaseline["row"] < 1000 + 4 * 24


def test_a_young_key_with_many_features_is_quiet():
    keys = np.repeat(np.arange(20), 400).astype(str)
    scored = Detector([f"x{j}" for j in range(40)], kind="auto").update(noise((8000, 40)), keys)
    assert not scored.flagged.any()


@pytest.mark.parametrize("width", [1, 2, 8, 40])
def test_state_is_within_its_budget(width):
    settings = settings_of(input__features=[f"x{j}" for j in range(width)], model__kind="auto")
    assert Engine(settings).stats().bytes_per_key <= 700 * width + 1024


def test_it_warms_up_as_quickly_with_many_features():
    assert ModelSettings(kind="auto").warmup_events(40) == 100
