"""Each model and preset on the same events, beside River's HalfSpaceTrees, in CPU time."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from scripts.benchmarks.contest import ROOT, Bench, header, ratio, row
from scripts.benchmarks.histories import as_file, as_table, detector
from scripts.benchmarks.workloads import Workload
from stream_detector import Detector
from stream_detector.arrays import Floats, Ints
from stream_detector.config import Settings
from stream_detector.models.catalogue import build_model
from stream_detector.models.scores import Batch, Explain, Learning
from stream_detector.state.table import KeyTable

_PRESETS = "metrics", "sensors", "records"
_MODELS = {
    "`auto`, the default": "",
    "`multivariate`": 'model.kind = "multivariate"',
    **{f"`{name}`": (ROOT / f"config/{name}.toml").read_text() for name in _PRESETS},
    "`independent`": 'model.kind = "independent"',
    "`one-class`": 'model.kind = "one-class"',
    '`multivariate` with `season = "1d"`': 'model = { kind = "multivariate", season = "1d" }',
}
_BATCH = 10_000


def models(bench: Bench) -> None:
    workload = bench.sized(Workload(events=1_200_000))
    workload = replace(workload, keys=workload.events // 1200)  # enough for a season to warm up
    table = as_table(workload, key_seconds=300)
    hosts, times = table["host"].to_pylist(), table["ts"].to_numpy() / 1000
    values = np.column_stack([table[field].to_numpy() for field in workload.fields])
    trees, replays = _half_space_trees(workload.fields, values), []
    columns = (
        "The model alone",
        "`Detector.update`",
        "Times HalfSpaceTrees",
        "`replay` of a CSV file",
    )
    header("Models, in CPU nanoseconds an event", "Model", *columns, "Share of the default's speed")
    with as_file(table, "csv") as path, as_file(table[:100], "csv") as tiny:
        config = path.with_name("detector.toml")
        for name, text in _MODELS.items():
            config.write_text(text)
            model = Detector.from_config(config, workload.fields)
            alone = _model_alone(model.settings, hosts, times, values)
            whole = _detector(model, hosts, times, values)
            replays.append(_replay(workload, config, path, tiny))
            costs = (f"{nanoseconds:,.0f}" for nanoseconds in (alone, whole))
            share = ratio(replays[0], replays[-1])
            row(name, *costs, f"{trees / whole:.0f}", f"{replays[-1]:,.0f}", share)
    print(f"\nRiver's HalfSpaceTrees takes {trees:,.0f} ns an event.")


def _nanoseconds(update: Callable[[slice], object], events: int, batch: int = _BATCH) -> float:
    """An event's share, in the quickest of the last three sixths, when keys are warm."""
    spent = []
    for starts in np.array_split(np.arange(0, events, batch), 6):
        began = time.process_time()
        for start in starts:
            update(slice(start, start + batch))
        spent.append((time.process_time() - began) / (len(starts) * batch) * 1e9)
    return min(spent[3:])


def _model_alone(settings: Settings, hosts: list[str], times: Floats, values: Floats) -> float:
    keys = KeyTable(settings.model.max_keys)
    model = build_model(settings.model, values.shape[1], keys)
    rows: Ints = keys.admit(hosts)
    how = Learning.ALWAYS, Explain(score_above=-settings.threshold.initial.log10_epsilon)
    return _nanoseconds(
        lambda at: model.update(Batch(rows[at], times[at], times[at], values[at], *how)), len(hosts)
    )


def _detector(model: Detector, hosts: list[str], times: Floats, values: Floats) -> float:
    return _nanoseconds(lambda at: model.update(values[at], hosts[at], times[at]), len(hosts))


def _replay(workload: Workload, config: Path, path: Path, tiny: Path) -> float:
    """Less its time on a tiny file, after a run on that to fill Numba's cache."""
    _, start, whole = (detector(workload, "replay", p, "-c", config) for p in (tiny, tiny, path))
    return (whole.cpu_seconds - start.cpu_seconds) / workload.events * 1e9


def _half_space_trees(fields: list[str], values: Floats) -> float:
    """One model, on values scaled to the unit range that it expects: its best case."""
    from river.anomaly import HalfSpaceTrees

    scaled = (values[:6000] - values.min()) / np.ptp(values)
    trees, events = (
        HalfSpaceTrees(seed=0),
        [dict(zip(fields, x, strict=True)) for x in scaled.tolist()],
    )

    def update(at: slice) -> None:
        for event in events[at]:
            trees.score_one(event)
            trees.learn_one(event)

    return _nanoseconds(update, len(events), batch=1000)
