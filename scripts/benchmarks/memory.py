"""Ten million distinct keys, with default settings, in a process that may have 2 GB."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from typing import NamedTuple

from scripts.benchmarks.contest import Bench, header, ratio, row
from scripts.benchmarks.workloads import Workload, loaded_topic
from tests.kafka.helpers import START_MS, Topic

KINDS = ("auto", "multivariate", "independent", "mixture", "one-class")
CAP = 2 * 10**9


class Usage(NamedTuple):
    """What one process took, and what it logged."""

    seconds: float  # of CPU
    resident: int  # bytes, at the peak
    log: str


def capped(arguments: Sequence[str], cap: int = CAP) -> Usage:
    """Run a command in `cap` bytes of address space, which is stricter than a container's limit."""
    command = [sys.executable, "-m", "stream_detector", *arguments]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, cap))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log = output.read()
    if process.returncode:
        raise RuntimeError(f"{arguments[0]} ended with status {process.returncode}:\n{log}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, log)


def memory(bench: Bench) -> None:
    """`run` reads a topic and leaves a snapshot. Started again, it restores that and reads more."""
    keys = 2_000_000 if bench.quick else 10_000_000
    columns = "Keys kept", "CPU, s", "÷ a fifth as many", "Restore, s", "Peak MB"
    header(f"{keys:,} distinct keys, two features, 2 GB", "Model", "Window", *columns)
    with ExitStack() as stack:
        few, fifth, whole = (
            stack.enter_context(loaded_topic(bench.brokers, Workload(count, 2, keys=count)))
            for count in (1000, keys // 5, keys)
        )
        for kind, window in product(KINDS, ("", "1m")):
            settings = [f"model.kind={kind}", *([f"input.window={window}"] if window else [])]
            with _group(few, settings) as run:
                run()  # compiles the kernels
            with _group(fifth, settings) as run:
                fewer = run()
            with _group(whole, settings) as run:
                first = run()
                late = {"ts": START_MS + keys, "f0": 50, "f1": 50}
                whole.produce(late | {"host": f"{kind}{window}-{i}"} for i in range(1000))
                again = run()
            restored = re.search(r"with ([\d,]+) keys, after ([\d.]+) s", again.log)
            assert restored, again.log
            times = f"{first.seconds:.0f}", ratio(first.seconds, fewer.seconds), restored[2]
            peak = max(first.resident, again.resident) // 10**6
            row(f"`{kind}`", window, restored[1], *times, f"{peak:,}")


@contextmanager
def _group(topic: Topic, settings: list[str]) -> Iterator[Callable[[], Usage]]:
    """Gives a call that runs a new group to the topic's end. Its gigabytes are deleted after."""
    group = f"{topic.name}.{uuid.uuid4().hex[:6]}"
    options = topic.options(f"kafka.group={group}", *settings, features="f0,f1")
    yield partial(capped, ["run", "--until-end", *options])
    topic.admin.delete_topics([f"{group}.state"])[f"{group}.state"].result()
