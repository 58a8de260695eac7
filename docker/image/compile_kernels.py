"""Fills Numba's cache, by taking a few events down each path that has a kernel."""

import math
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import orjson
from pyarrow import csv, parquet

from stream_detector.cli import main
from stream_detector.config import load_settings
from stream_detector.config.model import ModelSettings
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.monitor import Tally
from stream_detector.pipeline import Pipeline, Tick, TopicSource

EVENTS = 2000
COMMON = {"input.topic": "t", "input.key": "host", "input.features": "a,b", "model.warmup": 20}
VARIATIONS = [
    *({"model.kind": kind} for kind in get_args(ModelSettings.model_fields["kind"].annotation)),
    {"model.season": "1d", "input.time": "time"},
    {"model.smooth": 20, "input.time": "seconds"},
    {"model.scaling": "robust", "model.shrinkage": 0.5, "model.clip": 0.2},
    {"feature.a.transform": "log", "feature.b.transform": "rate"},
    {"input.window": "30m", "feature.a.aggregate": "p99", "alerts.silence": "1h"},
]


def event(number: int) -> bytes:
    seconds = 1_700_000_000 + 180 * number
    spike = 50 * (number % 500 == 499)
    fields = {"host": number % 2, "seconds": seconds, "time": datetime.fromtimestamp(seconds, UTC)}
    return orjson.dumps(fields | {"a": 2 + math.sin(number) + spike, "b": number + number % 3 / 4})


def stream(values: list[bytes]) -> None:
    offsets = np.arange(len(values))
    for variation in VARIATIONS:
        settings = load_settings(None, (COMMON | variation).items())
        pipeline = Pipeline(settings, TopicSource(settings.topic))
        table = make_decoder(settings).decode(values)
        result = pipeline.apply(Records(table, 0 * offsets, offsets, 180.0 * offsets))
        Tally("all", set()).add(result, windowed=bool(settings.input.window))
        pipeline.apply(Tick(86_400))


def tune(values: list[bytes], folder: Path) -> int:
    lines, table = folder / "events.jsonl", folder / "events.csv"
    lines.write_bytes(b"\n".join(values))
    (folder / "events.json").write_bytes(b"[%s]" % b",".join(values))
    rows = [",".join(map(str, orjson.loads(value).values())) for value in values]
    table.write_text("\n".join(["host,seconds,time,a,b", *rows]))
    parquet.write_table(csv.read_csv(table), folder / "events.parquet")
    options = ["--key", "host", "--time", "time", "--features", "a,b", "--alert-rate", "2/d"]
    return max(main(["tune", str(path), *options]) for path in folder.iterdir())


if __name__ == "__main__":
    events = list(map(event, range(EVENTS)))
    stream(events)
    with TemporaryDirectory() as scratch:
        sys.exit(tune(events, Path(scratch)))
