"""Weeks of a small fleet, `tune --apply` after each, and a judge that knows nothing of `tune`."""

import json
from pathlib import Path

import numpy as np

from stream_detector.config import Threshold
from stream_detector.kafka.control.thresholds import Basis, ThresholdHistory
from tests.history.history import BY_HOST, GAUSSIAN, MODELS, START, iso, save, scores

HOSTS, ROUNDS, FRESH, STEP = 8, 1200, 1000, 600
MEAN, SIGMA = 100.0, 2.0
SETTINGS = MODELS | {
    "density": [*GAUSSIAN, "--set", "threshold.on=density"],
    "density-up": ["--set", "threshold.on=density", "--set", "feature.a.direction=up"],
    "window": ["--set", f"input.window={STEP}s"],
    "log": ["--set", "feature.a.transform=log"],
    "diff": ["--set", "feature.a.transform=diff"],
    "down": ["--set", "feature.a.direction=down", "--set", "feature.b.direction=down"],
    "min-change": ["--set", "feature.a.min_change=60", "--set", "feature.b.min_change=60%"],
    "limit": ["--set", "feature.a.max=1000", "--set", "feature.b.max=110"],
    "persist": ["--set", "alerts.persist=3"],
    "persist-smooth": ["--set", "alerts.persist=3", "--set", "model.smooth=10"],
    "not-robust": [*GAUSSIAN, "--set", "model.robust=false"],
}
WEEKS = "outage", "calm", "wrong labels", "flattering labels", "storm labels"


class LiveThreshold:
    """Stands in for `ThresholdAdmin`."""

    def __init__(self, log10_epsilon, on):
        self.live, self.history = Threshold(log10_epsilon, on), ThresholdHistory()
        self.basis = Basis("model", on, log10_epsilon)

    def shares_model(self, settings):
        return True

    def require_same_model(self):
        pass

    def set(self, log10_epsilon, by, evidence, model):
        self.live = Threshold(log10_epsilon, self.live.on, self.live.version + 1)
        return self.live.version


def events_of(values):
    """`values` has a row for each round, a column for each host, and then the two features."""
    rows = enumerate(values.round(3).reshape(-1, 2).tolist())
    return [
        {"ts": START + i // HOSTS * STEP, "host": f"h{i % HOSTS}", "a": a, "b": b}
        for i, (a, b) in rows
    ]


def week(kind, rng, sign=1):
    """Its values, and the goal that `tune` is given."""
    values = rng.normal(MEAN, SIGMA, (ROUNDS, HOSTS, 2))
    if kind in ("outage", "storm labels"):
        start, length = rng.integers(400, ROUNDS - 200), rng.choice([3, 30, 150])
        size = rng.choice([15, 100, 1000]) * rng.uniform(0.5, 1.5, HOSTS)
        values[start : start + length, :, 0] += sign * SIGMA * size
    if kind in ("outage", "calm"):
        return values, ["--alert-rate", rng.choice(["1/w", "0.5/d", "5/d", "10/d"])]
    if kind == "wrong labels":  # faults that no feature shows
        faults = np.argwhere(rng.random((ROUNDS, HOSTS)) < rng.choice([0.003, 0.05]))
    elif kind == "flattering labels":  # the tail of normal traffic is called a fault
        faults = np.argwhere(np.abs(values[..., 0] - MEAN) > 1.7 * SIGMA)
    else:  # only a few enormous spikes count, and the outage is called normal
        faults = np.column_stack([range(350, ROUNDS, 100), rng.integers(HOSTS, size=9)])
        values[faults[:, 0], faults[:, 1], 0] += sign * 1e4 * SIGMA
    windows = [{"key": f"h{h}", "start": iso(r, STEP), "end": iso(r, STEP)} for r, h in faults]
    return values, ["--labels", save("labels.csv", windows)]


def judge(cli, past, settings, log10_epsilon, rng, sign=1):
    """Replays fresh events after `past`. Returns the hosts whose 50σ fault was missed, and the
    share of normal events that were flagged."""
    fresh = rng.normal(MEAN, SIGMA, (FRESH, HOSTS, 2))
    fresh[-10:-7, :, 0] += sign * 50 * SIGMA
    name = save("fresh.csv", events_of(np.concatenate([past, fresh])))
    options = *BY_HOST, *settings, "--set", f"threshold.log10_epsilon={log10_epsilon}"
    rows = scores(cli, name, *options, "--alerts", "alerts.jsonl")
    first, fault = (iso(len(past) + FRESH - back, STEP)[:19] for back in (FRESH // 2, 10))
    normal = [row["flagged"] == "1" for row in rows if first <= row["time"] < fault]
    alerts = map(json.loads, Path("alerts.jsonl").read_text().splitlines())
    caught = {a["key"]["host"] for a in alerts if a["kind"] == "anomaly" and a["time"] >= fault}
    return HOSTS - len(caught), np.mean(normal)
