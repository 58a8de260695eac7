import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_detector.errors import UserError
from stream_detector.events.table import MAX_EVENT_BYTES

HUGE, DEEP = "a" * MAX_EVENT_BYTES, "[" * 5000 + "]" * 5000


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (f"x,y\n1,a\n9,{HUGE}\n2,a\n", "too_large"),
        (f'x,y\n1,a\n9,"{HUGE}"\n2,a\n', "too_large"),
        (f'{{"x":1}}\n\n{{"x":9,"y":"{HUGE}"}}\n{{"x":2}}', "too_large"),
        (f'[{{"x":1}},\n\n{{"x":9,"y":"{HUGE}"}},{{"x":2}}]', "too_large"),
        (f'{{"x":1}}\n\n{{"x":9,"y":{DEEP}}}\n{{"x":2}}', "too_deep"),
        (f'[{{"x":1}},\n\n{{"x":9,"y":{DEEP}}},{{"x":2}}]', "too_deep"),
    ],
    ids=range(6),
)
def test_a_record_past_a_limit_is_rejected_alone(read, content, reason):
    found = read(content)
    assert found.values == [1, 2]
    assert found.faults["line 3"].startswith(reason)


def test_parquet_rows_past_the_limit_are_refused(read, tmp_path):
    pq.write_table(pa.table({"x": [1], "y": [HUGE * 2]}), tmp_path / "large")
    with pytest.raises(UserError, match="larger than an event may be"):
        read(tmp_path / "large")


CAPPED = """
import json, resource, sys
from pathlib import Path
import pyarrow.csv, pyarrow.parquet
from stream_detector.config import build_settings, load_settings
from stream_detector.errors import UserError
from stream_detector.files import read_files

def outcome(read):
    try:
        return read()
    except UserError as error:
        return str(error)

def count(name):
    settings = build_settings({"input": {"features": "x", "key": "y"}})
    return sum(len(records.table) for records in read_files([Path(name)], settings))

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10

resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
found = {name: outcome(lambda: count(name)) for name in sys.argv[1:]}
found["settings"] = outcome(lambda: load_settings(Path("/dev/zero")))
print(json.dumps(found | {"peak": peak()}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_endless_input_is_refused_in_bounded_memory(tmp_path):
    def bomb(name, start, filler):
        """Expands to 4 GB."""
        member = gzip.compress(filler * ((4 << 20) // len(filler)))
        (tmp_path / name).write_bytes(gzip.compress(start) + member * 1000)

    bomb("line", b"x,y\n1,", b"a")
    bomb("record", b'[{"x":', b"[")
    bomb("empty rows", b"x,y\n", b"\n")
    bomb("spaces", b'[{"x":1}', b" ")
    texts = pa.DictionaryArray.from_arrays([0] * 50_000, ["a" * 500_000])  # 25 GB, spelt out
    table = pa.table({"x": range(50_000), "y": texts})
    pq.write_table(table, tmp_path / "repeats", store_schema=False, write_statistics=False)
    names = ["/dev/zero", *(path.name for path in tmp_path.iterdir())]
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", CAPPED, *names], cwd=tmp_path)
    )
    assert all("has no end" in found[name] for name in ("line", "record", "/dev/zero"))
    assert all("expands to more" in found[name] for name in ("empty rows", "spaces"))
    assert "larger than" in found["settings"]
    assert found["repeats"] == 50_000
    assert found["peak"] < 600
