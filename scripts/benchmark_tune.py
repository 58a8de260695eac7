"""Measures `tune`.

benchmark_tune.py [--events N | --quick]      time and memory, beside `replay`
benchmark_tune.py nab NAB_FOLDER OUT_FOLDER   NAB as nab.csv and windows.csv, for `tune`
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KEYS, FEATURES, WINDOWS = 1000, [f"f{j}" for j in range(8)], 500
START, BATCH = 1_700_000_000, 200_000


def write_history(folder: Path, events: int) -> None:
    """Each key reports every ten seconds. One event in 2,000 is a labelled spike."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random, spikes, writers = np.random.default_rng(0), [], []
    hosts = np.array([f"host-{i}" for i in range(KEYS)])
    for first in range(0, events, BATCH):
        rows = np.arange(first, min(events, first + BATCH))
        values = random.normal(100, 10, (len(FEATURES), len(rows)))
        fault = random.random(len(rows)) < 1 / 2000
        values[0, fault] += random.uniform(40, 120, fault.sum())
        spikes += rows[fault].tolist()
        columns = {"host": hosts[rows % KEYS], "ts": START + rows // KEYS * 10}
        columns |= dict(zip(FEATURES, values.round(2), strict=True))
        table = pa.table(columns | {"fault": fault.astype(np.int8)})
        writers = writers or [
            pa.csv.CSVWriter(folder / "events.csv", table.schema),
            pa.parquet.ParquetWriter(folder / "events.parquet", table.schema),
        ]
        for writer in writers:
            writer.write_table(table)
    for writer in writers:
        writer.close()
    with (folder / "windows.csv").open("w") as file:
        print("key,start,end", file=file)
        for row in spikes[:: 1 + len(spikes) // WINDOWS]:
            at = START + row // KEYS * 10
            print(f"{hosts[row % KEYS]},{at - 60},{at + 60}", file=file)


def measure(folder: Path, *arguments: str) -> tuple[float, float, float]:
    """Seconds of CPU, seconds of wall clock, and peak memory in MB."""
    command = [sys.executable, "-m", "stream_detector", *arguments]
    command += ["--key", "host", "--time", "ts", "--features", ",".join(FEATURES)]
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024


def speed(events: int) -> None:
    jobs = {
        "replay": ["replay"],
        "tune --label": ["tune", "--label", "fault"],
        "tune --labels": ["tune", "--labels", "windows.csv"],
        "tune --alert-rate": ["tune", "--alert-rate", "1000/d"],
        "replay --report": ["replay", "--report", "report.html"],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, because a child's peak memory starts from its parent's.
        writing = [sys.executable, __file__, "write", name, "--events"]
        subprocess.run([*writing, "300000"], check=True)
        for job in jobs.values():  # compiles the kernels
            measure(folder, *job, "events.csv")
        subprocess.run([*writing, str(events)], check=True)
        print(f"{events:,} events, {KEYS:,} keys, {len(FEATURES)} features")
        print(f"{'':34}{'CPU s':>7}{'wall s':>8}{'× replay':>10}{'peak MB':>9}")
        for file in ("events.csv", "events.parquet"):
            base = 0.0
            for title, job in jobs.items():
                cpu, wall, memory = measure(folder, *job, file)
                base = base or cpu
                print(f"{title:19}{file:15}{cpu:7.1f}{wall:8.1f}{cpu / base:10.2f}{memory:9.0f}")
        print(f"The report is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB.")


def nab(source: Path, out: Path) -> None:
    """`source` has windows.json, NAB's labelled windows, and the series that it names."""
    windows = json.loads((source / "windows.json").read_text())
    with (out / "nab.csv").open("w") as events, (out / "windows.csv").open("w") as labels:
        print("series,timestamp,value", file=events)
        print("key,start,end", file=labels)
        for name, spans in windows.items():
            series = Path(name).stem
            rows = (source / name).read_text().splitlines()[1:]
            events.writelines(f"{series},{row}\n" for row in rows)
            csv.writer(labels).writerows([series, *span] for span in spans)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", nargs="?", default="speed", choices=["speed", "nab", "write"])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--quick", dest="events", action="store_const", const=1_000_000)
    options = parser.parse_args()
    if options.job == "nab":
        nab(*options.folders)
    elif options.job == "write":
        write_history(*options.folders, options.events)
    else:
        speed(options.events)
