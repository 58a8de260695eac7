import os
import subprocess
import sys

import pytest

KERNEL = """
from constants import FACTOR, Pair
from stream_detector.jit import kernel

@kernel
def scale(x):
    return FACTOR * Pair(x, 0).first

print(scale(1), sum(scale.stats.cache_hits.values()))
"""
CONSTANTS = "from collections import namedtuple\nFACTOR = {}\nPair = namedtuple('Pair', '{}')"


def test_a_kernel_is_compiled_again_when_what_it_imports_is_edited(tmp_path):
    def run(factor, fields):
        (tmp_path / "constants.py").write_text(CONSTANTS.format(factor, fields))
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"]).split()

    (tmp_path / "main.py").write_text(KERNEL)
    assert run(2, "first second") == [b"2", b"0"]
    assert run(2, "first second") == [b"2", b"1"]
    assert run(3, "first second") == [b"3", b"0"]
    assert run(3, "second first") == [b"0", b"0"]


def run_kernel(folder, **environment):
    """The kernel's result, and how often the cache had it."""
    if not (folder / "main.py").exists():  # older releases of Numba go by its time of change
        (folder / "main.py").write_text(KERNEL)
        (folder / "constants.py").write_text(CONSTANTS.format(2, "first second"))
    command = [sys.executable, "-B", folder / "main.py"]
    return subprocess.check_output(command, env=os.environ | environment).split()


@pytest.mark.parametrize("emptied", ["*.nbi", "*.nbc"])
def test_an_emptied_cache_is_filled_again(tmp_path, emptied):
    cache = str(tmp_path / "cache")
    run_kernel(tmp_path, NUMBA_CACHE_DIR=cache)
    (file,) = tmp_path.rglob(emptied)
    file.write_bytes(b"")
    assert run_kernel(tmp_path, NUMBA_CACHE_DIR=cache) == [b"2", b"0"]
    assert run_kernel(tmp_path, NUMBA_CACHE_DIR=cache) == [b"2", b"1"]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place, which stops even root
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run_kernel(tmp_path, **homes) == [b"2", b"0"]
