"""A simulated fleet through the real pipeline and monitor, and its scrapes through the real rules.

python -m tests.deploy.fleet_day [SECONDS_BETWEEN_EVENTS] prints what a healthy day sets off.
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from stream_detector.demo.fleet import FEATURES, Fleet
from tests.conftest import ROOT
from tests.monitor.rig import Rig

RULES = ROOT / "docker/prometheus/rules.yml"


def scrapes(hosts, minutes, interval, faults=(), change=None, settings=None, down=()):
    """Each series' value by minute.

    `change` may alter each round's events. In the minutes of `down` there is no scrape, and
    after them the monitor is a new one.
    """
    rig, fleet = Rig({"input.features": FEATURES} | (settings or {})), Fleet(hosts)
    read_by_rules = set(re.findall(r"stream_detector_\w+", RULES.read_text()))
    series, rounds = defaultdict(dict), itertools.count()
    for minute in range(minutes):
        for round_ in itertools.islice(rounds, 60 // interval):
            events = fleet.report(round_, rig.now, faults)
            rig.send(change(round_, events) if change else events, interval)
        if minute in down:
            rig.restart()
            continue
        for name, labels, value, *_ in rig.samples():
            if name in read_by_rules:
                pairs = "".join(f",{label}={json.dumps(text)}" for label, text in labels.items())
                series[f'{name}{{job="stream-detector"{pairs}}}'][minute] = value
    return series


def _notation(by_minute, minutes):
    words = [
        f"{by_minute[m]:f}" if m in by_minute else "stale" if m - 1 in by_minute else "_"
        for m in range(minutes)
    ]
    return " ".join(words)


def minutes_firing(series, minutes):
    """For how long each (severity, rule, key) fired, as promtool finds."""
    # promtool prints a query's result only when it is not the expected one.
    query = {
        "expr": f'count_over_time(ALERTS{{alertstate="firing"}}[{minutes}m]) or vector(0)',
        "eval_time": f"{minutes - 1}m",
        "exp_samples": [],
    }
    inputs = [{"series": name, "values": _notation(v, minutes)} for name, v in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.json")
        path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
        done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    _, found, result = (done.stdout + done.stderr).partition("got: ")
    assert found, done
    firing = {}
    for text, count in re.findall(r"\{(.+?)\} ([\d.E+]+)", result.replace("{}", "")):
        labels = dict(re.findall(r'(\w+)="(.*?)"', text))
        firing[labels["severity"], labels["alertname"], labels.get("key")] = float(count)
    return firing


if __name__ == "__main__":
    day = scrapes(3000, 1440, int(sys.argv[1]) if sys.argv[1:] else 10)
    last = {name: values[1439] for name, values in day.items() if 1439 in values}
    for counter in ("events_total", "incidents_total"):
        print(f"{counter}: {sum(value for name, value in last.items() if counter in name):,.0f}")
    rules = sorted(alert[:2] for alert in minutes_firing(day, 1440))
    for (severity, rule), keys in itertools.groupby(rules):
        print(f"{severity}: {rule}, for {len(list(keys))} keys")
    sys.exit(any(severity == "page" for severity, _ in rules))
