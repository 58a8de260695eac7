"""The Numenta Anomaly Benchmark: its own score, and the worked case of `tune`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.csv

from scripts.benchmarks.contest import header, row
from scripts.benchmarks.quality.columns import as_matrix
from scripts.benchmarks.quality.measures.nab_profile import Window, standard_profile, tally
from scripts.benchmarks.quality.study import Candidate, Study
from scripts.convert_nab import convert
from stream_detector.arrays import Floats
from stream_detector.models.catalogue import MODELS

_WINDOWS = "nab/windows.json"


class Series(NamedTuple):
    """One file, with its labelled windows."""

    times: np.ndarray
    values: Floats
    windows: list[Window]


def print_scores(study: Study) -> None:
    if not study.find(_WINDOWS):
        return
    series = _read(study.folder / _WINDOWS)
    title = f"NAB, {len(series)} series, on events that open an incident"
    header(title, "Model", "Standard profile", "Windows found", "False incidents")
    metrics = Candidate.named("metrics")
    variants = metrics.without("memory", "epsilon"), metrics.having(season="1d")
    for candidate in study.candidates(*variants):
        tallies = [tally(candidate.run(s.values, s.times).opens, s.windows) for s in series]
        found, missed = sum(t.found for t in tallies), sum(t.missed for t in tallies)
        score, false = standard_profile(tallies), sum(t.false for t in tallies)
        row(candidate.title, f"{score:.1f}", f"{found} of {found + missed}", f"{false:,}")


def print_tuning(study: Study) -> None:
    if not study.find(_WINDOWS):
        return
    columns = "Part", "ε", "Found", "False", "Precision", "Recall", "F1"
    header("`tune` on NAB's windows", "Model", *columns)
    with tempfile.TemporaryDirectory() as folder:
        convert(study.folder / "nab", Path(folder))
        for kind in (name for name in MODELS if name in study.names):
            result = _tune(kind, folder)
            new, today = result["epsilon"], result["current"]["epsilon"]
            _print_part(kind, "earlier", f"{new:.2g} (new)", result["fit"])
            _print_part(kind, "held out", f"{new:.2g} (new)", result["holdout"])
            _print_part(kind, "held out", f"{today:.2g} (today)", result["current"])


def _read(index: Path) -> list[Series]:
    series = []
    for name, spans in json.loads(index.read_text()).items():
        table = pyarrow.csv.read_csv(index.parent / name)
        times = table["timestamp"].to_numpy()
        windows = [Window(*(_row_at(times, end) for end in span)) for span in spans]
        series.append(Series(times, as_matrix([table["value"]]), windows))
    return series


def _row_at(times: np.ndarray, time: str) -> int:
    """Not a binary search, since time goes back in some files."""
    return int(np.argmax(times >= np.datetime64(time)))


def _tune(kind: str, folder: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "stream_detector", "tune", "nab.csv", "--model", kind]
    command += ["--key", "series", "--time", "timestamp", "--features", "value"]
    command += ["--labels", "windows.csv", "--json"]
    return json.loads(subprocess.check_output(command, cwd=folder))


def _print_part(kind: str, name: str, epsilon: str, part: dict[str, Any]) -> None:
    found = f"{part['found']} of {part['positives']}"
    shares = (f"{part[measure]:.3f}" for measure in ("precision", "recall", "f1"))
    row(f"`{kind}`", name, epsilon, found, part["false_alarms"], *shares)
