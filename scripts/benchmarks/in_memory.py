"""What needs no broker: the Python API, and starting up."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scripts.benchmarks.contest import Bench, header, ratio, row
from scripts.benchmarks.peers import Scorer, river_gaussians, river_multivariate
from scripts.benchmarks.workloads import Workload
from stream_detector import Detector

_KEYS_WEIGHED = {"auto": 100_000, "multivariate": 1_000_000}
_MEMORY_PROBE = """
import sys
import numpy as np
from stream_detector import Detector
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
kind, keys = sys.argv[1], int(sys.argv[2]) - 10_000
detector = Detector([f"f{j}" for j in range(8)], kind, max_memory="8GB")
X = np.random.normal(size=(10_000, 8))
detector.update(X, keys="first")
before = resident()
for first in 3 * [*range(1, keys, 10_000)]:
    detector.update(X, keys=[f"host-{i}" for i in range(first, first + 10_000)])
print((resident() - before) / keys)
"""


def python(bench: Bench) -> None:
    workload = bench.sized(Workload(events=1_200_000, keys=100))
    events, fields = list(workload.generate()), workload.fields
    X = np.array([[event[field] for field in fields] for event in events])
    keys = [event["host"] for event in events]

    def rate(count: int, work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return count / (time.perf_counter() - began)

    def in_batches(size: int, count: int, kind: str = "auto") -> float:
        update = Detector(fields, kind).update
        parts = [slice(i, i + size) for i in range(0, count, size)]
        return rate(count, lambda: [update(X[part], keys[part]).flagged for part in parts])

    def one_by_one(score: Scorer, count: int) -> float:
        return rate(count, lambda: [score(event) for event in events[:count]])

    for kind in ("auto", "multivariate"):
        in_batches(1000, 1000, kind)  # loads the kernels
    rates = bench.race(
        {
            "Detector.update, batches of 10,000": lambda: in_batches(10_000, len(X)),
            "The same, `multivariate`": lambda: in_batches(10_000, len(X), "multivariate"),
            "Detector.update, batches of 100": lambda: in_batches(100, len(X) // 4),
            "Detector.update, one event": lambda: in_batches(1, 30_000),
            "River's Gaussians": lambda: one_by_one(river_gaussians(fields), len(X) // 2),
            "River's multivariate Gaussian": lambda: one_by_one(river_multivariate(fields), 30_000),
        }
    )
    *_, gaussians, multivariate = rates.values()
    header("Python", "Call", "Thousand events/s", "÷ River's Gaussians", "÷ its multivariate")
    for name, each in rates.items():
        row(name, each, ratio(each, gaussians), ratio(each, multivariate))
    header("Resident memory, with 8 features", "Model", "Keys", "Bytes a key")
    for kind, many in _KEYS_WEIGHED.items():
        grown = subprocess.check_output([sys.executable, "-c", _MEMORY_PROBE, kind, str(many)])
        row(f"`{kind}`", f"{many:,}", f"{float(grown):,.0f}")


def startup(bench: Bench) -> None:
    header("Starting, with kernels cached", "Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small.csv").write_text("x\n" + "".join(f"{i % 7}\n" for i in range(1000)))
        for arguments in ("--help", "replay --help", "replay small.csv --features x"):
            command, seconds = (
                [Path(sys.executable).with_name("stream-detector"), *arguments.split()],
                [],
            )
            for _ in range(7):
                began = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                seconds.append(time.perf_counter() - began)
            row(f"`{arguments}`", f"{statistics.median(seconds):.2f}")
