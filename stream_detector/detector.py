"""The detector for Python programs: arrays or data frames in, arrays out."""

import json
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from stream_detector.config import build_settings
from stream_detector.config.alerts import AlertSettings
from stream_detector.config.load import Tree, load_tree
from stream_detector.config.model import gaussian_unless_named
from stream_detector.engine import ScoredEvents
from stream_detector.errors import UserError, did_you_mean
from stream_detector.events.diagnosis import absent_field_message
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Column, Records, Table, as_column
from stream_detector.events.times.reader import TimeReader
from stream_detector.pipeline import End, FileSource, Mode, Pipeline
from stream_detector.state.archive import read_archive, write_archive
from stream_detector.state.table import UNLIMITED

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
        kind: str | None = None,
        epsilon: float | None = None,
        *,
        log10_epsilon: float | None = None,
        on: str = "probability",
        **model: object,
    ) -> None:
        given = {"epsilon": epsilon, "log10_epsilon": log10_epsilon, "on": on}
        tree = {
            "input": {"features": features if isinstance(features, str) else list(features)},
            "model": model if kind is None else {"kind": kind, **model},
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
        tree = json.loads(header["settings"])
        tree["model"] = gaussian_unless_named(tree.get("model", {}))  # format 1 may name no kind
        if header["format"] == 1:  # it had no such limit, and its owner cannot raise one
            tree["model"]["max_memory"] = UNLIMITED
        detector = cls.__new__(cls)._set_up(tree, str(path))
        detector._pipeline.engine.restore(state)
        return detector

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and every model. An existing file is replaced whole or not at all."""
        # The standard library's JSON can hold the inf that some settings take.
        header = {"settings": json.dumps(self._tree, default=lambda number: number.item())}
        partial = Path(f"{path}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                write_archive(file, header, self._pipeline.engine.export(copy=False))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def update(self, X: Any, keys: Any = None, times: Any = None) -> ScoredEvents:
        """Score events in order, learning each after it is scored.

        `X` is an array with a column for each feature, a data frame, a dict of columns, or one
        event. `keys` and `times` have an entry for each event, or name a column of `X`; any other
        single value serves for all. A key may have several columns.
        """
        pipeline, records = self._read(X, keys, times)
        return pipeline.apply(records, Mode.QUIET).scored

    def train(self, X: Any, keys: Any = None, times: Any = None) -> None:
        """Learn from history, even with learn=False."""
        pipeline, records = self._read(X, keys, times)
        pipeline.apply(records, Mode.TRAIN)
        pipeline.apply(End.TRAINING)

    def score(self, X: Any, keys: Any = None, times: Any = None) -> ScoredEvents:
        """Score each event alone, and learn nothing. With a window, `X` holds aggregates."""
        pipeline, records = self._read(X, keys, times, aggregated=bool(self.settings.input.window))
        return pipeline.ask(records)

    def _set_up(self, tree: Tree, source: str) -> Self:
        # Neither is used here, and they may hold secrets that must not reach a saved file.
        tree.pop("kafka", None)
        for name in ("registry", "format"):
            tree.get("input", {}).pop(name, None)
        self.settings = build_settings(tree, source)
        # A saved file names its model, so that no change of default can give it another.
        self._tree = tree | {"model": tree.get("model", {}) | {"kind": self.settings.model.kind}}
        self._pipeline = Pipeline(self.settings, FileSource([]))
        self._readers: dict[tuple[int, bool, bool], _Reader] = {}
        return self

    def _read(
        self, X: Any, keys: Any, times: Any, aggregated: bool = False
    ) -> tuple[Pipeline, Records]:
        named = _named_columns(X)
        parts = [] if keys is None else _key_parts(keys, named, len(self.settings.input.key))
        shape = len(parts), times is not None, aggregated
        if shape not in self._readers:
            self._readers[shape] = _Reader.of(self._pipeline, *shape)
        pipeline, key_fields, measured, wanted = self._readers[shape]
        if not named:
            columns = _unnamed_columns(X, measured)
        else:
            if aggregated:  # an aggregate may go by the name of the field that it sums up
                named = {
                    m.name: named[m.field] for m in self.settings.measures if m.field in named
                } | named
            columns = {f: as_column(X[named[f]], f in key_fields) for f in wanted if f in named}
        size = len(next(iter(columns.values()), X))
        given = dict(zip(key_fields, parts, strict=False))
        if times is not None:
            given[_TIME] = times
            if isinstance(times, str) and times not in named and size > 1:
                self._require_time(times, named)
        for field, values in given.items():
            is_name = isinstance(values, str) and values in named
            columns[field] = _for_each(size, X[named[values]] if is_name else values)
        for field, setting in wanted.items():
            if field not in columns:
                raise UserError(absent_field_message(setting, field, list(named)))
            if len(columns[field]) != size:
                count = len(columns[field])
                raise UserError(f"There are {size} events, but {count} of {field.lstrip('@')}.")
        nowhere = np.zeros(size, np.int64)
        return pipeline, Records(Table.of(columns, size), nowhere, nowhere)

    def _require_time(self, text: str, columns: Iterable[str]) -> None:
        if np.isnan(TimeReader(self.settings).read([text])[0]):
            hint = did_you_mean(text, columns)
            raise UserError(f'times is "{text}", which is neither a time nor a column of X.{hint}')


class _Reader(NamedTuple):
    """How one form of call is read: keys and times that are passed in replace the settings'."""

    pipeline: Pipeline
    key_fields: tuple[str, ...]
    measured: list[str]  # the columns of an array, in order
    wanted: dict[str, str]  # every field, with the setting that names it

    @classmethod
    def of(cls, pipeline: Pipeline, key_parts: int, timed: bool, aggregated: bool) -> Self:
        settings = pipeline.settings
        key = settings.input.key or tuple(f"{_KEY}[{i}]" if i else _KEY for i in range(key_parts))
        if key_parts not in (0, len(key)):
            raise UserError(f"keys needs a column for each of {list(key)}, and has {key_parts}.")
        source: Tree = {"key": key, "time": _TIME if timed else settings.input.time}
        source["time_of_day"] = None if timed else settings.input.time_of_day
        source["id"] = None  # it is for labels, which only `tune` reads
        changes: Tree = {}
        if aggregated:  # each is taken as it is: there is nothing left to filter or to count
            source |= {"features": [m.name for m in settings.measures], "where": (), "window": None}
            changes = {"feature": {}, "alerts": AlertSettings()}
        changes["input"] = settings.input.model_copy(update=source)
        settings = settings.model_copy(update=changes)
        measured = list(dict.fromkeys(m.field for m in settings.measures if m.field))
        return cls(pipeline.reading(settings), key, measured, plan_fields(settings).fields)


def _named_columns(table: Any) -> dict[str, Any]:
    """For a dict or a data frame, its columns' labels by their text."""
    labels = table if isinstance(table, dict) else getattr(table, "columns", ())
    return {str(label): label for label in labels}


def _unnamed_columns(X: Any, fields: list[str]) -> dict[str, Column]:
    array, width = np.asarray(X), len(fields)
    if array.ndim < 2 and (width == 1 or array.size in (0, width)):
        array = array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width:
        raise UserError(f"X has shape {array.shape}, but needs a column for each of {fields}.")
    return dict(zip(fields, map(as_column, array.T), strict=True))


def _key_parts(keys: Any, named: Collection[str], fields: int) -> list[Any]:
    """One entry for each part of the key: a column, a column's name, or one value for all."""
    if isinstance(keys, str | bytes):
        return [keys]
    if labels := _named_columns(keys):
        return [keys[label] for label in labels.values()]
    first = next(iter(keys), None) if isinstance(keys, Iterable) else None
    if isinstance(first, list | tuple | np.ndarray):
        return list(zip(*keys, strict=True))
    are_names = isinstance(first, str) and all(key in named for key in keys)
    return list(keys) if are_names or (first is not None and fields > 1) else [keys]


def _for_each(size: int, values: Any) -> Column:
    single = isinstance(values, str | bytes) or not hasattr(values, "__len__")
    return as_column([values] * size if single else values, exact=True)
