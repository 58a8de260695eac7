"""`run` on a topic gives the alerts that `replay` gives on a file of the same events."""

import csv
from datetime import UTC, datetime

import orjson
import pytest

from tests.kafka.helpers import START_MS, Topic, noise


def read_series(paths, delimiter, width):
    events = []
    for path in sorted(paths):
        with path.open(newline="") as file:
            _, *rows = csv.reader(file, delimiter=delimiter)
        for time, *values in rows:
            numbers = {f"x{j}": float(value) for j, value in enumerate(values[:width])}
            events.append({"host": f"{path.parent.name}/{path.stem}", "time": time, **numbers})
    return sorted(events, key=lambda event: event["time"])


@pytest.fixture(params=["generated", "skab", "nab"])
def events(request):
    if request.param == "generated":
        return [
            {
                "host": e["host"],
                "time": datetime.fromtimestamp(e["ts"] / 1000, UTC).isoformat(),
                "x0": e["a"],
            }
            for e in noise(20_000, keys=7, spikes=range(5, 20_000, 997))
        ]
    folder = request.getfixturevalue("shared_data") / request.param
    if request.param == "skab":
        return read_series(folder.rglob("*.csv"), ";", 8)
    return read_series(folder.rglob("*.csv"), ",", 1)


def comparable(alerts):
    """Without what names the place where an event is stored."""
    facts = ("kind", "key", "time", "score", "log_density", "summary", "features")
    return sorted(
        orjson.dumps([*map(alert.get, facts), alert["incident"]["opens"]]) for alert in alerts
    )


@pytest.mark.parametrize(
    ("key", "spread", "sharding"),
    [("host", False, "partition"), ("host", True, "topic"), ("", True, "topic")],
    ids=["keys in their own partitions", "keys spread across partitions", "a single model"],
)
def test_run_equals_replay(brokers, cli, run_to_end, tmp_path, events, key, spread, sharding):
    topic = Topic(brokers, 5)
    topic.produce(events, spread=spread, stamps=range(START_MS, START_MS + len(events)))
    features = ",".join(name for name in events[0] if name.startswith("x"))
    options = topic.options(
        "input.time=time", f"input.sharding={sharding}", features=features, key=key
    )
    run_to_end(options)
    with (tmp_path / "events.csv").open("w", newline="") as file:
        csv.writer(file).writerows([events[0], *(event.values() for event in events)])
    status, _, log = cli("replay", "events.csv", "--alerts", "alerts.jsonl", *options[4:])
    assert status == 0, log
    replayed = comparable(map(orjson.loads, (tmp_path / "alerts.jsonl").read_bytes().splitlines()))
    print(len(events), "events,", len(replayed), "alerts")
    assert len(replayed) > 10
    assert comparable(topic.alerts()) == replayed
