"""Labelled metrics of servers and services."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet

from scripts.benchmarks.contest import header, row
from scripts.benchmarks.quality.columns import as_matrix
from scripts.benchmarks.quality.measures.paging import count_pages, healthy_rows
from scripts.benchmarks.quality.measures.vus import vus_pr
from scripts.benchmarks.quality.study import Candidate, Study
from stream_detector.arrays import Flags, Floats, Ints

_SETS = "smd", "asd", "kpi", "msft"
_DAY = 86_400


class Series(NamedTuple):
    """One server or metric. Rows before `score_from` are learned but not judged."""

    times: Ints
    values: Floats
    labels: Flags  # of the judged rows
    score_from: int
    days: float  # judged
    vus_window: int


class Figures(NamedTuple):
    """How one candidate does on one set."""

    vus_pr: float
    event_f1: float
    healthy_flagged: float
    false_pages_a_day: float


def print_scores(study: Study) -> None:
    indexes = [path for name in _SETS for path in study.find(f"ops/{name}/index.json")]
    if not indexes:
        return
    sets = {index.parent.name: _read_set(index) for index in indexes}
    header("Operations data: VUS-PR / event F1", "Model", *sets, "Mean")
    results = {}
    for candidate in study.candidates():
        figures = [_judge(candidate, series) for series in sets.values()]
        figures.append(Figures(*np.mean(figures, axis=0)))
        results[candidate.title] = figures
        row(candidate.title, *(f"{f.vus_pr:.3f} / {f.event_f1:.3f}" for f in figures))
    title = "Operations data: healthy rows flagged / false pages a series-day"
    header(title, "Model", *sets, "Mean")
    for model, figures in results.items():
        row(model, *(f"{f.healthy_flagged:.2%} / {f.false_pages_a_day:.2f}" for f in figures))


def _read_set(index: Path) -> list[Series]:
    series = []
    for name, entry in json.loads(index.read_text()).items():
        table = pyarrow.parquet.read_table(index.with_name(f"{name}.parquet"))
        values = as_matrix(table.drop_columns(["time", "label"]).columns)
        start = entry["score_from"]
        labels = table["label"].to_numpy()[start:] > 0
        days = len(labels) * entry["interval_s"] / _DAY
        times = table["time"].to_numpy()
        series.append(Series(times, values, labels, start, days, entry["vus_window"]))
    return series


def _judge(candidate: Candidate, series: list[Series]) -> Figures:
    """VUS-PR is a mean over the series that have a fault. The rest are pooled."""
    volumes, counts, healthy_flags = [], [], []
    for one in series:
        outcome = candidate.run(one.values, one.times)
        if one.labels.any():
            volumes.append(vus_pr(outcome.score[one.score_from :], one.labels, one.vus_window))
        counts.append(count_pages(outcome.flagged, outcome.opens, one.labels))
        healthy_flags.append(outcome.flagged[one.score_from :][healthy_rows(one.labels)])
    caught, missed, false = np.sum(counts, axis=0)
    return Figures(
        vus_pr=np.mean(volumes),
        event_f1=2 * caught / (2 * caught + missed + false),
        healthy_flagged=np.concatenate(healthy_flags).mean(),
        false_pages_a_day=false / sum(one.days for one in series),
    )
