"""Counters, histograms, probes and log lines."""

import json
import logging
import socket
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest

from stream_detector.cli.logs import start_logging
from stream_detector.monitor import Tally, serve
from stream_detector.monitor.catalogue import SCORE_BUCKETS, Metric
from tests.conftest import ROOT
from tests.kafka.helpers import free_port
from tests.monitor.rig import Rig


def counters(rig):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for sample in rig.samples()
        if sample.name.startswith("stream_detector_") and sample.name.endswith("_total")
    }


@pytest.mark.parametrize("window", [{}, {"input.window": "1s", "input.grace": "0s"}], ids=str)
def test_counters_start_at_zero_and_count_each_record_once(window):
    rig = Rig(window | {"model.warmup": 20})
    before = counters(rig)
    for i in range(40):
        rig.send([rig.event(shift=50 * (i == 35)), b"{", b""])
    assert set(before.values()) == {0}
    assert counters(rig).keys() == before.keys()
    assert sum(sample.value for sample in rig.find("events_total")) == 120
    assert rig.value("rejected_total", reason="malformed") == 40
    assert rig.value("alerts_total", kind="anomaly") == rig.value("incidents_total") == 1


def test_what_is_not_committed_is_not_counted():
    rig = Rig().warm()
    before = counters(rig)
    Tally("all", rig.monitor.followed).add(rig.process([rig.event(shift=50)]), windowed=False)
    rig.wait(1)
    assert (counters(rig), rig.shown()) == (before, set())


def test_the_score_histogram_is_that_of_the_scores():
    rig = Rig()
    shifts = [0] * 300 + [1.2**power for power in range(50)]
    scores = rig.send([rig.event(shift=shift) for shift in shifts]).scored.score[100:]
    counts = [sample.value for sample in rig.find("score_bucket")]
    assert counts == [np.count_nonzero(scores <= bound) for bound in SCORE_BUCKETS]
    assert rig.value("score_sum") == pytest.approx(scores.sum())


@pytest.mark.parametrize(("behind", "count", "total"), [(3, 1, 3.2), (-60, 1, 0), (1e8, 0, 0)])
def test_alert_delay_leaves_out_an_old_topic(behind, count, total):
    rig = Rig()
    rig.behind = behind
    rig.warm().wait(10)
    assert rig.send([rig.event(shift=50)]).alerts
    assert rig.value("alert_delay_seconds_count") == count
    assert rig.value("alert_delay_seconds_sum") == pytest.approx(total)


def test_alert_delay_leaves_out_a_forgotten_key():
    rig = Rig({"alerts.mode": "incidents", "model.max_keys": 1}).warm()
    rig.send([rig.event(shift=50)], 3600)
    (alert,) = rig.send([rig.event("other")]).alerts
    assert alert.fields["reason"] == "forgotten"
    assert rig.value("alert_delay_seconds_count") == 1


def get(address, path):
    try:
        with urllib.request.urlopen(f"http://{address}{path}", timeout=5) as page:
            return page.status, page.read().decode().strip()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode().strip()


def test_probes_follow_the_loop_while_another_client_hangs():
    rig, port = Rig({"metrics.stuck_after": "30s"}), free_port()
    address = f"127.0.0.1:{port}"
    with serve(rig.monitor, address), socket.create_connection(("127.0.0.1", port)):
        assert get(address, "/readyz") == (503, "starting")
        rig.wait(1)
        assert get(address, "/readyz") == (200, "running")
        rig.now += 29
        assert get(address, "/healthz") == (200, "ok")
        rig.now += 2
        assert get(address, "/healthz") == (503, "stuck")
        assert rig.now - rig.value("heartbeat_timestamp_seconds") == 31
        assert get(address, "/metrics")[0] == 200
        rig.wait(1, owning=False)
        assert get(address, "/healthz") == (200, "ok")
        assert get(address, "/readyz") == (200, "standby")


def test_a_storm_makes_few_log_lines_and_a_key_cannot_forge_one(capsys):
    hosts = [f"h{i}\n\x1b[2JERROR" for i in range(25)]
    rig = Rig().warm(hosts)
    start_logging(logging.INFO, "text")
    for _ in range(3):
        rig.send([*(rig.event(host, shift=50) for host in hosts), b"{"], 30)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 12
    assert r"Anomaly on h0\n\x1b[2JERROR: b is " in lines[0]
    assert "WARNING Rejected a record as malformed" in lines[10]
    assert '15 more alerts in that minute are only in "t.alerts"' in lines[11]


def test_json_logs_carry_the_alert_and_the_last_error(cli, capsys):
    rig = Rig().warm()
    start_logging(logging.INFO, "json")
    rig.send([rig.event(shift=50)])
    line = json.loads(capsys.readouterr().err)
    assert (line["level"], line["alert"], line["key"]) == ("info", "t:0:200", {"host": "h"})
    status, _, log = cli("run", "--log-format", "json")
    assert status == 2
    assert "input.features is not set" in json.loads(log)["message"]


def test_version_examples_and_completion(cli):
    assert cli("--version")[1].count(".") == 2
    assert "stream-detector demo" in cli("--help")[1]
    script = cli("completion", "bash")[1]
    ask = """
        COMP_WORDS=(stream-detector run --until); COMP_CWORD=2
        $(complete -p stream-detector | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        echo "${COMPREPLY[@]}"
    """
    assert subprocess.check_output(["bash"], input=script + ask, text=True) == "--until-end\n"


def test_the_docs_table_is_the_catalogue():
    table = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
    for metric in Metric:
        kind, text, labels = metric.value
        shown = ", ".join(f"`{label}`" for label in labels)
        table += f"| `{metric.name.lower()}` | {kind} | {shown} | {text} |\n"
    assert table in (ROOT / "docs/monitoring.md").read_text(), table


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "run",
        "replay",
        "tune",
        "label",
        "inspect",
        "threshold show",
        "threshold set",
        "init",
    ],
)
def test_a_commands_help_has_an_example(cli, command):
    assert f"  stream-detector {command}" in cli(*command.split(), "--help")[1]
