"""Small histories with planted faults."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

START = 1_767_225_600  # 2026-01-01
BY_HOST = ("--key", "host", "--time", "ts", "--features", "a,b")
GAUSSIAN = ("--model", "multivariate")
MODELS = {
    "auto": [],
    "multivariate": GAUSSIAN,
    "independent": ["--model", "independent"],
    "mixture": ["--model", "mixture"],
    "one-class": ["--model", "one-class"],
    "auto-season": ["--set", "model.season=1d"],
    "season": [*GAUSSIAN, "--set", "model.season=1d"],
    "smooth": ["--set", "model.smooth=10"],
    "scaled": [*GAUSSIAN, "--set", "model.scaling=robust"],
}


def history(spikes=None, size=4000, hosts=("h0", "h1"), step=300):
    """Events `step` seconds apart. `spikes` gives the value of a, in deviations, by row."""
    noise = np.random.default_rng(1).normal(size=(size, 2)).clip(-3, 3).round(4).tolist()
    return [
        {
            "ts": START + i * step,
            "host": hosts[i % len(hosts)],
            "a": (spikes or {}).get(i, a),
            "b": b,
        }
        for i, (a, b) in enumerate(noise)
    ]


def save(name, rows):
    with Path(name).open("w", newline="") as file:
        if name.endswith(".csv"):
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def iso(row, step=300):
    return datetime.fromtimestamp(START + row * step, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def scores(cli, *arguments):
    status, out, err = cli("replay", *arguments, "--scores", "-")
    assert status == 0, err
    return list(csv.DictReader(out.splitlines()))
