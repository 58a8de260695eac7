"""The Skoltech Anomaly Benchmark: runs of a water pump."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from scripts.benchmarks.contest import header, row
from scripts.benchmarks.quality.columns import as_matrix
from scripts.benchmarks.quality.measures.rows import f1
from scripts.benchmarks.quality.study import Candidate, Study
from stream_detector.arrays import Flags

_TRAINING_ROWS = 400  # of each run, by the benchmark's rules
_SENSORS = slice(1, 9)


def print_scores(study: Study) -> None:
    runs = [_read(path) for path in study.find("skab/*/[0-9]*.csv")]
    healthy = [_read(path) for path in study.find("skab/anomaly-free.csv")]
    if not runs or not healthy:
        return
    faulty = np.concatenate([run["anomaly"].to_numpy()[_TRAINING_ROWS:] > 0 for run in runs])
    title = f"SKAB, {len(runs)} runs, after the first {_TRAINING_ROWS} rows of each"
    header(title, "Model", "F1", "Flagged in the run without faults")
    for candidate in study.candidates(*_variants()):
        score = f1(_flags(candidate, runs), faulty)
        row(candidate.title, f"{score:.3f}", f"{_flags(candidate, healthy).mean():.1%}")
    row("Flagging everything", f"{f1(np.ones_like(faulty), faulty):.3f}", "100%")


def _variants() -> list[Candidate]:
    sensors = Candidate.named("sensors")
    spans = {name: sensors.settings[name] for name in ("warmup", "memory", "hold")}
    gaussian = Candidate.named("multivariate").having(**spans)
    return [gaussian, sensors.having(hold=400), sensors.having(hold=300)]


def _read(path: Path) -> pa.Table:
    return pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter=";"))


def _flags(candidate: Candidate, runs: list[pa.Table]) -> Flags:
    outcomes = (
        candidate.run(as_matrix(run.columns[_SENSORS]), run["datetime"].to_numpy()) for run in runs
    )
    return np.concatenate([outcome.flagged[_TRAINING_ROWS:] for outcome in outcomes])
