"""The worked examples in config/, on generated traffic, through both `replay` and `run`."""

import numpy as np
import orjson
import pytest

from stream_detector.events.times.iso import format_time
from tests.conftest import ROOT
from tests.kafka.helpers import Topic
from tests.pipeline.stream import T0


def request_logs(seed=0):
    """Five hours of four routes. FaultKind lasts ten minutes."""
    random = np.random.default_rng(seed)
    for minute in range(300):
        events = []
        for env, route in [
            ("prod", "/cart"),
            ("prod", "/pay"),
            ("prod", "/search"),
            ("staging", "/cart"),
            ("prod", "/healthz"),
        ]:
            count = random.poisson(120 if env == "prod" and route != "/healthz" else 10)
            durations, failing = random.lognormal(3.5, 0.4, count), 0.01
            if 200 <= minute < 210 and (env, route) == ("prod", "/cart"):
                failing = 0.3
            if 160 <= minute < 170 and (env == "staging" or route == "/healthz"):
                failing, durations = 1.0, durations * 100
            if 230 <= minute < 240 and route == "/pay":
                durations[random.random(count) < 0.08] *= 20
            if 250 <= minute < 260 and route == "/search":
                durations /= 10
            for second, duration, draw in zip(
                random.uniform(0, 60, count), durations, random.random(count), strict=True
            ):
                http = {"route": route, "status": 503 if draw < failing else 200}
                event = {
                    "env": env,
                    "service": "shop",
                    "http": http,
                    "duration_ms": round(float(duration), 1),
                }
                events.append({"ts": format_time(T0 + 60 * minute + second), **event})
        yield from sorted(events, key=lambda event: event["ts"])


def telegraf():
    """Three hosts for 100 minutes: one leaks memory, one has a busy core, and one dies."""
    random = np.random.default_rng(0)
    for step in range(600):
        for host in ("db-1", "web-1", "web-2")[: 3 if step < 500 else 2]:
            user, system, memory, disk = (random.normal([30, 8, 50, 70], [4, 1, 1, 1])).tolist()
            kind = 450 <= step < 470
            cpu = {"usage_user": user, "usage_system": system}
            for name, tags, fields in (
                ("cpu", {"cpu": "cpu-total"}, cpu),
                ("cpu", {"cpu": "cpu0"}, cpu | {"usage_user": 100 if kind else user}),
                ("mem", {}, {"used_percent": memory + 20 * (kind and host == "db-1")}),
                ("disk", {"path": "/"}, {"used_percent": 99 if kind else disk}),
            ):
                yield {
                    "fields": fields,
                    "name": name,
                    "tags": tags | {"host": host},
                    "timestamp": T0 + 10 * step,
                }


def replayed(cli, tmp_path, example, events):
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    status, _, log = cli(
        "replay", "events.jsonl", "-c", ROOT / f"config/{example}.toml", "--alerts", "alerts.jsonl"
    )
    assert status == 0, log
    return list(map(orjson.loads, (tmp_path / "alerts.jsonl").read_bytes().splitlines()))


def gist(alerts):
    return [
        (
            *alert["key"].values(),
            alert["features"][0]["name"] if alert["features"] else alert["kind"],
        )
        for alert in alerts
        if alert["kind"] != "resolved"
    ]


@pytest.mark.parametrize("seed", range(3))
def test_an_error_burst_and_a_slow_tail_each_give_one_alert(cli, tmp_path, seed):
    alerts = replayed(cli, tmp_path, "http-requests", request_logs(seed))
    assert gist(alerts) == [("shop", "/cart", "error_rate"), ("shop", "/pay", "p99_ms")]


def test_telegraf_records_are_joined_by_host(cli, tmp_path):
    alerts = replayed(cli, tmp_path, "telegraf", telegraf())
    assert gist(alerts) == [("db-1", "mem_used"), ("web-2", "silence")]
    assert {feature["name"] for feature in alerts[0]["features"]} == {
        "cpu_user",
        "cpu_system",
        "mem_used",
    }


@pytest.mark.parametrize("days", [1, 7])
def test_the_telegraf_settings_catch_a_slow_leak(cli, tmp_path, days):
    random, day = np.random.default_rng(days), 2880
    used = 41 + np.r_[np.zeros(2 * day), np.linspace(0, 54, days * day)]
    events = []
    for step, level in enumerate(used):
        user, system, memory = random.normal([30, 8, level], [4, 1, 0.4]).tolist()
        shared = {"timestamp": T0 + 30 * step, "tags": {"host": "db-1", "cpu": "cpu-total"}}
        events.append(
            shared | {"name": "cpu", "fields": {"usage_user": user, "usage_system": system}}
        )
        events.append(shared | {"name": "mem", "fields": {"used_percent": memory}})
    alerts = replayed(cli, tmp_path, "telegraf", events)
    [leak] = [alert for alert in alerts if alert["kind"] != "rebaseline"]
    top = leak["features"][0]
    assert (leak["pattern"], top["name"]) == ("trend", "mem_used")
    assert 44 < top["value"] < 50


def test_request_logs_on_an_unkeyed_topic_alert_as_the_file_does(cli, tmp_path, brokers):
    events, topic = list(request_logs()), Topic(brokers)
    topic.produce(events, spread=True, stamps=range(T0 * 1000, T0 * 1000 + len(events)))
    where = "--brokers", brokers, "--topic", topic.name, "--set", "kafka.start=earliest"
    status, _, log = cli(
        "run",
        "--until-end",
        "-c",
        ROOT / "config/http-requests.toml",
        *where,
        "--set",
        "metrics.listen=",
    )
    assert status == 0, log
    live, offline = topic.alerts(), replayed(cli, tmp_path, "http-requests", events)
    assert [alert | {"detector": ""} for alert in live] == [
        alert | {"detector": ""} for alert in offline
    ]
