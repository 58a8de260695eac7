import csv
import json
from pathlib import Path

import numpy as np
import pytest

from stream_detector import Detector
from tests.history.history import save

START = 1_700_000_040
BY_HOST = ("--key", "host", "--time", "ts", "--features", "cpu,latency")


def fleet(size=600):
    noise = np.random.default_rng(0).normal(size=(size, 2)).tolist()
    events = [
        {"ts": START + i, "host": f"web-{i % 2}", "cpu": cpu, "latency": latency}
        for i, (cpu, latency) in enumerate(noise)
    ]
    events[500]["latency"] = 40.0
    return events


def rows(name="scores.csv"):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_scores_equal_the_detectors_to_the_bit(cli, name):
    events = fleet()
    status, out, _ = cli("replay", save(name, events), *BY_HOST, "--scores", "scores.csv")
    expected = Detector(features=["cpu", "latency"]).update(
        [[e["cpu"], e["latency"]] for e in events],
        keys=[e["host"] for e in events],
        times=[e["ts"] for e in events],
    )
    assert status == 0
    np.testing.assert_array_equal([float(r["score"] or "nan") for r in rows()], expected.score)
    assert ",".join(rows()[0].values()) == "0,web-0,2023-11-14T22:14:00.000Z,warming,,,0,0"
    assert [r["row"] for r in rows() if r["flagged"] == r["opens"] == "1"] == ["500"]
    assert "400 scored, 200 warming" in out
    assert "latency is 40" in out


def test_alerts_name_their_file_and_row(cli):
    events = fleet()
    files = save("a.csv", events[:300]), save("b.jsonl", events[300:])
    _, out, err = cli("replay", *files, *BY_HOST, "--alerts", "-")
    alert = json.loads(out)
    assert (alert["id"], alert["event"]) == ("b.jsonl:200", events[500])
    assert "1 incident" in err


def test_training_warms_the_models_and_is_not_scored(cli):
    events = fleet()
    train, test = save("train.csv", events[:400]), save("test.csv", events[400:])
    cli("replay", test, "--train", train, *BY_HOST, "--scores", "scores.csv")
    assert [r["status"] for r in rows()] == ["scored"] * 200


@pytest.mark.parametrize(("name", "line"), [("events.csv", 9), ("events.jsonl", 8)])
def test_a_reject_is_shown_with_its_line(cli, name, line):
    events = fleet()
    for row in (7, 9):
        events[row] |= {"cpu": "high", "latency": None}
    _, out, _ = cli("replay", save(name, events), *BY_HOST)
    assert f"2 not_a_number, first at {name}, line {line}: \"cpu\" is 'high'" in out


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_a_misspelt_feature_is_an_error_and_leaves_no_output(cli, name):
    status, _, err = cli("replay", save(name, fleet()), "--features", "latncy", "--scores", "s.csv")
    assert status == 2
    assert 'Did you mean "latency"?' in err
    assert [path.name for path in Path().iterdir()] == [name]


def test_one_misspelt_feature_among_several_in_json_is_a_warning(cli):
    status, _, err = cli("replay", save("events.jsonl", fleet()), "--features", "cpu,latncy")
    assert status == 0
    assert err.count('Did you mean "latency"?') == 1


@pytest.mark.parametrize("output", ["events.csv", "link.csv", "detector.toml", "alerts.jsonl"])
def test_an_output_never_overwrites_an_input_or_another_output(cli, output):
    before = Path(save("events.csv", fleet())).read_bytes()
    Path("link.csv").hardlink_to("events.csv")
    Path("detector.toml").write_text('[input]\nfeatures = ["cpu"]')
    status, _, err = cli("replay", "events.csv", "--scores", output, "--alerts", "alerts.jsonl")
    assert (status, Path("events.csv").read_bytes()) == (2, before)
    assert "is also" in err


def test_keys_stay_text(cli):
    keys = ["=1+1", "@SUM(A1)", "-2+3", " +x", 'a,"b"\nc', "-5", "\x1b[2J"]
    events = [{"host": key, "cpu": 1} for key in keys]
    events += [{"host": keys[-1], "cpu": cpu} for cpu in [1] * 200 + [99]]
    name = save("events.jsonl", events)
    _, out, _ = cli("replay", name, "--key", "host", "--features", "cpu", "--scores", "scores.csv")
    assert [r["key"] for r in rows()[:7]] == [*("'" + key for key in keys[:4]), *keys[4:]]
    assert "\\x1b[2J" in out


@pytest.mark.parametrize("setting", ["input.window=10s", "alerts.silence=1m"])
def test_a_file_sorted_by_key_is_refused_where_order_matters(cli, setting):
    name = save("events.csv", sorted(fleet(), key=lambda event: event["host"]))
    status, _, err = cli("replay", name, *BY_HOST, "--set", setting)
    assert status == 2
    assert "not in time order" in err
    assert cli("replay", name, *BY_HOST)[0] == 0


def test_a_few_late_events_are_counted(cli):
    events = fleet()
    events[300]["ts"] = events[400]["ts"] = START
    options = "--set", "input.window=1m", "--set", "input.grace=30s", "--scores", "scores.csv"
    status, out, _ = cli("replay", save("events.csv", events), *BY_HOST, *options)
    assert (status, len(rows())) == (0, 18)
    assert "Left out of their windows: 2 events" in out


def test_a_file_with_the_newest_row_first_is_refused(cli, tmp_path):
    rows = [f"{1_700_000_000 - 60 * i},{i % 7}" for i in range(500)]
    (tmp_path / "export.csv").write_text("\n".join(["t,x", *rows]))
    status, _, log = cli("replay", "export.csv", "--time", "t", "--features", "x")
    assert status == 2
    assert "oldest first" in log
