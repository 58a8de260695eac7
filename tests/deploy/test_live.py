"""A real copy on a real broker, scraped by Prometheus, which alerts through Alertmanager."""

import json
import re
import subprocess
import time
from string import Template

from stream_detector.demo.fleet import Fault, FaultKind, Fleet
from tests.conftest import ROOT, require_tools
from tests.deploy.stack import Stack
from tests.kafka.helpers import Copy, Topic, eventually

DASHBOARD = json.loads((ROOT / "docker/grafana/dashboards/stream-detector.json").read_text())
ODD = 'web "5"\\é\n{{ . }}'


def dashboard_queries(**variables):
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield Template(target["expr"]).substitute(variables)
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        series = Template(selector).substitute(variables)
        yield f"{series} unless on ({label}) vector(1)"  # those that have the label


def test_a_fault_reaches_alertmanager_and_every_panel_has_data(brokers, tmp_path):
    require_tools("prometheus", "promtool", "prometheus-alertmanager", "amtool")
    topic, fleet = Topic(brokers), Fleet(5)
    fleet.hosts[4] = ODD
    faults = [Fault(FaultKind.SPIKE, ODD, range(300, 301))]
    faults += [Fault(FaultKind.SPIKE, host, range(300, 301)) for host in ("web-1", "web-4")]
    faults += [Fault(FaultKind.SHIFT, "web-2", range(250, 999))]
    now = time.time()

    def produce(rounds, time_of):
        events = ((r, e) for r in rounds for e in fleet.report(r, time_of(r), faults))
        topic.produce([e for r, e in events if e["host"] != "web-3" or r < 250])

    produce(range(250), lambda round_: now - 10 * (300 - round_))
    options = ["-c", ROOT / "docker/detector.toml", "--brokers", brokers, "--topic", topic.name]
    options += ["--set", "alerts.silence=5m"]
    with Copy(options, tmp_path) as copy, Stack(tmp_path, f"127.0.0.1:{copy.port}") as stack:
        stack.start()
        copy.wait_until("running")
        eventually(lambda: stack.query("count_over_time(stream_detector_shards[1m]) > 1"))
        assert copy.metric('events_total{status="scored"}') == 0  # history is not live
        silence = ["silence", "add", "job=stream-detector", "host=web-4", "--comment=upgrade"]
        subprocess.run(
            ["amtool", f"--alertmanager.url=http://{stack.alertmanager}", *silence], check=True
        )
        produce(range(250, 300), lambda round_: now - 10 * (300 - round_))
        produce(range(300, 305), lambda _: time.time())

        told = {}
        while not {ODD, "web-1", "web-2"} <= told.keys():
            notification = stack.sent.get(timeout=60)
            assert notification["receiver"] == "chat"
            if notification["groupLabels"]["alertname"] == "AnomalyDetected":
                told |= {alert["labels"]["host"]: alert for alert in notification["alerts"]}
        assert "web-4" not in told
        assert told[ODD]["annotations"]["summary"] == f"{ODD}: latency_ms is anomalous"
        numbers = r"latency_ms was 2?1?\d\d\.?\d*; [\d.]+ to [\d.]+ was expected\."
        assert re.match(numbers, told[ODD]["annotations"]["description"])
        eventually(lambda: stack.query('ALERTS{alertname="AnomalySustained",host="web-2"}'))
        eventually(lambda: stack.query('ALERTS{alertname="KeySilent",host="web-3"}'))

        page = copy.get("/metrics")[1].encode()
        checked = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
        assert (checked.returncode, checked.stderr) == (0, b"")
        rules = [rule for group in stack.ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}
        chosen = {"job": "stream-detector", "key": "web-2", "feature": "memory"}
        for query in dashboard_queries(**chosen, __rate_interval="1m"):
            result = stack.ask("query", query=query)["result"]
            assert result, query
            assert "NaN" not in [sample["value"][1] for sample in result], query
