"""What real processes take when keys never repeat. `scripts/benchmark memory` is the full size."""

import re
import signal
import sys
from pathlib import Path

import pytest

from tests.kafka.helpers import Copy, eventually, noise

LIMIT, KEYS = 300 * 10**6, 30_000
WIDE = ",".join(["a", "b", *(f"unused{j}" for j in range(30))])  # 22 KB a key


def peaks(topic, folder, options, events):
    """A copy's most address space and resident memory, up to its exit; and its log."""
    with Copy(options, folder) as copy:
        copy.wait_until("running")
        topic.produce(events)
        ends = len(topic.read(topic.name))
        eventually(lambda: sum(offset for offset, _ in topic.committed().values()) == ends)
        copy.process.send_signal(signal.SIGTERM)
        status, found = Path(f"/proc/{copy.process.pid}/status"), []

        def has_ended():
            found[:] = re.findall(r"Vm(?:Peak|HWM):\s+(\d+)", status.read_text()) or found
            return copy.process.poll() is not None

        eventually(has_ended)
        assert copy.process.returncode == 0
        return [1024 * int(size) for size in found], copy.log


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_growth_a_snapshot_and_a_restore_stay_near_max_memory(topic, tmp_path):
    options = topic.options(f"model.max_memory={LIMIT}", "input.window=1h", features=WIDE)
    program, _ = peaks(topic, tmp_path, options, noise(10))
    filling, log = peaks(topic, tmp_path, options, noise(KEYS, keys=10**9, start=10))
    assert "more than model.max_memory = 300MB" in log
    restoring, log = peaks(topic, tmp_path, options, noise(2000, keys=10**9, start=10 + KEYS))
    assert re.search(r"is running, with 1\d,\d{3} keys", log)
    assert "ERROR" not in log
    for peak in (filling, restoring):
        assert all(used - base < 1.6 * LIMIT for used, base in zip(peak, program, strict=True))
