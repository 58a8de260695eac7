"""Batches, envelopes, objects of labels, and a model for each series."""

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.config import build_settings
from stream_detector.errors import UserError
from stream_detector.events.texts import join_labels, split_key
from stream_detector.pipeline.ids import TopicSource, split_event_id
from tests.pipeline.stream import T0, Stream

TELEGRAF = {"metric": "name", "values": "fields.*", "key": "tags.*", "time": "ts"}
NAN = np.nan


def stream_of(**source):
    return Stream(build_settings({"input": source}))


def read(records, **source):
    """Each event's key and first value, or why it was not used."""
    result = stream_of(**source).send(records)
    events, found = result.events, []
    for i, (key, values) in enumerate(zip(events.keys, events.values.tolist(), strict=True)):
        rejection = result.rejections.get(i)
        unused = rejection.reason if rejection else "skipped"
        found.append((key.replace("\x1f", "|"), values[0]) if events.used[i] else unused)
    return found


def shown(readings, name="x", timed=True, **source):
    """What the model is given for these readings of one series, which come 10 s apart."""
    stream = stream_of(values=name, **({"time": "ts"} if timed else {}), **source)
    result = stream.send([{"ts": T0 + 10 * i, name: value} for i, value in enumerate(readings)])
    return result.scored.values[:, 0].tolist()


@pytest.mark.parametrize(
    ("events", "record"),
    [
        (".", [{"k": "a", "x": 1}, {"k": "b", "x": 2}]),
        ("m", {"k": "a", "m": [{"x": 1}, {"k": "b", "x": 2}]}),
        ("p.m", {"k": "a", "p": {"m": [{"x": 1}, {"k": "b", "x": 2}]}}),
        ("m", {"k": "a", "m": '[{"x": 1}, {"k": "b", "x": 2, "y": NaN}]'}),
        ("p,m", {"k": "a", "p": [{"m": {"x": 1}}, {"k": "b", "m": '{"x": 2}'}]}),
    ],
)
def test_events_are_found_wherever_they_are_and_inherit_what_they_lack(events, record):
    assert read([record], events=events, key="k", features="x") == [("a", 1), ("b", 2)]


def test_the_object_that_holds_the_events_may_also_be_read_by_path():
    record = {"p": {"host": "a", "m": [{"x": 1}]}}
    assert read([record], events="p,m", key="p.host", features="x") == [("a", 1)]


def test_a_bad_event_costs_its_record_no_other():
    records = [{"m": [{"x": 1}, 7, {"x": "no number"}]}, b"{", {"m": []}, {"m": None}, b""]
    records += [{}, {"m": "plain text"}, {"m": [{"x": 2}]}]
    unusable = ["not_an_object", "not_a_number", "malformed", *["skipped"] * 3]
    unusable += ["no_features", "malformed"]
    assert read(records, events="m", features="x") == [("", 1), *unusable, ("", 2)]


def test_each_numeric_field_is_a_series_under_whatever_labels_it_has():
    def record(name, fields, **tags):
        return {"ts": T0, "name": name, "fields": fields, "tags": tags}

    records = [
        record("cpu", {"user": 1, "note": "text", "io": {"wait": 2}}, host="a", cpu=0, pid=9),
        record("cpu", {"user": 3, "new": 4, "total": 5}, cpu="0", host="a", zone=""),
        {"ts": T0, "name": "mem", "fields": {"used": 6}},
        {"ts": T0, "name": "mem"},
        {"ts": T0, "fields": {"used": 7}},
    ]
    cpu = "|{cpu=0,host=a}"
    assert read(records, **TELEGRAF, ignore="tags.pid,*.total") == [
        (f"cpu.user{cpu}", 1),
        "skipped",
        (f"cpu.io.wait{cpu}", 2),
        (f"cpu.user{cpu}", 3),
        (f"cpu.new{cpu}", 4),
        ("mem.used|{}", 6),
        "no_features",
        "bad_key",
    ]


def test_samples_in_pairs_take_their_series_from_around_them():
    labels = {"__name__": "load", "instance": "a"}
    reply = {"data": {"result": [{"metric": labels, "values": [[T0, "1.5"], [T0 + 1, "NaN"]]}]}}
    source = {"events": "data.result,values", "metric": "metric.__name__", "key": "metric.*"}
    assert read([reply], **source, values=1, time="0") == [("load|{instance=a}", 1.5), "skipped"]


@given(st.dictionaries(st.text("a,=\\{}\n", min_size=1), st.text("b,=\\{}\n", min_size=1)))
def test_labels_come_back_from_a_key_as_they_were(labels):
    assert split_key(join_labels(labels), ["t.*"]) == {f"t.{n}": v for n, v in labels.items()}


def test_an_alert_names_the_metric_and_has_an_id_of_its_own_whatever_the_batching():
    steps = np.random.default_rng(0).normal(1000, 10, (300, 2))
    steps[250] = 0
    records = [
        {
            "ts": T0 + 10 * i,
            "m": [{"name": "net", "tags": {"if": "e,0"}, "fields": {"a": a, "b": b}}],
        }
        for i, (a, b) in enumerate(steps.cumsum(axis=0).tolist())
    ]
    whole, pieces = (stream_of(events="m", **TELEGRAF) for _ in "12")
    whole.send(records)
    for record in records:
        pieces.send([record])
        if record["ts"] % 70 == 0:
            pieces.restart()
    assert pieces.alerts == whole.alerts
    first, second = whole.alerts[:2]
    assert (first["id"], second["id"]) == ("t:0:250.0", "t:0:250.1")
    assert second["source"] == {"topic": "t", "partition": 0, "offset": 250, "index": 1}
    assert second["key"] == {"metric": "net.b", "tags.if": "e,0"}
    assert second["summary"].startswith("the rate of net.b is 0")
    assert second["event"] == {"ts": T0 + 2500, **records[250]["m"][0]}
    where, place = split_event_id(second["id"])
    assert (where, TopicSource("t").id(0, place)) == ("t:0", second["id"])


RISING = list(range(1000, 1200, 10))


@pytest.mark.parametrize(
    ("name", "readings", "last"),
    [
        ("served", RISING, 1),
        ("served", [*RISING[:5], *(value - 1000 for value in RISING[5:])], 1),  # an early restart
        ("errors_total", [7] * 19 + [17], 1),
        ("disk_used", RISING, 1190),
        ("invoiceNumber", RISING, 1190),
        ("threads", [7] * 19 + [17], 17),
        ("queue_total", [5, 9, 4, 8, 3, 7, 2] * 3, 2),
    ],
)
def test_a_counter_is_known_by_its_name_or_its_behaviour(name, readings, last):
    assert shown(readings, name)[-1] == last


def test_the_settings_outrank_both():
    assert shown(RISING, gauges="x")[0] == 1000
    assert shown([5, 5, 15], "used", counters="us*")[1:] == [0, 1]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("readings", "rates"),
    [
        pytest.param([0, 1020, 1030], [NAN, 1, 1], id="a reading of 0"),
        pytest.param([0, 0, 0, 1040], [NAN, NAN, NAN, 1], id="three"),
        pytest.param([4, 14, 24], [NAN, 1, 1], id="a restart"),
        pytest.param([0, 0, 0, 0, 0, 10], [NAN, NAN, NAN, 0, 0, 1], id="a restart, then nothing"),
        pytest.param([990, 1020], [NAN, 1], id="a stale reading"),
    ],
)
def test_a_counter_that_falls_gives_no_wild_rate(readings, rates, timed):
    found = shown([990, 1000, *readings], timed=timed, counters="*")[2:]
    np.testing.assert_allclose(found, np.multiply(rates, 1 if timed else 10))


def test_a_series_that_only_seemed_a_counter_is_still_watched_as_it_sinks():
    np.testing.assert_allclose(shown([*RISING, 1180, 1170, 1100])[-3:], [NAN, -1, -7])


@pytest.mark.parametrize(
    ("where", "passed"),
    [
        ("~ /api/*", [0, 1]),
        ("!~ */health", [0, 2, 3, 4]),
        (["~ /api/*", "/", "!~ */health"], [0, 2]),
        ("~ /[?]", [3]),
        ("~home", []),
    ],
)
def test_patterns_in_where(where, passed):
    routes = "/api/a/b", "/api/health", "/", "/[x]", None
    found = read([{"r": r, "x": i} for i, r in enumerate(routes)], features="x", where={"r": where})
    assert [each[1] for each in found if each != "skipped"] == passed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"values": "a", "features": "b"}, "give features, for one model of them all, or values"),
        ({"features": "a", "metric": "name"}, "metric needs input.values"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(source, message):
    with pytest.raises(UserError, match=message):
        build_settings({"input": source})


@pytest.mark.parametrize("setting", ["key=tag.*", "values=field.*", "metric=nme"])
def test_a_misspelt_part_of_a_series_is_refused_by_name(cli, tmp_path, setting):
    record = {"ts": T0, "name": "cpu", "tags": {"host": "a"}, "fields": {"x": 1}}
    (tmp_path / "in.jsonl").write_bytes((orjson.dumps(record) + b"\n") * 60)
    settings = [*(f"{name}={value}" for name, value in TELEGRAF.items()), setting]
    words = [word for each in settings for word in ("--set", f"input.{each}")]
    status, _, err = cli("replay", "in.jsonl", *words)
    assert status == 2
    assert 'input.{} names "{}", but the events have no such'.format(*setting.split("=")) in err
