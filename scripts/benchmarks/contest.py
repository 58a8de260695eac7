"""Runs contenders in turn, each in its own process, and prints their rates side by side."""

import json
import statistics
import subprocess
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scripts.benchmarks.workloads import Workload
from tests.kafka.helpers import Topic

ROOT = Path(__file__).parents[2]
GAUSSIAN = "model.kind=multivariate"
_ROOMY = "model.max_memory=8GB"  # so that no workload's keys are dropped
Contender = Callable[[], float]


@dataclass(frozen=True)
class Bench:
    brokers: str
    quick: bool

    def sized(self, workload: Workload) -> Workload:
        return replace(workload, events=workload.events // 6) if self.quick else workload

    def race(self, contenders: Mapping[str, Contender], rounds: int = 3) -> dict[str, float]:
        """Median rates. The rounds are interleaved, so that a busy moment hits everyone."""
        rates = [
            {name: run() for name, run in contenders.items()}
            for _ in range(1 if self.quick else rounds)
        ]
        return {name: statistics.median(each[name] for each in rates) for name in contenders}


def run_detector(
    topic: Topic, workload: Workload, *settings: str, variant: str = "", preset: str = ""
) -> dict[str, Any]:
    name = f"{topic.name}.{uuid.uuid4().hex[:6]}"
    own = f"kafka.group={name}", f"alerts.topic={name}.alerts", "metrics.listen=127.0.0.1:0"
    options = topic.options(*own, _ROOMY, *settings, features=",".join(workload.paths))
    options += ["-c", f"config/{preset}.toml"] if preset else []
    command = [sys.executable, "-m", "scripts.benchmarks.timed_run", str(workload.events), variant]
    done = subprocess.run(
        [*command, *options], cwd=ROOT, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout) | {"log": done.stderr, "alerts": f"{name}.alerts"}


def ours(topic: Topic, workload: Workload, *settings: str, **how: str) -> Contender:
    return lambda: run_detector(topic, workload, *settings, **how)["rate"]


def peer_job(topic: Topic, workload: Workload) -> dict[str, Any]:
    where = {"brokers": topic.brokers, "topic": topic.name, "partitions": topic.partitions}
    return where | {"events": workload.events, "keys": workload.keys, "fields": workload.fields}


def peer(topic: Topic, workload: Workload, name: str) -> Contender:
    """`name` is "poll" or "quix", then perhaps "+" and a model in peers.py."""
    apart = "quix" in name or "forest" in name
    python = ROOT / ".venv-peers/bin/python" if apart else sys.executable
    command = [
        python,
        "-P",
        Path(__file__).with_name("peers.py"),
        name,
        json.dumps(peer_job(topic, workload)),
    ]
    return lambda: float(subprocess.check_output(command, text=True).split()[-1])


def header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n", flush=True)
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    """A row of a Markdown table. Rates are given in thousands."""
    shown = (f"{c / 1000:,.{int(c < 20_000)}f}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def ratio(first: float, second: float) -> str:
    return f"{first / second:.2f}"
