"""What a whole process costs, from its start to its exit."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int  # resident, at the peak


def cost_of(*arguments: object) -> Cost:
    """Runs Python by way of this file, since a child's peak memory starts from its parent's."""
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    return Cost(*json.loads(subprocess.check_output(command)))


def _measure(arguments: list[str]) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(arguments)}")
    megabytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, megabytes)


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1:])))
