"""Gives each of input.values a row of its own, with the name of its series."""

from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_detector.arrays import to_floats
from stream_detector.config.input import METRIC, SERIES_KIND, VALUE
from stream_detector.events.json_table import NOT_JSON
from stream_detector.events.numbers import to_numbers
from stream_detector.events.paths import leaves_of
from stream_detector.events.plan import FieldPlan
from stream_detector.events.reshaping.rows import owners_of, repeated
from stream_detector.events.series_kinds import SeriesKinds
from stream_detector.events.table import Column, Table
from stream_detector.events.texts import to_texts
from stream_detector.patterns import has_wildcard, matcher

_MOST_LAYOUTS = 20_000
_NULL = float("nan")  # a value that is there and is no number, where None is one that is absent


class _Layout(NamedTuple):
    """What becomes of an object with certain members, under a certain metric."""

    wanted: list[bool]
    names: list[str]  # of the series of those that are wanted


class SeriesSplitter:
    """A member that holds no number is skipped. An event that lacks the values is rejected."""

    def __init__(self, plan: FieldPlan) -> None:
        source = plan.input
        self._metric, self._kinds = source.metric, SeriesKinds(source)
        self._kept = [field for field in plan.fields if field not in (METRIC, VALUE, SERIES_KIND)]
        is_single = len(source.values) == 1 and not has_wildcard(source.values[0])
        self._single = source.values[0] if is_single else None
        self._root = _common_object(source.values)
        self._is_wanted = matcher(source.values)
        self._is_ignored = matcher([*source.ignore, *source.label_objects])
        self._used = source.identifying_fields
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        # What the table must have, as values and as JSON.
        self.fields = [field for field in (self._metric, self._single) if field]
        self.raw_fields = [self._root] if self._root and not is_single else []

    def split(self, table: Table) -> Table:
        metrics = to_texts(table.columns[self._metric]) if self._metric else [""] * len(table)
        names: Sequence[str]
        if self._single:
            values, counts = table.columns[self._single], [1] * len(table)
            names = metrics if self._metric else [self._single] * len(table)
        else:
            names, values, counts = self._read_members(table, metrics)
        owners, numbers = owners_of(counts), to_numbers(values)[0]
        columns = {field: repeated(table.columns[field], owners) for field in self._kept}
        kinds = to_floats(self._kinds.of(names)) + 0 * numbers  # missing with the value
        columns |= {METRIC: names, VALUE: numbers, SERIES_KIND: kinds}
        firsts = owners.searchsorted(np.arange(len(table))).tolist()
        rejections = {firsts[row]: rejection for row, rejection in table.rejections.items()}
        blank = np.flatnonzero(~np.isfinite(numbers)).tolist()
        empty = {row for row in blank if values[row] is not None} | {firsts[i] for i in table.empty}
        records = owners if table.owners is None else table.owners[owners]

        def event(position: int) -> bytes:
            return table.event(int(owners[position]))

        return Table(
            columns, len(owners), event, rejections, sorted(empty - {*rejections}), records
        )

    def _read_members(
        self, table: Table, metrics: Sequence[str]
    ) -> tuple[list[str], list[Any], list[int]]:
        """Each value and the name of its series, and how many each row has."""
        if len(self._layouts) > _MOST_LAYOUTS:
            self._layouts = {}
        names: list[str] = []
        values: list[Any] = []
        counts = []
        for metric, json in zip(metrics, self._objects(table), strict=True):
            members = _members(json)
            key = metric, *members
            wanted, own = self._layouts.get(key) or self._layouts.setdefault(key, self._lay(*key))
            if own:
                values += [_NULL if v is None else v for v in compress(members.values(), wanted)]
            else:
                values.append(_NULL if members else None)
            names += own or [metric or VALUE]
            counts.append(len(own) or 1)
        return names, values, counts

    def _objects(self, table: Table) -> Column:
        if self._root:
            return table.columns[self._root]
        decoded = set(table.decoded_positions())
        return [table.event(i) if i in decoded else None for i in range(len(table))]

    def _lay(self, metric: str, *members: str) -> _Layout:
        paths = [f"{self._root}.{name}" if self._root else name for name in members]
        wanted = [
            bool(self._is_wanted(path)) and not (self._is_ignored(path) or path in self._used)
            for path in paths
        ]
        if not self._metric:
            return _Layout(wanted, list(compress(paths, wanted)))
        if not metric:  # an empty name is rejected
            return _Layout(wanted, list(repeat("", sum(wanted))))
        return _Layout(wanted, [f"{metric}.{name}" for name in compress(members, wanted)])


def _members(json: Any) -> dict[str, Any]:
    """By their paths. Empty for anything but an object."""
    try:
        members = msgspec.json.decode(json or b"null")
    except NOT_JSON:
        return {}
    if not isinstance(members, dict):
        return {}
    return dict(leaves_of(members)) if dict in map(type, members.values()) else members


def _common_object(patterns: Sequence[str]) -> str:
    """The path of the innermost object that holds all that they match. "" for the event."""
    parents = [pattern.split(".")[:-1] for pattern in patterns]
    shared = []
    for name, *others in zip(*parents, strict=False):
        if has_wildcard(name) or any(other != name for other in others):
            break
        shared.append(name)
    return ".".join(shared)
