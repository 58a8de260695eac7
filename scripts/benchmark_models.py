#!/usr/bin/env python3
"""Times each model and preset on the same events, beside River's HalfSpaceTrees.

    scripts/benchmark_models.py [--events N] [--features N] [--keys N] [--no-replay]

Figures are CPU time, the best of three runs, with warm keys and compiled kernels. "model" is
the scorer alone, "Detector" is `Detector.update` on batches, and "replay" is the whole command
on a CSV file, less its time on a tiny one.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from river.anomaly import HalfSpaceTrees

from stream_detector import Detector
from stream_detector.engine.keys import KeyTable
from stream_detector.engine.scorer import Scorer
from stream_detector.engine.scores import Explain, Learning

PRESETS = Path(__file__).parent.parent / "config"
MODELS = {
    "default": "",
    **{name: (PRESETS / f"{name}.toml").read_text() for name in ("metrics", "sensors", "records")},
    "independent": 'model.kind = "independent"',
    "one-class": 'model.kind = "one-class"',
    "season 1d": 'model.season = "1d"',
}
BATCH = 10_000


def make_events(events, features, keys):
    """Correlated noise. Each key reports every five minutes."""
    random = np.random.default_rng(0)
    values = 50 + random.normal(size=(events, features)) + random.normal(size=(events, 1))
    hosts = random.integers(keys, size=events)
    return hosts, 1.7e9 + np.arange(events) * 300 // keys, values.round(4)


def time_batches(update, events):
    """Nanoseconds an event, in the quickest of the last three sixths."""
    spent = []
    for part in np.array_split(np.arange(0, events, BATCH), 6):
        start = time.process_time()
        count = sum(update(slice(first, first + BATCH)) for first in part)
        spent.append((time.process_time() - start) / count * 1e9)
    return min(spent[3:])


def time_model(settings, hosts, times, values):
    table = KeyTable(settings.model.max_keys)
    scorer, rows = Scorer(settings.model, values.shape[1], table), table.admit(hosts.tolist())
    explain = Explain(score_above=-settings.threshold.initial.log10_epsilon)

    def update(at):
        scores = scorer.update(rows[at], times[at], values[at], Learning.ALWAYS, explain, times[at])
        return len(scores.score)

    return time_batches(update, len(rows)), table.bytes_per_key


def time_detector(detector, hosts, times, values):
    return time_batches(
        lambda at: len(detector.update(values[at], hosts[at], times[at])), len(hosts)
    )


def time_river(names, values):
    """One model, on values scaled to the unit range that it expects: its best case."""
    scaled = (values[:6000] - values.min()) / np.ptp(values)
    model, events = (
        HalfSpaceTrees(seed=0),
        [dict(zip(names, x, strict=True)) for x in scaled.tolist()],
    )
    spent = []
    for first in range(0, len(events), 1000):
        start = time.process_time()
        for event in events[first : first + 1000]:
            model.score_one(event)
            model.learn_one(event)
        spent.append((time.process_time() - start) * 1e6)
    return min(spent[3:])


def replay_seconds(path, config, names):
    command = [Path(sys.executable).with_name("stream-detector"), "replay", path, "-c", config]
    command += ["--key", "host", "--time", "ts", "--features", ",".join(names)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_replay(folder, config, names, events):
    whole, tiny = (
        min(replay_seconds(folder / name, config, names) for _ in range(3))
        for name in ("all.csv", "tiny.csv")
    )
    return (whole - tiny) / events * 1e9


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--features", type=int, default=8)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--no-replay", action="store_true")
    options = parser.parse_args()
    hosts, times, values = events = make_events(options.events, options.features, options.keys)
    names, config = [f"f{j}" for j in range(options.features)], folder / "detector.toml"
    table = pa.table({"ts": times, "host": hosts, **dict(zip(names, values.T, strict=True))})
    pa.csv.write_csv(table, folder / "all.csv")
    pa.csv.write_csv(table[:100], folder / "tiny.csv")
    river, default = time_river(names, values), None
    print(f"HalfSpaceTrees: {river:,.0f} ns an event\n")
    print("              bytes a key   model ns   Detector ns   × trees   replay ns   of default")
    for name, text in MODELS.items():
        config.write_text(text)
        detector = Detector.from_config(config, names)
        model, size = time_model(detector.settings, *events)
        whole = time_detector(detector, *events)
        line = f"{name:12}{size:13,}{model:11,.0f}{whole:14,.0f}{river / whole:10.0f}"
        if not options.no_replay:
            replay = time_replay(folder, config, names, options.events)
            default = default or replay
            line += f"{replay:12,.0f}{default / replay:13.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
