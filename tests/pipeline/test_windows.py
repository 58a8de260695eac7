import numpy as np
import pandas as pd
import pytest

from stream_detector.engine.time.windows import EMPTIES_AN_EVENT, EMPTY_ALLOWANCE
from stream_detector.pipeline import Pipeline, TopicSource
from stream_detector.pipeline.ids import parse_id
from tests.pipeline.fleet import WINDOWED
from tests.pipeline.stream import T0, Stream, normal

AGGREGATES = ["mean", "count", "sum", "min", "max", "p50", "p95", "p99"]


def windowed(**more):
    features = {name: {"field": "x", "aggregate": name} for name in AGGREGATES}
    given = {f"feature__{name}": feature for name, feature in features.items()}
    return Stream(input__time="t", input__window="1m", input__features=AGGREGATES, **given, **more)


def test_aggregates_equal_pandas_on_events_a_little_out_of_order():
    random = np.random.default_rng(0)
    times = T0 + np.sort(random.uniform(0, 600, 2000)) + random.uniform(0, 20, 2000)
    frame = pd.DataFrame(
        {"t": times, "k": random.choice(["a", "b", "c"], 2000), "x": random.normal(size=2000)}
    )
    stream = windowed(input__key="k")
    result = stream.send(frame.to_dict("records"))
    assert (result.late, len(result.scored)) == (0, 27)
    for key, start, values in zip(
        result.scored.keys, result.scored.times, result.scored.values, strict=True
    ):
        x = frame.x[(frame.k == key) & (frame.t // 60 * 60 == start)]
        expected = [x.mean(), len(x), x.sum(), x.min(), x.max(), *x.quantile([0.5, 0.95, 0.99])]
        np.testing.assert_allclose(values, expected)


@pytest.mark.parametrize("count", [300, 5000, 100_000])
@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_percentiles_of_a_busy_window_are_close_in_rank(count, order):
    x = order(np.random.default_rng(1).lognormal(3, 1, count))
    stream = windowed(input__grace="30s")
    stream.send({"t": T0 + 1, "x": value} for value in x.tolist())
    estimates = stream.tick(100).scored.values[0, -3:]
    ranks = [(x < estimate).mean() for estimate in estimates]
    assert (
        np.abs(np.array(ranks) - [0.5, 0.95, 0.99]) < np.array([0.02, 0.005, 0.002]) + 1 / count
    ).all()


def test_in_an_empty_window_count_and_sum_are_zero_and_the_rest_is_missing():
    scored = windowed().send([*normal(900), *normal(120, start=960)]).scored
    np.testing.assert_array_equal(scored.values[15], [np.nan, 0, 0, *[np.nan] * 5])


def test_events_past_the_grace_are_counted_and_left_out():
    stream = windowed(input__grace="10s")
    results = [
        stream.send([*normal(68), {"t": T0 + 5, "x": 0}]),
        stream.send([*normal(10, start=68), {"t": T0 + 5, "x": 0}]),
    ]
    assert [result.late for result in results] == [0, 1]
    assert results[1].scored.values[:, 1].tolist() == [61]


def test_events_further_apart_than_a_window_each_get_their_own():
    stream = windowed()
    scored = stream.send(normal(10, step=600)).scored
    assert scored.times[scored.values[:, 1] == 1].tolist() == [T0 + 600 * i for i in range(9)]


def test_the_end_of_the_input_closes_only_complete_windows():
    stream = windowed()
    assert len(stream.send(normal(901)).scored) == 14
    assert stream.finish().scored.values[:, 1].tolist() == [60]


def test_a_key_that_has_gone_gets_four_empty_windows_and_a_visitor_none():
    events = [*normal(1, k="visitor"), *normal(20, step=60, k="gone"), *normal(99, step=60, k="on")]
    scored = windowed(input__key="k").send(sorted(events, key=lambda event: event["t"])).scored
    assert (scored.keys.count("gone"), scored.keys.count("visitor")) == (20 + 4, 1)


def test_a_key_that_is_mostly_quiet_has_its_empty_windows_learned():
    scored = windowed().send(normal(50, step=1800)).scored
    assert np.diff(scored.times[-1000:]).tolist() == [60] * 999


def test_a_route_that_stops_is_flagged_by_its_count():
    stream = Stream(
        input__time="t", input__key="k", input__window="10s", feature__x__aggregate="count"
    )
    events = [*normal(2000, k="a/b c"), *normal(2400, k="other")]
    stream.send(sorted(events, key=lambda event: event["t"]))
    alert = stream.alerts[0]
    assert alert["id"] == "window:a/b%20c:2023-11-14T22:47:20.000Z"
    assert alert["source"]["window"]["end"] == "2023-11-14T22:47:30.000Z"
    assert alert["summary"].startswith("x is 0, a spike down; ")
    assert alert["features"][0]["low"] <= 10 <= alert["features"][0]["high"]


def test_a_few_events_cannot_bring_about_a_flood_of_empty_windows():
    stream, keys = Stream(**WINDOWED), 2000
    for hour in range(12):
        stream.send({"t": T0 + 3600 * hour + k, "host": k, "x": 0} for k in range(keys))
    events = normal(3000, step=20, start=12 * 3600, host="stays")
    assert len(stream.send(events).scored) < EMPTY_ALLOWANCE + EMPTIES_AN_EVENT * 3000 + 2 * keys


def test_the_same_window_in_two_partition_shards_has_two_ids():
    ids = []
    for partition in (0, 1):
        stream = Stream(**WINDOWED, feature__x__max=10)
        stream.pipeline = Pipeline(stream.settings, TopicSource("t"), partition=partition)
        stream.send([{"t": T0, "host": "a", "x": 99}, *normal(900, step=1, host="a")[60:]])
        ids.append(stream.alerts[0]["id"])
    assert ids == [f"window:a:2023-11-14T22:14:00.000Z@{partition}" for partition in (0, 1)]
    assert {parse_id(each).window for each in ids} == {("a", T0)}
