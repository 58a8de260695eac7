import numpy as np
import pytest

from tests.pipeline.stream import T0, Stream, normal


def test_events_out_of_order_are_scored_and_counted():
    stream = Stream(input__time="t")
    stream.send(normal(200, start=-T0 - 200))
    result = stream.send({"t": t, "x": 0} for t in (100, 101, 101, 99))
    assert result.scored.status.tolist() == ["scored"] * 4
    assert result.late == 1
    assert result.scored.clocks[-1] == 101


@pytest.mark.parametrize("wrong", [0, T0 + 86_400, 9e10, 1e300])
@pytest.mark.parametrize("more", [{}, {"input__window": "2s"}, {"alerts__silence": "1m"}])
def test_one_wrong_timestamp_changes_nothing_that_follows(wrong, more):
    events = normal(900)
    events[700]["x"] = 20
    right, off = Stream(input__time="t", **more), Stream(input__time="t", **more)
    expected = right.send(events).scored
    events[401]["t"] = wrong
    scored = off.send(events).scored
    np.testing.assert_array_equal(scored.flagged, expected.flagged)
    np.testing.assert_allclose(scored.score[-100:], expected.score[-100:], rtol=0.05, atol=0.02)
    assert off.kinds() == right.kinds() == ["anomaly"]


def test_a_sender_whose_clock_is_years_ahead_does_not_stop_the_windows():
    stream = Stream(input__time="t", input__window="2s", feature__x__aggregate="count")
    result = stream.send([*normal(500), *normal(20, start=10**8), *normal(500, start=500)])
    assert (result.late, stream.alerts) == (20, [])
    assert result.scored.times.tolist() == list(range(T0, T0 + 978, 2))


def test_a_key_that_returns_after_a_month_is_scored_calmly():
    stream = Stream(input__time="t")
    stream.send(normal(500))
    scored = stream.send(
        [*normal(300, 1, start=30 * 86_400), {"t": T0 + 31 * 86_400, "x": 10}]
    ).scored
    assert set(scored.status) == {"scored"}
    assert np.flatnonzero(scored.flagged).tolist() == [300]


def test_a_counter_that_restarts_raises_no_alert():
    counts = np.random.default_rng(0).poisson(1000, 600).cumsum()
    counts[400:] -= counts[400] - 17
    counts[550:] += 5000
    stream = Stream(input__time="t", feature__x__transform="rate")
    scored = stream.send({"t": T0 + 10 * i, "x": int(x)} for i, x in enumerate(counts)).scored
    np.testing.assert_allclose(scored.values[1:400, 0], np.diff(counts[:400]) / 10)
    assert scored.status[[0, 400]].tolist() == ["skipped", "skipped"]
    assert [alert["source"]["offset"] for alert in stream.alerts] == [550]


def silent_stream():
    stream = Stream(input__time="t", input__key="k", alerts__silence="1m")
    events = [*normal(200, k="steady"), *normal(200, k="dies"), *normal(5, k="cold", start=-900)]
    events += normal(900, k="steady", start=-900)
    stream.send(sorted(events, key=lambda event: event["t"]))
    return stream


def test_a_warm_key_that_stops_raises_one_alert_for_each_silence():
    stream = silent_stream()
    stream.send(normal(300, start=200, k="steady"))
    (alert,) = stream.alerts
    assert (alert["id"], alert["key"]) == ("t:0:1304:silence", {"k": "dies"})
    assert alert["summary"] == "nothing has been heard for 64s"  # checked every 1/16 of a minute
    stream.send([*normal(1, start=500, k="dies"), *normal(100, start=501, k="steady")])
    assert [alert["id"] for alert in stream.alerts] == ["t:0:1304:silence", "t:0:1605:silence"]


def test_ticks_show_the_silence_of_a_lone_key_and_it_is_told_once():
    stream = Stream(input__time="t", alerts__silence="1m")
    stream.send(normal(200))
    for _ in range(61):
        stream.tick(1)
    assert stream.kinds() == ["silence"]
    stream.tick(1000)
    stream.send(normal(200, start=5000))
    assert stream.kinds() == ["silence"]


def test_a_key_that_pauses_after_wrong_times_is_judged_alike_in_any_batches():
    events = [*normal(200, k="a"), *normal(2, start=10**8, k="a"), *normal(105, start=200, k="a")]
    later = [*normal(150, start=305, k="new"), *normal(400, start=305, k="a")]
    events += sorted([*later, *normal(200, start=500, k="new")], key=lambda event: event["t"])
    for cut in (1, 202, 307, 400):
        stream = Stream(input__time="t", input__key="k", alerts__silence="1m")
        stream.send(events[:cut])
        stream.send(events[cut:])
        assert stream.alerts == []


def test_a_gap_in_a_single_series_is_a_silence():
    stream = Stream(input__time="t", alerts__silence="10m")
    stream.send([*normal(200, step=400), *normal(200, step=400, start=100_000)])
    assert [alert["id"] for alert in stream.alerts] == ["t:0:199:silence"]


def test_a_key_whose_clock_was_ahead_for_a_while_still_ends_incidents_and_rebaselines():
    stream = Stream(input__time="t", alerts__mode="incidents")
    ahead = [event | {"x": 20} for event in normal(3, start=10**8)]
    shifted = [event | {"x": event["x"] + 20} for event in normal(1000, 2, start=600)]
    stream.send([*normal(300), *ahead, *normal(300, 1, start=300), *shifted])
    assert stream.kinds() == ["anomaly", "resolved", "anomaly", "rebaseline"]


def test_a_wrong_timestamp_does_not_spoil_the_next_rate():
    counts = np.random.default_rng(0).poisson(100, 600).cumsum().tolist()
    stream = Stream(input__time="t", feature__x__transform="rate")
    stream.send({"t": 0 if i == 400 else T0 + i, "x": x} for i, x in enumerate(counts))
    assert not stream.alerts


def fleet_with_a_bad_clock(**settings):
    stream, windows = Stream(input__time="t", input__key="k", **settings), 0
    for second in range(600):
        events = [{"t": T0 + second, "k": k, "x": (second + k) % 5} for k in range(20)]
        ahead = [{"t": T0 + 10**8 + second, "k": "bad", "x": 0}] * 2 * (second >= 200)
        windows += len(stream.send(events + ahead).scored)
    return stream, windows


def test_one_sender_years_ahead_does_not_make_the_others_silent():
    stream, _ = fleet_with_a_bad_clock(alerts__silence="30s")
    assert [alert for alert in stream.alerts if alert["key"] != {"k": "bad"}] == []


def test_one_sender_that_stays_years_ahead_does_not_stop_the_others_windows():
    stream, windows = fleet_with_a_bad_clock(input__window="1s", input__grace="1s")
    assert windows > 20 * 580
    assert not stream.alerts


@pytest.mark.parametrize("kind", ["auto", "multivariate"])
@pytest.mark.parametrize("ahead", [12 * 3600, 10**8])
def test_without_windows_two_wrong_times_neither_end_an_incident_nor_hide_a_fault(kind, ahead):
    events = [e | {"x": e["x"] + 30 * (i >= 2000)} for i, e in enumerate(normal(5000, step=10))]
    for event in events[4000:4002]:
        event["t"] += ahead
    events[4010]["x"] += 200
    stream = Stream(input__time="t", model__kind=kind, alerts__mode="incidents")
    stream.send(events)
    assert [a["id"] for a in stream.alerts if a["kind"] != "rebaseline"] == [
        "t:0:2000",
        "t:0:4010",
        "t:0:4010:resolved",
    ]
