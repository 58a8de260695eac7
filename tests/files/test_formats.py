import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_detector.errors import UserError

FIELDS = {"key": "host", "time": "ts", "features": "m.a,m.b"}
EVENTS = [
    {"ts": 1_700_000_000 + i, "host": f'w"}}],\\{i % 3}', "m": {"a": i / 7, "b": i % 2 or None}}
    for i in range(40)
]
EXPECTED = [(e["host"], e["ts"], e["m"]["a"], e["m"]["b"]) for e in EVENTS]
LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


def zipped(content, names=("events",)):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return out.getvalue()


FORMATS = {
    "lines": LINES.encode(),
    "lines from Windows": ("\ufeff\n" + LINES.replace("\n", "\r\n \r\n")).encode(),
    "array": json.dumps(EVENTS).encode(),
    "indented array": json.dumps(EVENTS, indent=2).encode(),
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    "parquet": parquet(pa.Table.from_pylist(EVENTS), row_group_size=16),
}
COMPRESSORS = {
    "gzip": gzip.compress,
    "two gzip members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "zip": zipped,
}


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_the_same_events(read, format):
    found = read(FORMATS[format], **FIELDS)
    assert (found.rows, found.events, found.offsets) == (EXPECTED, EVENTS, list(range(40)))


@pytest.mark.parametrize("format", ["lines", "parquet"])
@pytest.mark.parametrize("compressor", COMPRESSORS)
def test_compressed_files_are_read_and_cut_ones_refused(read, format, compressor):
    packed = COMPRESSORS[compressor](FORMATS[format])
    assert read(packed, **FIELDS).rows == EXPECTED
    with pytest.raises(UserError, match=r"cut short|cannot be read"):
        read(packed[:-30], **FIELDS)


@pytest.mark.parametrize(
    "content", [gzip.compress(FORMATS["lines"]), FORMATS["parquet"]], ids=["gz", "pq"]
)
def test_a_pipe_is_read(read, content, monkeypatch):
    Path("piped").write_bytes(content)
    with subprocess.Popen(["cat", "piped"], stdout=subprocess.PIPE) as cat:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(cat.stdout))
        assert read(Path("-"), **FIELDS).rows == EXPECTED


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    "content", [b'{"x":1}\n\n{"x":\xff}\n7\n{"x":2}', b'[{"x":1},\n\n{"x":\xff},\n7,\n{"x":2},]']
)
def test_bad_json_is_rejected_in_place(read, content):
    found = read(content)
    assert (found.values, found.offsets) == ([1, 2], [0, 3])
    reasons = {line: fault.split(":")[0] for line, fault in found.faults.items()}
    assert reasons == {"line 3": "malformed", "line 4": "not_an_object"}


def test_a_csv_header_may_begin_with_a_bracket(read):
    assert read("[t],x\n1,2\n").values == [2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"x":1},\n{"x":[2},\n{"x":3}]', "a bracket is not closed"),
        ('[{"x":1},', "cut short"),
        (FORMATS["parquet"][:-9], "cut short"),
        (FORMATS["parquet"], 'input.features names "x"'),
        (zipped("x", ["[Content_Types].xml", "xl/workbook.xml"]), "Save the sheet as CSV"),
        (zipped("x", "ab"), "2 files"),
        (Path("absent.csv"), "no such file"),
        (Path(), "directory"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_damaged_list_metadata_does_not_abort_the_process(tmp_path):
    sound = parquet(pa.table({"x": [1, 2, 3], "list": [[1, 2], [], [3]]}))
    # The list's `element` field becomes required, so its level histogram is one too long.
    damaged = sound.replace(b"\x25\x02\x18\x07element", b"\x25\x00\x18\x07element")
    assert damaged != sound
    (tmp_path / "data").write_bytes(damaged)
    command = [sys.executable, "-m", "stream_detector", "replay", "data", "--features", "x"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "data: it is damaged" in done.stderr


MOMENT = datetime(2024, 1, 31, 12, 0, 0, 123000, UTC)


@pytest.mark.parametrize(
    "kind",
    [pa.timestamp(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "Asia/Tokyo")],
    ids=str,
)
def test_parquet_times(read, kind):
    found = read(parquet(pa.table({"t": pa.array([MOMENT, None], kind), "x": [1, 2]})), time="t")
    assert found.rows == [("", MOMENT.timestamp(), 1)]
    assert found.faults == {"row 1": 'bad_time: "t" is missing'}


def test_parquet_types(read):
    table = {
        "id": [2**62 + 1],
        "tags": pa.array([[("dc.name", "eu")]], pa.map_(pa.string(), pa.string())),
        "day": [MOMENT.date()],
        "price": [Decimal("0.3")],
        "up": [True],
        "text": ["2.5"],
        "took": pa.array([1500], pa.duration("ms")),
        "unused": [[b"\xff"]],
    }
    found = read(
        parquet(pa.table(table)),
        key="id,tags.dc.name",
        time="day",
        features="price,up,text,took",
        where={"up": True},
    )
    assert found.rows == [(f"{2**62 + 1}\x1feu", 1_706_659_200, 0.3, 1, 2.5, 1.5)]
    assert found.events[0]["tags"] == {"dc.name": "eu"}
