#!/usr/bin/env python3
"""Times `replay` and `init` on each file format, beside a River loop over the same file.

    scripts/benchmark_files.py [--quick] [--events N] [--features N] [--keys N]

Each figure is for a whole process, start-up included. `replay` reads on a second thread, so
its ratio to River is given both by the clock and by CPU time.
"""

import argparse
import csv
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FORMATS = ("csv", "iso.csv", "csv.gz", "decimal-comma.csv", "jsonl", "json", "parquet")
SMALL = 1000


def write_files(folder, name, events, features, keys):
    import numpy as np
    import orjson
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random = np.random.default_rng(0)
    millis = 1_700_000_000_000 + 10 * np.arange(events)
    hosts = np.array([f"host-{i}" for i in range(keys)])[random.integers(keys, size=events)]
    values = {f"f{j}": random.normal(50, 5, events).round(4) for j in range(features)}
    table = pa.table({"ts": millis, "host": hosts, **values})
    dated = table.set_column(0, "ts", pa.array(millis, pa.timestamp("ms", "UTC")))
    path = {format: folder / f"{name}.{format}" for format in FORMATS}
    plain = pa.csv.WriteOptions(quoting_style="none")
    pa.csv.write_csv(table, path["csv"], plain)
    pa.csv.write_csv(dated, path["iso.csv"], plain)
    pa.parquet.write_table(dated, path["parquet"])
    with path["csv"].open("rb") as source, gzip.open(path["csv.gz"], "wb", 1) as packed:
        shutil.copyfileobj(source, packed)
    european = path["csv"].read_bytes().translate(bytes.maketrans(b",.", b";,"))
    path["decimal-comma.csv"].write_bytes(european)
    with path["jsonl"].open("wb") as lines, path["json"].open("wb") as array:
        for index, batch in enumerate(table.to_batches(65_536)):
            records = list(map(orjson.dumps, batch.to_pylist()))
            lines.write(b"\n".join(records) + b"\n")
            array.write((b"," if index else b"[") + b",".join(records))
        array.write(b"]")


def river_rows(path, names):
    """Each row's key and numbers, by the quickest plain means for the format."""
    if path.suffix == ".parquet":
        import pyarrow.parquet

        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(columns=["host", *names]):
            hosts, *columns = (column.to_pylist() for column in batch.columns)
            yield from zip(hosts, zip(*columns, strict=True), strict=True)
    elif path.suffix == ".jsonl":
        from operator import itemgetter

        import orjson

        pick = itemgetter("host", *names)
        with path.open("rb") as file:
            for host, *values in map(pick, map(orjson.loads, file)):
                yield host, values
    else:
        with path.open(newline="") as file:
            next(file)
            for row in csv.reader(file):
                yield row[1], map(float, row[2:])


def river_loop(path, names):
    """One River Gaussian for each key and feature: score, then learn."""
    from river.proba import Gaussian

    models, flagged = {}, 0
    for key, values in river_rows(path, names):
        gaussians = models.get(key) or models.setdefault(key, [Gaussian() for _ in names])
        density = 1.0
        for gaussian, value in zip(gaussians, values, strict=True):
            density *= gaussian(value)
            gaussian.update(value)
        flagged += density < 1e-20
    print(flagged)


def measure(*command):
    """Seconds by the clock, CPU seconds, and the peak of resident memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed: {command}")
    megabytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def compare(folder, events, features):
    names = ",".join(f"f{j}" for j in range(features))
    options = ["--key", "host", "--time", "ts", "--features", names]

    def replay(name, *more):
        return measure("-m", "stream_detector", "replay", folder / name, *options, *more)

    def show(title, figures, count=events, river=None):
        clock, cpu, memory = figures
        ratios = (f"{river[0] / clock:.1f}", f"{river[1] / cpu:.1f}") if river else ("", "")
        line(title, f"{clock:.2f}", f"{cpu:.2f}", f"{count / clock:,.0f}", memory, *ratios)

    def line(title, *cells):
        print(f"{title:<32}" + "".join(f"{cell:>11}" for cell in cells), flush=True)

    for format in FORMATS:  # fills Numba's cache
        replay(f"small.{format}")
    line("", "seconds", "CPU s", "events/s", "peak MB", "× River", "× by CPU")
    river = {}
    for format in ("csv", "jsonl", "parquet"):
        figures = measure(__file__, "--river", folder / f"large.{format}", "--features", features)
        river[format] = figures
        show(f"River, {format}", figures)
    for format in FORMATS:
        show(f"replay, {format}", replay(f"large.{format}"), river=river.get(format))
    for format in ("csv", "parquet"):
        figures = replay(f"large.{format}", "--scores", folder / "scores.csv")
        show(f"replay --scores, {format}", figures, river=river[format])
        show(f"replay, {format}, a quarter", replay(f"quarter.{format}"), events // 4)
        show(f"replay, {format}, {SMALL:,} events", replay(f"small.{format}"), SMALL)
    init = "-m", "stream_detector", "init", "--output", os.devnull
    measure(*init, folder / "small.csv")
    clock, cpu, memory = measure(*init, folder / "large.csv")
    line("init, csv", f"{clock:.2f}", f"{cpu:.2f}", "", memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="400,000 events, not 4,000,000")
    parser.add_argument("--events", type=int)
    parser.add_argument("--features", type=int, default=8)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--river", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.river:
        return river_loop(given.river, [f"f{j}" for j in range(given.features)])
    events = given.events or (400_000 if given.quick else 4_000_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            for size, count in (("large", events), ("quarter", events // 4), ("small", SMALL)):
                pool.submit(write_files, folder, size, count, given.features, given.keys).result()
        return compare(folder, events, given.features)


if __name__ == "__main__":
    main()
