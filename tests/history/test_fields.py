"""Fields that are renamed, rare or not numbers."""

import pytest

from stream_detector.events.diagnosis import Diagnosis
from tests.history.history import BY_HOST, history, save, scores
from tests.pipeline.stream import Stream, normal


def renamed(event, old, new):
    return {new if name == old else name: value for name, value in event.items()}


def requests(size=4000):
    return [renamed(event, "b", "latency") | {"env": "prod"} for event in history(size=size)]


def replay(cli, events, *options, features="a,latency", name="events.jsonl"):
    status, _, err = cli("replay", save(name, events), "--features", features, *options)
    return status, err


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("latency", "latency_ms", 'Did you mean "latency_ms"?'),
        ("latency", "took", "New in them: took."),
        ("env", "envt", 'Did you mean "envt"?'),
    ],
)
def test_a_field_that_is_renamed_half_way_is_warned_of(cli, old, new, hint):
    events = requests()
    events[2000:] = [renamed(event, old, new) for event in events[2000:]]
    status, err = replay(cli, events, "--set", "input.where={env='prod'}")
    assert (status, err.count("warning:")) == (0, 1)
    assert f'"{old}", but the last 2,000 events have not had it. {hint}' in err


def test_a_field_that_one_sender_renames_is_warned_of(cli):
    events = requests()
    events[2000::10] = [renamed(event, "latency", "latency_ms") for event in events[2000::10]]
    assert 'some events no longer have it. Did you mean "latency_ms"?' in replay(cli, events)[1]


@pytest.mark.parametrize("run", [1, 7, 500])
def test_fields_that_take_turns_are_not_missing(cli, run):
    events = requests(5000)
    for i, event in enumerate(events):
        del event["latency" if i // run % 2 else "a"]
    assert replay(cli, events) == (0, "")


def test_records_that_are_filtered_out_need_no_features(cli):
    events = requests(2000) + [{"env": "test"}] * 2000
    assert replay(cli, events, "--set", "input.where={env='prod'}") == (0, "")


@pytest.mark.parametrize(("features", "wanted"), [("latncy", 2), ("a,latncy", 0)])
def test_a_misspelt_feature_that_a_few_events_have_is_still_a_mistake(cli, features, wanted):
    events = requests()
    events[::100] = [renamed(event, "latency", "latncy") for event in events[::100]]
    status, err = replay(cli, events, features=features)
    assert status == wanted
    assert '"latncy", but only 40 of 4,000 events have it. Did you mean "latency"?' in err


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_text_in_one_feature_is_missing_and_the_rest_is_scored(cli, name):
    events = history({3000: 40.0})
    for event in events[::50]:
        event["b"] = "5.001, 5.001"
    assert scores(cli, save(name, events), *BY_HOST)[3000]["flagged"] == "1"
    _, out, err = cli("replay", name, *BY_HOST)
    assert "rejected" not in out
    assert f'"b" was taken as missing in 80 events, first at {name}, line' in err
    assert "\"b\" is '5.001, 5.001', not a number" in err


def test_a_request_whose_duration_is_text_still_counts_as_an_error():
    errors = {"aggregate": "count", "where": {"status": ">= 500"}}
    stream = Stream(
        input__time="t", input__window="1m", input__features="errors,x", feature__errors=errors
    )
    events = normal(600, status=200)
    events[5] |= {"status": 502, "x": "5.001, 5.001"}
    assert stream.send(events).scored.values[0, 0] == 1


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_a_feature_that_is_always_text_is_refused(cli, name):
    status, err = replay(cli, requests(), features="a,host", name=name)
    assert status == 2
    assert "\"host\" is 'h0', not a number" in err


def test_a_first_batch_of_one_usable_event_does_not_prove_the_settings():
    stream = Stream()
    stream.pipeline.diagnosis = diagnosis = Diagnosis(stream.settings)
    stream.send([{"x": 1}])
    assert diagnosis.fits
    stream.send([{"x_ms": 1}] * 99)
    assert diagnosis.is_hopeless
