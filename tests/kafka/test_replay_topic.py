"""`replay` and `inspect` on a topic, held to what a live run did."""

import json

import pytest

from tests.history.history import save
from tests.kafka.helpers import START_MS, Copy, eventually, noise

SPIKES = {700, 701, 1303, 1700}


def replayed(cli, *options):
    status, out, err = cli("replay", *options, "--alerts", "-")
    assert status == 0, err
    return by_id(map(json.loads, out.splitlines()))


def by_id(alerts):
    return {alert["id"]: alert for alert in alerts}


def spikes_in(alerts):
    return {(alert["event"]["ts"] - START_MS) // 1000 for alert in alerts.values()}


@pytest.mark.parametrize(
    ("key", "spread", "settings"),
    [
        ("@key", False, []),
        ("host", True, []),
        (None, True, ["input.sharding=partition", "input.window=3s", "input.grace=0s"]),
    ],
)
def test_a_replay_gives_the_live_alerts(topic, cli, run_to_end, key, spread, settings):
    topic.produce(noise(2000, keys=5, spikes=SPIKES), spread=spread)
    options = topic.options(*settings, key=key)
    before = replayed(cli, *options)
    assert not topic.exists(f"{topic.group}.control")
    assert topic.committed() == {}
    run_to_end(options)
    assert len(before) == 4
    assert by_id(topic.alerts()) == before == replayed(cli, *options)


def test_a_range_is_scored_after_its_history_is_learned(topic, cli):
    topic.produce(noise(2000, spikes=SPIKES), spread=True)
    whole = replayed(cli, *topic.options())
    times = "--from", "2023-11-14T22:35:03Z", "--to", "2023-11-14 23:41:40+01:00"  # 1303 to 1700
    for limits, spikes in (
        (times, {1303}),
        (("--from", 400), {1303, 1700}),
        (("--to", "0=0,1=234"), {700, 701, 1700}),
    ):
        part = replayed(cli, *topic.options(), *limits)
        assert spikes_in(part) == spikes
        assert part.items() <= whole.items()
    for limit, cause in (("soon", "is a time"), ("7=1", "no partition 7"), ("1h", "no records")):
        assert cause in cli("replay", *topic.options(), "--from", limit)[2]
    assert "past the end" in cli("replay", *topic.options(), "--from", 1_700_000_000)[2]


@pytest.mark.parametrize("key", ["host", "@key"])
def test_inspect_shows_the_live_model_and_not_the_topics(topic, cli, run_to_end, key):
    """The live model never learned the wide values, which came before its history."""
    topic.produce([event | {"a": event["a"] * 100} for event in noise(900)])
    options = topic.options("kafka.start=now", "kafka.history=0", key=key)
    assert "from a replay" in cli("inspect", "h0", *options)[1]
    run_to_end(options)
    events = noise(900, start=900, spikes={1798})
    topic.produce(events[:600])
    run_to_end(options)
    topic.produce([*events[600:], events[-1] | {"a": "high", "b": None}])
    state = len(topic.read(f"{topic.group}.state")), topic.committed()
    live = cli("inspect", "h0", *options)[1]
    alone = cli(
        "inspect",
        "h0",
        save("e.jsonl", [e | {"@key": e["host"]} for e in events]),
        "--key",
        key,
        "--time",
        "ts",
        "--features",
        "a,b",
    )[1]
    assert live.split("\n\n")[1] == alone.split("\n\n")[1]
    assert "No copy of the detector is running." in live
    assert cli("inspect", "h1", *options)[1].startswith("h1: alerting.")
    assert cli("inspect", "h2", *options)[1].startswith("h2: rejected.")
    assert state == (len(topic.read(f"{topic.group}.state")), topic.committed())


def test_inspect_follows_the_journal_of_a_running_copy(topic, cli, tmp_path):
    options = topic.options()
    with Copy(options, tmp_path) as copy:
        copy.wait_until()
        topic.produce(noise(900, spikes={897}))
        eventually(lambda: sum(offset for offset, _ in topic.committed().values()) == 900)
        out = cli("inspect", "h0", *options)[1]
    assert out.startswith("h0: alerting.")
    assert "peak {:.4g}.\n".format(topic.alerts()[0]["score"]) in out
    assert "is running" not in out
    assert "not committed" not in out
    assert "among the 900 read: 300 used" in out
