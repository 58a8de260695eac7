"""How a replay ends when it cannot finish."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.history.history import BY_HOST, history, save
from tests.kafka.helpers import eventually

REPLAY = [sys.executable, "-m", "stream_detector", "replay", *BY_HOST]


def test_escape_codes_in_an_error_stay_text(cli):
    name = save("events.jsonl", [{"\x1b[2Jcpu\nerror: forged": 1}])
    status, _, err = cli("replay", name, "--features", "latency")
    assert status == 2
    assert "\\x1b[2Jcpu\\nerror: forged" in err
    assert err.rstrip("\n").isprintable()


def test_sigterm_leaves_no_file_behind(tmp_path):
    command = [*REPLAY, "-", "--scores", "scores.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as replay:
        eventually(lambda: list(tmp_path.iterdir()))
        replay.send_signal(signal.SIGTERM)
        assert replay.wait(30) == 143
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "message"),
    [("--scores", "Cannot write out: File too large."), ("--report", "Set TMPDIR")],
)
def test_a_full_disk_is_named(tmp_path, option, message):
    events = Path(save(str(tmp_path / "events.csv"), history()))
    ended = subprocess.run(
        [*REPLAY, "-", option, "out"],
        cwd=tmp_path,
        input=events.read_text(),
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert ended.returncode == 1
    assert message in ended.stderr
    assert list(tmp_path.iterdir()) == [events]
