"""The detector for Python programs: arrays or data frames in, arrays out."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from stream_detector.config import build_settings
from stream_detector.config.load import Tree, load_tree
from stream_detector.engine.results import ScoredEvents
from stream_detector.errors import UserError
from stream_detector.events.diagnosis import absent_field_message
from stream_detector.events.extract import Extractor
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Column, Records, Table, as_column
from stream_detector.models.scores import Status
from stream_detector.pipeline import FileSource, Mode, Pipeline
from stream_detector.state.archive import read_archive, write_archive

_KEY, _TIME = "@key", "@time"


class Detector:
    """Scores each event, then learns it, with one model for each key.

    >>> detector = Detector(features=["cpu", "latency"])
    >>> _ = detector.update(np.random.default_rng(0).normal(size=(500, 2)))
    >>> detector.update([[0.1, 0.2], [0.1, 9.0]]).flagged.tolist()
    [False, True]

    Further keyword arguments are settings of the [model] table.
    """

    def __init__(
        self,
        features: Sequence[str],
        kind: str = "multivariate",
        epsilon: float | None = None,
        *,
        log10_epsilon: float | None = None,
        on: str = "probability",
        **model: object,
    ) -> None:
        given = {"epsilon": epsilon, "log10_epsilon": log10_epsilon, "on": on}
        tree = {
            "input": {"features": features if isinstance(features, str) else list(features)},
            "model": {"kind": kind, **model},
            "threshold": {name: value for name, value in given.items() if value is not None},
        }
        self._set_up(tree, "Detector")

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], features: Sequence[str] = ()) -> Self:
        """Read a settings file. `features` replaces its own, which a preset does not have."""
        overrides = [("input.features", list(features))] if len(features) else []
        return cls.__new__(cls)._set_up(*load_tree(Path(path), overrides))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with Path(path).open("rb") as file:
            header, state = read_archive(file, str(path))
        if "settings" not in header:
            raise UserError(f"{path} was not written by Detector.save.")
        detector = cls.__new__(cls)._set_up(json.loads(header["settings"]), str(path))
        detector._pipeline.engine.table.restore(state)
        return detector

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and every model. An existing file is replaced whole or not at all."""
        # The standard library's JSON can hold the inf that some settings take.
        header = {"settings": json.dumps(self._tree, default=lambda number: number.item())}
        partial = Path(f"{path}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                write_archive(file, header, self._pipeline.engine.table.export())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def update(self, X: Any, keys: Any = None, times: Any = None) -> ScoredEvents:
        """Score events in order, learning each after it is scored.

        `X` is an array with a column for each feature, a data frame, a dict of columns, or one
        event. `keys` and `times` have an entry for each event; one value serves for all.
        """
        records, extractor = self._read(X, keys, times)
        return self._pipeline.take(records, extractor.extract(records), Mode.QUIET).scored

    def train(self, X: Any, keys: Any = None, times: Any = None) -> None:
        """Learn from history, even with learn=False."""
        records, extractor = self._read(X, keys, times)
        self._pipeline.take(records, extractor.extract(records), Mode.TRAIN)
        self._pipeline.end_training()

    def score(self, X: Any, keys: Any = None, times: Any = None) -> ScoredEvents:
        """Score events without learning them."""
        records, extractor = self._read(X, keys, times)
        events = extractor.extract(records)
        events.values[~events.used] = np.nan
        scored = self._pipeline.engine.peek(events.keys, events.times, events.values)
        scored.codes[~events.used] = Status.SKIPPED
        scored.codes[list(events.rejections)] = Status.REJECTED
        return scored

    def _set_up(self, tree: Tree, source: str) -> Self:
        # Neither is used here, and they may hold secrets that must not reach a saved file.
        tree.pop("kafka", None)
        for name in ("registry", "format"):
            tree.get("input", {}).pop(name, None)
        self.settings = build_settings(tree, source)
        self._tree = tree
        self._pipeline = Pipeline(self.settings, FileSource([]))
        self._fields = list(dict.fromkeys(m.field for m in self.settings.measures if m.field))
        self._extractors: dict[tuple[bool, bool], tuple[Extractor, dict[str, str]]] = {}
        return self

    def _read(self, X: Any, keys: Any, times: Any) -> tuple[Records, Extractor]:
        extractor, wanted = self._extractor(keys is not None, times is not None)
        columns = self._columns(X, wanted)
        size = len(next(iter(columns.values()), X))
        key_fields = self.settings.input.key or (_KEY,)
        if keys is not None:
            parts = [keys] if len(key_fields) == 1 else np.array(keys, object, ndmin=2).T.tolist()
            for field, part in zip(key_fields, parts, strict=True):
                columns[field] = _for_each(size, part)
        if times is not None:
            columns[_TIME] = _for_each(size, times)
        for field, setting in wanted.items():
            if field not in columns:
                known = [str(name) for name in getattr(X, "columns", X if type(X) is dict else [])]
                raise UserError(absent_field_message(setting, field, known))
            if len(columns[field]) != size:
                count = len(columns[field])
                raise UserError(f"There are {size} events, but {count} of {field.lstrip('@')}.")
        nowhere = np.zeros(size, np.int64)
        return Records(Table.of(columns, size), nowhere, nowhere), extractor

    def _columns(self, X: Any, wanted: dict[str, str]) -> dict[str, Column]:
        if isinstance(X, dict) or hasattr(X, "columns"):
            names = {str(name): name for name in getattr(X, "columns", X)}
            keyed = self.settings.input.key
            return {f: as_column(X[names[f]], exact=f in keyed) for f in wanted if f in names}
        array, width = np.asarray(X), len(self._fields)
        if array.ndim < 2 and (width == 1 or array.size in (0, width)):
            array = array.reshape(-1, width)
        if array.ndim != 2 or array.shape[1] != width:
            raise UserError(
                f"X has shape {array.shape}, but needs a column for each of {self._fields}."
            )
        return dict(zip(self._fields, map(as_column, array.T), strict=True))

    def _extractor(self, keyed: bool, timed: bool) -> tuple[Extractor, dict[str, str]]:
        """Keys and times that are passed in take the place of the settings' fields."""
        if (keyed, timed) not in self._extractors:
            source = self.settings.input
            key = source.key or ((_KEY,) if keyed else ())
            source = source.model_copy(update={"key": key, "time": _TIME if timed else source.time})
            settings = self.settings.model_copy(update={"input": source})
            self._extractors[keyed, timed] = Extractor(settings), plan_fields(settings).fields
        return self._extractors[keyed, timed]


def _for_each(size: int, values: Any) -> Column:
    single = isinstance(values, str | bytes) or not hasattr(values, "__len__")
    return as_column([values] * size if single else values, exact=True)
