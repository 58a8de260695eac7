import re
import subprocess

import numpy as np
import pytest
import yaml

from stream_detector.demo.fleet import Fault, FaultKind
from tests.conftest import ROOT, require_tools
from tests.deploy.fleet_day import RULES, minutes_firing, scrapes

TESTS = RULES.with_name("rules.test.yml")
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]


@pytest.fixture(autouse=True)
def tools():
    require_tools("promtool", "amtool")


def pages(firing):
    return {(rule, key): n for (severity, rule, key), n in firing.items() if severity == "page"}


@pytest.mark.parametrize(
    "command",
    [
        "promtool check config prometheus.yml",
        "promtool test rules rules.test.yml",
        "amtool check-config alertmanager.yml",
        "amtool config routes test --config.file=alertmanager.yml "
        "--verify.receivers=pager severity=page",
    ],
)
def test_the_tools_accept_the_files(command):
    subprocess.run(command.split(), cwd=RULES.parent, check=True)


def test_each_rule_has_a_test_and_a_runbook_entry():
    runbook = (ROOT / "docs/monitoring.md").read_text()
    for rule in ALERTS:
        assert rule["alert"] in TESTS.read_text()
        assert re.search(rf"### {rule['alert']}\n\n{rule['labels']['severity'].title()}", runbook)
        assert rule["annotations"].keys() == {"summary", "description"}


def test_a_day_of_3000_healthy_hosts_pages_nobody():
    firing = minutes_firing(scrapes(3000, 1440, interval=60), 1440)
    assert {alert[:2] for alert in firing} == {("warning", "AnomalyDetected")}


def test_only_lasting_faults_page_and_no_page_lasts():
    faults = [
        Fault(FaultKind.SPIKE, "web-1", range(600, 601)),
        Fault(FaultKind.SPIKE, "web-2", range(600, 618)),  # three minutes
        Fault(FaultKind.SHIFT, "web-3", range(600, 9999)),  # becomes the new normal
        Fault(FaultKind.DECOUPLED, "web-4", range(600, 660)),
    ]
    random = np.random.default_rng(0)

    def change(round_, events):
        for event in events[5:]:  # heavy tails, which a Gaussian often flags
            event["latency_ms"] = 100 * random.lognormal()
        return events if round_ < 660 else events[:3] + events[4:]  # web-4 dies in its fault

    firing = minutes_firing(scrapes(100, 240, 10, faults, change), 240)
    assert pages(firing).keys() == {("AnomalySustained", "web-3"), ("AnomalySustained", "web-4")}
    assert max(pages(firing).values()) < 20
    assert firing["warning", "AnomalyDetected", "web-1"] > 5
