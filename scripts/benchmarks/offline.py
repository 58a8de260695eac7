"""`replay`, `tune`, the report and `init`. Each figure is for a whole process, with its start.

`replay` reads on a second thread, so its ratios are given both by the clock and by CPU time.
"""

import os
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from scripts.benchmarks.contest import Bench, header, peer, ratio, row
from scripts.benchmarks.cost import Cost, cost_of
from scripts.benchmarks.histories import as_file, as_table, detector
from scripts.benchmarks.workloads import Workload, loaded_topic

_COST = "Seconds", "CPU seconds", "Peak MB"
_FORMATS = {  # with the readers in file_peer.py that River is given for each
    "csv": ("CSV", ["csv_module", "arrow_csv"]),
    "parquet": ("Parquet", ["arrow_parquet"]),
    "jsonl": ("JSON Lines", ["json_lines"]),
    "json": ("JSON array", []),
    "iso.csv": ("CSV, ISO times", []),
    "comma.csv": ("CSV, decimal comma", []),
    "csv.gz": ("CSV, gzip", []),
}
_WINDOWS = 500


def _cells(cost: Cost) -> tuple[str, str, int]:
    return f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", cost.megabytes


def _ratios(first: Cost, second: Cost) -> tuple[str, str]:
    return ratio(first.seconds, second.seconds), ratio(first.cpu_seconds, second.cpu_seconds)


def _compile(workload: Workload, format: str, *arguments: object) -> None:
    """Fills Numba's cache."""
    with as_file(as_table(replace(workload, events=min(workload.events, 250_000))), format) as path:
        detector(workload, *arguments, path)


def files(bench: Bench) -> None:
    workload = bench.sized(Workload(events=4_000_000))
    table = as_table(workload)
    columns = "Thousand events/s", *_COST, "Its time ÷ `replay`'s", "By CPU time"
    header(f"Files of {workload.events:,} events", "File", "Command", *columns)

    def show(title: str, command: str, cost: Cost, ours: Cost) -> None:
        row(title, command, workload.events / cost.seconds, *_cells(cost), *_ratios(cost, ours))

    for format, (title, readers) in _FORMATS.items():
        _compile(workload, format, "replay")
        with as_file(table, format) as path:
            ours = detector(workload, "replay", path)
            show(title, "`replay`", ours, ours)
            if format == "csv":
                scores = detector(workload, "replay", path, "--scores", path.with_name("scores"))
                show(title, "`replay --scores`", scores, ours)
            for reader in readers:
                river = cost_of(
                    "-m", "scripts.benchmarks.file_peer", reader, path, *workload.fields
                )
                show(title, f"River loop, {reader.replace('_', ' ')}", river, ours)


def lengths(bench: Bench) -> None:
    long = bench.sized(Workload(events=10_000_000))
    short = replace(long, events=long.events // 10)
    title = f"`replay` of {short.events:,} events, then of ten times as many"
    header(title, "File", *(f"{name}, {n}" for n in ("1×", "10×") for name in _COST), "Time ÷")
    for format in ("csv", "parquet"):
        _compile(short, format, "replay")
        costs = []
        for workload in (short, long):
            with as_file(as_table(workload), format) as path:
                costs.append(detector(workload, "replay", path))
        first, second = costs
        row(_FORMATS[format][0], *_cells(first), *_cells(second), _ratios(second, first)[0])


def tuning(bench: Bench) -> None:
    workload = bench.sized(Workload(events=10_000_000, alerting=1 / 2000))
    table = as_table(workload)
    with as_file(table, "parquet") as path:
        labels, report = path.with_name("windows.csv"), path.with_name("report.html")
        _write_windows(table, labels)
        jobs = {
            "replay": [],
            "tune --label": ["fault"],
            "tune --labels": [labels],
            "tune --alert-rate": ["1000/d"],
            "replay --report": [report],
            "init --output": [os.devnull],
        }
        for job in ("tune --label", "replay --report", "init --output"):
            _compile(workload, "parquet", *job.split(), *jobs[job])
        costs = {job: detector(workload, *job.split(), *rest, path) for job, rest in jobs.items()}
        megabytes = report.stat().st_size / 1e6
    title = f"Commands on a Parquet file of {workload.events:,} events"
    header(title, "Command", *_COST, "Its time ÷ `replay`'s", "By CPU time")
    for job, cost in costs.items():
        row(f"`{job}`", *_cells(cost), *_ratios(cost, costs["replay"]))
    print(f"\nThe report takes {megabytes:.1f} MB. `init` reads only the start of a file.")


def _write_windows(table: pa.Table, path: Path) -> None:
    """Two minutes around each of some spikes."""
    spikes = table.filter(table["fault"]).to_pylist()
    lines = [
        f"{spike['host']},{spike['ts'] - 60_000},{spike['ts'] + 60_000}\n"
        for spike in spikes[:: 1 + len(spikes) // _WINDOWS]
    ]
    path.write_text("key,start,end\n" + "".join(lines))


def history(bench: Bench) -> None:
    workload = bench.sized(Workload(events=3_000_000))
    jobs = {"replay": [], "tune --alert-rate": ["1000/d"], "init --output": [os.devnull]}
    for job, rest in jobs.items():
        _compile(workload, "jsonl", *job.split(), *rest)
    with loaded_topic(bench.brokers, workload) as topic:
        where = "--brokers", bench.brokers, "--topic", topic.name
        costs = {job: detector(workload, *job.split(), *rest, *where) for job, rest in jobs.items()}
        river = peer(topic, workload, "poll+river_gaussians")()
    header(f"Commands on a topic of {workload.events:,} events", "Command", *_COST)
    for job, cost in costs.items():
        row(f"`{job}`", *_cells(cost))
    rate = workload.events / costs["replay"].seconds
    print(
        f"\n`replay` takes {rate:,.0f} events a second: {ratio(rate, river)} times the River loop,"
    )
    print("whose own start is left out of its time. `init` reads only the end of a topic.")
