"""The size of a key's state."""

from scripts.benchmarks.contest import header, row
from scripts.benchmarks.quality.study import Candidate, Study
from stream_detector.engine import Engine
from stream_detector.models.catalogue import build_model
from stream_detector.state.table import KeyTable

_WIDTHS = {"1 feature": 1, "8 features": 8, "32 features": 32}


def print_sizes(study: Study) -> None:
    header("Bytes a key: the model / the whole engine", "Model", *_WIDTHS)
    for candidate in study.candidates():
        sizes = (_sizes(candidate, width) for width in _WIDTHS.values())
        row(candidate.title, *(f"{model:,} / {engine:,}" for model, engine in sizes))
    plain = Candidate.named("multivariate")
    for season in ("1d", "1w"):
        seasonal = plain.having(season=season)
        added = (_sizes(seasonal, d)[0] - _sizes(plain, d)[0] for d in _WIDTHS.values())
        row(f'`season = "{season}"` adds', *(f"{size:,}" for size in added))


def _sizes(candidate: Candidate, features: int) -> tuple[int, int]:
    settings = candidate.detector(features).settings
    table = KeyTable(keys=1)
    empty = table.bytes_per_key
    build_model(settings.model, features, table)
    return table.bytes_per_key - empty, Engine(settings).stats().bytes_per_key
