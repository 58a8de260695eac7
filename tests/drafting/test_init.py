import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

START = 1_700_000_000


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def anomalies(cli, *options, file="events.csv"):
    alerts = map(json.loads, cli("replay", file, "--alerts", "-", *options)[1].splitlines())
    return [alert for alert in alerts if alert["kind"] == "anomaly"]


def fleet(hosts=4, rounds=300):
    host = np.tile(np.arange(hosts), rounds)
    return {
        "ts": START + 10 * np.repeat(np.arange(rounds), hosts),
        "where": [f"rack-{i}" for i in host],
        "cpu": 20 + 10 * host + noise(len(host)),
    }


def test_time_key_and_features_are_told_from_ids_labels_and_codes(init, cli):
    events = fleet()
    size, random = len(events["ts"]), np.random.default_rng(1)
    events["cpu"][1000] = 500
    events |= {
        "": range(size),
        "orderId": random.integers(10**9, size=size),
        "customer_id": random.integers(400, size=size),
        "trace": [f"{n:x}-a" for n in random.integers(10**12, size=size)],
        "method": random.choice(["GET", "PUT"], size),
        "level": np.where(events["cpu"] > 45, "warn", "info"),
        "response_time": random.uniform(1, 2, size),
        "sensor1": random.integers(20, 25, size),
        "cores": 2 + np.arange(size) % 4,
        "errors": 0,
        "is_anomaly": np.arange(size) == 1000,
        "received_at": events["ts"] + random.integers(-900, 900, size),
    }
    found = init(events)["input"]
    assert found == {
        "time": "ts",
        "key": ["where"],
        "features": ["cpu", "response_time", "sensor1", "errors"],
    }
    assert "cores (constant for each key)" in init.out
    assert "a day" in init.out
    assert "kB for 4 keys" in init.out
    assert "cpu is 500" in cli("replay", "events.csv")[1]


def test_nested_json_with_a_counter_that_restarts(init):
    sent = np.cumsum(1000 + 50 * noise(400))
    sent[200:] -= sent[199]
    events = [
        {
            "at": f"2024-03-01T00:{i // 60:02}:{i % 60:02}Z",
            "tags": {"host": "a"},
            "net": {"sent": total},
            "list": [],
        }
        for i, total in enumerate(sent)
    ]
    Path("events.json").write_text(json.dumps(events))
    found = init("events.json")
    assert found["input"] == {"time": "at", "key": ["tags.host"], "features": ["net.sent"]}
    assert found["feature"] == {"net.sent": {"transform": "rate"}}


def test_raw_requests_become_windows_in_which_a_burst_of_errors_alerts(init, cli):
    size, random = 24_000, np.random.default_rng(0)
    route = random.choice(["/cart", "/home"], size)
    status = random.choice([200, 404, 500], size, p=[0.96, 0.03, 0.01])
    status[20_000:20_100][route[20_000:20_100] == "/cart"] = 503
    times = START + np.arange(size) / 2
    found = init(
        {
            "time": times,
            "route": route,
            "status": status,
            "latency_ms": random.lognormal(3, 0.3, size),
        }
    )
    assert found["input"]["features"] == ["requests", "error_rate", "latency_ms_p95"]
    assert (found["input"]["key"], found["input"]["window"]) == (["route"], "1m")
    alerts = anomalies(cli)
    assert ("/cart", "error_rate") in {
        (a["key"]["route"], a["features"][0]["name"]) for a in alerts
    }


def test_a_spreadsheet_export_with_a_daily_season(init):
    times = pd.date_range("2024-03-05", periods=96 * 10, freq="15min")
    heat = 20 + 5 * np.sin(np.arange(len(times)) * 2 * np.pi / 96) + 0.3 * noise(len(times))
    table = pd.DataFrame({"Zeit": times.strftime("%d.%m.%Y %H:%M"), "Temp (°C)": heat.round(2)})
    Path("export.csv").write_bytes(
        ("Kessel;\n\n" + table.to_csv(sep=";", decimal=",", index=False)).encode()
    )
    found = init("export.csv")
    assert found["input"] == {"time": "Zeit", "date_order": "day-first", "features": ["Temp (°C)"]}
    assert found["model"] == {"kind": "auto"}


@pytest.mark.parametrize("times", [{"t": START + np.arange(4000)}, {}], ids=["times", "no times"])
def test_events_in_order_get_auto_with_no_transform(init, times):
    skewed = np.exp(noise(4000) / 4 + np.sin(np.arange(4000) / 50))
    found = init(times | {"x": skewed})
    assert (found["model"], "feature" in found) == ({"kind": "auto"}, False)
    assert found["alerts"] == {"mode": "incidents"}


def test_the_sensors_preset_is_named_only_where_readings_wander(init):
    init(fleet())
    assert "sensors" not in init.out
    found = init(fleet() | {"flow": np.cumsum(noise(1200))}, "--force")
    assert found["model"] == {"kind": "auto"}
    assert re.search("flow wander.*sensors preset.*model.smooth = 25", init.out)


@pytest.mark.parametrize(
    ("given", "kind"), [("model.smooth=10", "multivariate"), ("model.season=1d", "auto")]
)
def test_the_model_goes_with_the_settings_that_were_given(init, given, kind):
    model = init(fleet(), "--set", given)["model"]
    assert (model["kind"], bool(model.keys() & {"smooth", "season"})) == (kind, True)


def test_auto_is_kept_for_rows_in_no_order_if_it_is_asked_for(init):
    found = init({"x": np.exp(noise(3000))}, "--model", "auto")
    assert (found["model"], "feature" in found) == ({"kind": "auto"}, False)


def payments(sigma, size=12_000):
    random = np.random.default_rng(0)
    shop = random.integers(3, size=size)
    amount = random.lognormal(3 + shop, sigma)
    amount[9000] = np.exp(3 + shop[9000] + 8 * sigma)
    return {"ts": START + 7 * np.arange(size), "shop": np.array([*"abc"])[shop], "amount": amount}


@pytest.mark.parametrize("sigma", [0.5, 1.2])
def test_log_normal_payments_give_one_alert_with_a_positive_range(init, cli, sigma):
    assert init(payments(sigma), "--model", "mixture")["feature"] == {
        "amount": {"transform": "log"}
    }
    (alert,) = anomalies(cli)
    assert (alert["id"], alert["features"][0]["low"] > 0) == ("events.csv:9000", True)


def test_one_failure_on_a_quiet_night_is_no_alert_and_an_outage_is(init, cli):
    random = np.random.default_rng(0)
    times = np.sort(random.uniform(0, 2.9 * 86_400, 60_000))
    times = times[(times % 86_400 > 6 * 3600) | (random.random(len(times)) < 0.05)]
    status = np.where(random.random(len(times)) < 0.01, 500, 200)
    status[40_000:40_040] = 503
    found = init({"time": START + times, "status": status})
    assert found["input"]["features"] == ["requests", "errors"]
    blamed = [alert["features"][0] for alert in anomalies(cli)]
    assert min(f["value"] for f in blamed if f["name"] == "errors") >= 5


def test_a_battery_may_run_down_but_not_collapse(init, cli):
    events = fleet(hosts=4, rounds=2000)
    events["battery"] = 100 - np.arange(8000) // 1000
    events["battery"][7900:][::4] = 40
    assert init(events)["feature"] == {"battery": {"min_change": 3}}
    levels = [a["event"]["battery"] for a in anomalies(cli, "--set", "alerts.mode=events")]
    assert 40 in levels
    assert max(levels) <= 97  # a fall is told only once its steps add up to `min_change`


def test_heavy_tailed_records_get_their_preset(init):
    tails = np.random.default_rng(0).standard_t(2, size=(4, 3000))
    assert init(dict(zip("abcd", tails, strict=True)))["model"]["scaling"] == "robust"
    unclipped = init("events.csv", "--force", "--set", "model.robust=false")["model"]
    assert "clip" not in unclipped


def test_skab(init, shared_data):
    found = init(shared_data / "skab/other/13.csv")["input"]
    assert (found["time"], len(found["features"])) == ("datetime", 8)
    assert not {"anomaly", "changepoint"} & {*found["features"]}


def test_what_the_user_gives_is_kept(init):
    options = "--key", "", "--features", "CPU", "--model", "independent"
    found = init(fleet(), *options, "--set", "threshold.log10_epsilon=-9")
    assert found["input"] == {"key": "", "features": "CPU", "time": "ts"}
    assert (found["model"], found["threshold"]) == ({"kind": "independent"}, {"log10_epsilon": -9})


def test_secrets_are_left_to_the_environment(init, monkeypatch):
    monkeypatch.setenv("STREAM_DETECTOR__KAFKA__CLIENT__SSL__KEY__PASSWORD", "hunter2")
    given = ["sasl.password=hunter2", "security.protocol=SASL_SSL"]
    options = [f"--set=kafka.client.{setting}" for setting in given]
    found = init(fleet(), *options, "--set=input.registry.url=https://me:hunter2@127.0.0.1")
    assert found["kafka"]["client"] == {
        "sasl.password": "${SASL_PASSWORD}",
        "security.protocol": "SASL_SSL",
    }
    assert "hunter2" not in Path("detector.toml").read_text(encoding="utf-8") + init.out


def test_names_stay_text(init):
    name = 'x"]\n[alerts]\ntopic = "\\\x7f\x1b[2J\u2028'
    pd.DataFrame({name: np.arange(50) ** 2, f"{name}!": "text"}).to_json(
        "a\nb = 1", orient="records"
    )
    found = init("a\nb = 1")
    assert (found["input"], list(found["feature"])) == ({"features": [name]}, [name])
    assert found["alerts"] == {"mode": "incidents"}
    assert "\x1b" not in init.out


def test_nothing_is_overwritten_unasked(init, cli):
    init({"x": noise(20)})
    assert "a key warms up for 100 events" in init.out
    Path("detector.toml").write_text("mine")
    assert cli("init", "events.csv")[0] == 2
    assert cli("init", "events.csv", "--output", "events.csv", "--force")[0] == 2
    assert tomllib.loads(cli("init", "events.csv", "--output", "-")[1])["input"]["features"] == [
        "x"
    ]
    assert Path("detector.toml").read_text() == "mine"
    assert init("events.csv", "--force")["input"]["features"] == ["x"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("day,x\n01/02/2024,1\n02/02/2024,2.5\n03/02/2024,2\n", [], "input.date_order"),
        ("id,name\n1,a\n2,b\n", [], "No field looks like a measurement"),
        ("latency\n1.5\n", ["--features", "latncy"], 'Did you mean "latency"'),
        ("x\n", [], "no events"),
        ("1,2\n3,4\n", [], "no header"),
    ],
)
def test_a_sample_that_will_not_do_says_why(cli, content, options, message):
    Path("events.csv").write_text(content)
    status, _, err = cli("init", "events.csv", *options)
    assert (status, Path("detector.toml").exists()) == (2, False)
    assert message in err
