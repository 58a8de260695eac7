import subprocess
import sys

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
