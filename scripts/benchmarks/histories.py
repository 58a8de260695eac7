"""A workload as files, and the detector's commands on them."""

import gzip
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from scripts.benchmarks.cost import Cost, cost_of
from scripts.benchmarks.workloads import START_MS, Workload

_DISTINCT_EVENTS = 1_000_000  # past this, the same values come round again
_BATCH = 50_000


@cache
def _distinct(workload: Workload) -> pa.Table:
    events = workload.generate()
    parts = iter(lambda: list(islice(events, _BATCH)), [])
    return pa.concat_tables(map(pa.Table.from_pylist, parts))


def as_table(workload: Workload, key_seconds: int = 10) -> pa.Table:
    """Each key reports every `key_seconds`. With alerts, the column `fault` marks the spikes."""
    block = _distinct(replace(workload, events=min(workload.events, _DISTINCT_EVENTS)))
    if workload.alerting:
        block = block.append_column("fault", pa.array(block["f0"].to_numpy() > 300))
    table = pa.concat_tables([block] * (workload.events // len(block) + 1))[: workload.events]
    millis = START_MS + np.arange(workload.events) * key_seconds * 1000 // workload.keys
    return _with_times(table, pa.array(millis))


def _with_times(table: pa.Table, times: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index("ts"), "ts", times)


def _dated(table: pa.Table) -> pa.Table:
    return _with_times(table, table["ts"].cast(pa.timestamp("ms", "UTC")))


def _csv(table: pa.Table) -> Iterator[bytes]:
    for index, batch in enumerate(table.to_batches(_BATCH)):
        out = pa.BufferOutputStream()
        pa.csv.write_csv(
            batch, out, pa.csv.WriteOptions(include_header=not index, quoting_style="none")
        )
        yield out.getvalue().to_pybytes()


def _json(table: pa.Table, between: bytes) -> Iterator[bytes]:
    for index, batch in enumerate(table.to_batches(_BATCH)):
        objects = orjson.dumps(batch.to_pylist())[1:-1]
        yield between * bool(index) + objects.replace(b"},{", b"}%b{" % between)


_EUROPEAN = bytes.maketrans(b",.", b";,")
_TEXTS = {
    "csv": _csv,
    "iso.csv": lambda table: _csv(_dated(table)),
    "comma.csv": lambda table: (block.translate(_EUROPEAN) for block in _csv(table)),
    "csv.gz": lambda table: (gzip.compress(block, 1) for block in _csv(table)),
    "jsonl": lambda table: _json(table, b"\n"),
    "json": lambda table: chain([b"["], _json(table, b","), [b"]"]),
}


@contextmanager
def as_file(table: pa.Table, format: str) -> Iterator[Path]:
    """In a folder of its own, which outputs may share."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"events.{format}")
        if format == "parquet":
            pa.parquet.write_table(_dated(table), path)
        else:
            with path.open("wb") as file:
                file.writelines(_TEXTS[format](table))
        yield path


def detector(workload: Workload, *arguments: object) -> Cost:
    fields = "--key", "host", "--time", "ts", "--features", ",".join(workload.fields)
    return cost_of("-m", "stream_detector", *arguments, *fields)
