import re
import subprocess

import numpy as np
import pytest
import yaml

from stream_detector.demo.fleet import Fault, FaultKind
from tests.conftest import ROOT, require_tools
from tests.deploy.fleet_day import RULES, minutes_firing, scrapes
from tests.monitor.rig import MODELS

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


@pytest.mark.parametrize("kind", MODELS)
def test_only_lasting_faults_page(kind):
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

    firing = minutes_firing(scrapes(100, 240, 10, faults, change, {"model.kind": kind}), 240)
    until_the_end = pytest.approx(240 - 106, abs=1)
    assert pages(firing) == {("AnomalySustained", key): until_the_end for key in ("web-3", "web-4")}
    assert firing["warning", "AnomalyDetected", "web-1"] > 5


@pytest.mark.parametrize("kind", MODELS)
def test_six_hours_of_outage_or_silence_page_throughout_and_no_longer(kind):
    start, mended, end = 120, 480, 600  # minutes
    rounds = range(6 * start, 6 * mended)
    faults = [Fault(FaultKind.SHIFT, "web-1", rounds), Fault(FaultKind.SPIKE, "web-3", rounds[:1])]

    def change(round_, events):
        return [event for event in events if event["host"] != "web-2" or round_ not in rounds]

    settings = {"model.kind": kind, "alerts.silence": "5m"}
    series = scrapes(4, end, 10, faults, change, settings, down=range(300, 310))
    assert not pages(minutes_firing(series, start + 5))
    during, after = minutes_firing(series, mended), minutes_firing(series, end)
    outage, silence = ("AnomalySustained", "web-1"), ("KeySilent", "web-2")
    assert pages(after).keys() == {outage, silence, ("DetectorDown", None)}
    assert pages(during)[outage] == pages(during)[silence] == mended - start - 6
    assert pages(after)[outage] - pages(during)[outage] <= 8  # alerts.quiet is five minutes here
    assert pages(after)[silence] - pages(during)[silence] <= 2
    assert during["warning", "KeysFellSilent", None] == mended - start - 5
    warning = "warning", "AnomalyDetected", "web-1"
    assert after[warning] == during[warning]  # coming back is no anomaly


@pytest.mark.parametrize(("settings", "wait"), [({"alerts.silence": "5m"}, 6), ({}, 15)])
def test_an_input_that_stops_is_one_page_until_it_is_back(settings, wait):
    def change(round_, events):
        return [] if 30 * 6 <= round_ < 90 * 6 else events

    series = scrapes(12, 120, 10, change=change, settings=settings)
    mended, end = (pages(minutes_firing(series, minutes)) for minutes in (90, 120))
    stopped = "InputStopped", None
    assert end.keys() == {stopped}
    assert mended[stopped] == pytest.approx(60 - wait, abs=1)
    assert end[stopped] - mended[stopped] <= 6
