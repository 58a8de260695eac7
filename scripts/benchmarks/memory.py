"""Ten million distinct keys, with default settings, in a process that may have 2 GB."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple

from scripts.benchmarks.contest import Bench, header, ratio, row
from scripts.benchmarks.workloads import Workload, loaded_topic

KINDS = ("auto", "multivariate", "independent", "mixture", "one-class")
CAP = 2 * 10**9


class Usage(NamedTuple):
    """What one process took, and what it logged."""

    seconds: float
    resident: int  # bytes, at the peak
    log: str


def capped(arguments: Sequence[str], cap: int = CAP) -> Usage:
    """Run a command in `cap` bytes of address space, which is stricter than a container's limit."""
    command, began = [sys.executable, "-m", "stream_detector", *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, cap))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log = output.read()
    if process.returncode:
        raise RuntimeError(f"{arguments[0]} ended with status {process.returncode}:\n{log}")
    return Usage(time.perf_counter() - began, usage.ru_maxrss * 1024, log)


def memory(bench: Bench, kinds: Sequence[str] = KINDS, windows: Sequence[str] = ("", "1m")) -> None:
    """`run` reads a topic and leaves a snapshot. Started again, it restores that and reads more."""
    keys = 2_000_000 if bench.quick else 10_000_000
    columns = "Keys kept", "Seconds", "÷ half the keys", "Peak MB", "Restore, s", "Peak MB"
    header(f"{keys:,} distinct keys, two features, 2 GB", "Model", "Window", *columns)
    with (
        loaded_topic(bench.brokers, Workload(keys // 2, features=2, keys=keys)) as half,
        loaded_topic(bench.brokers, Workload(keys, features=2, keys=keys)) as whole,
    ):
        for kind in kinds:
            for window in windows:
                settings = [f"model.kind={kind}", *([f"input.window={window}"] if window else [])]
                runs = []
                for topic in (half, whole, whole):
                    group = f"kafka.group={topic.name}.{kind}{window}"
                    options = topic.options(group, *settings, features="f0,f1")
                    runs.append(capped(["run", "--until-end", *options]))
                for topic in (half, whole):
                    topic.admin.delete_topics([f"{topic.name}.{kind}{window}.state"])
                fewer, first, again = runs
                restored = re.search(r"with ([\d,]+) keys, after ([\d.]+) s", again.log)
                assert restored, again.log
                times = f"{first.seconds:.0f}", ratio(first.seconds, fewer.seconds)
                peak, peak_again = first.resident // 10**6, again.resident // 10**6
                row(f"`{kind}`", window, restored[1], *times, peak, restored[2], peak_again)
