"""OTLP records into a table with a row for each reading."""

from collections.abc import Sequence
from functools import cached_property, partial
from math import nan
from operator import attrgetter, itemgetter

import msgspec
import numpy as np

from stream_detector.arrays import Floats, to_floats
from stream_detector.config.input import ALL_MEMBERS, METRIC, SERIES_COUNT, SERIES_KIND, VALUE
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.otlp.encoding import MalformedError
from stream_detector.events.otlp.json_encoding import JSON
from stream_detector.events.otlp.points import Flattener, Metric, Reading
from stream_detector.events.otlp.sniffing import holds_protobuf_metrics, is_protobuf
from stream_detector.events.plan import FieldPlan
from stream_detector.events.registry.extras import MissingExtraError, require
from stream_detector.events.reshaping.labels import LabelReader
from stream_detector.events.reshaping.rows import owners_of
from stream_detector.events.series_kinds import SeriesKind
from stream_detector.events.table import (
    MAX_EVENT_BYTES,
    TOO_LARGE,
    Column,
    Reason,
    Rejection,
    Table,
)
from stream_detector.patterns import matcher

_OBJECTS = ("resource", "scope", "attributes")
_OF_THE_METRIC = {METRIC: "name", "metric": "name", "type": "type", "unit": "unit"}
# These describe a resource and do not tell it from another. Some are too long for a key, and
# others change with an upgrade.
_DESCRIPTIONS = [
    f"resource.{name}"
    for name in (
        *("telemetry.*", "os.description", "host.ip", "host.mac", "host.cpu.*"),
        *("process.command_args", "process.command_line", "process.runtime.*"),
    )
]
_NOTHING: Reading = (Metric("", "", "", False, b"{}", b"{}"), b"{}", 0, nan, 0)


class OtlpDecoder:
    """A record is used or rejected whole. A reading that is not finite is skipped."""

    def __init__(self, plan: FieldPlan) -> None:
        source, self._fields = plan.input, list(plan.fields)
        self._json = Flattener(JSON)
        self._is_gauge, self._is_counter = matcher(source.gauges), matcher(source.counters)
        self._has_patterns = bool(source.gauges or source.counters)
        identifying = source.model_copy(update={"ignore": (*source.ignore, *_DESCRIPTIONS)})
        self._labels = {field: LabelReader(field, identifying) for field in source.label_objects}

    def decode(self, values: Sequence[bytes]) -> Table:
        readings: list[Reading] = []
        sizes, rejections = [], {}
        for value in values:
            found = self._read(value)
            if isinstance(found, Rejection):
                rejections[len(readings)], found = found, []
            readings += found or [_NOTHING]
            sizes.append(len(found) or 1)
        metrics = list(map(itemgetter(0), readings))
        numbers, counts = (to_floats(list(map(itemgetter(at), readings))) for at in (3, 4))
        made: dict[str, Column] = {VALUE: numbers, SERIES_COUNT: counts}
        if SERIES_COUNT in self._fields:
            made[SERIES_KIND] = self._kinds(metrics, counts)
        else:  # the engine takes no means of intervals, so this is the mean since the start
            made[VALUE] = numbers / np.maximum(counts, 1)
        columns = {
            field: made[field] if field in made else self._column(field, readings, metrics)
            for field in self._fields
        }
        empty = [
            row for row in np.flatnonzero(~np.isfinite(numbers)).tolist() if row not in rejections
        ]
        event = partial(_event, readings)
        return Table(columns, len(readings), event, rejections, empty, owners_of(sizes))

    def decode_keys(self, keys: Sequence[bytes | None]) -> Column:
        return keys

    def _read(self, value: bytes) -> list[Reading] | Rejection:
        if len(value) > MAX_EVENT_BYTES:
            return TOO_LARGE
        if not value or value.isspace() or value == b"{}":
            return []
        try:
            return (self._protobuf if is_protobuf(value) else self._json).readings(value)
        except MalformedError as error:
            return Rejection(Reason.MALFORMED, f"the record is not OTLP metrics ({error})")
        except MissingExtraError:
            if holds_protobuf_metrics(value):
                raise
            return Rejection(Reason.MALFORMED, "the record is not OTLP metrics")

    @cached_property
    def _protobuf(self) -> Flattener:
        require("otlp")
        from stream_detector.events.otlp.protobuf_encoding import PROTOBUF

        return Flattener(PROTOBUF)

    def _kinds(self, metrics: Sequence[Metric], counts: Floats) -> Floats:
        """By input.gauges and input.counters, and otherwise by the metric's type."""
        are_counters = list(map(attrgetter("is_counter"), metrics))
        if self._has_patterns:
            names = list(map(attrgetter("name"), metrics))
            chosen = {name: True for name in set(names) if self._is_counter(name)}
            chosen |= {name: False for name in set(names) if self._is_gauge(name)}
            are_counters = list(map(chosen.get, names, are_counters))
        is_rate = np.frombuffer(bytes(are_counters), np.bool_) & (counts == 0)
        return np.where(is_rate, float(SeriesKind.COUNTER), float(SeriesKind.GAUGE))

    def _column(self, field: str, readings: list[Reading], metrics: list[Metric]) -> Column:
        if field in _OF_THE_METRIC:
            return list(map(attrgetter(_OF_THE_METRIC[field]), metrics))
        if field == "time":
            return [reading[2] or None for reading in readings]
        root, _, path = field.partition(".")
        if root not in _OBJECTS or not path:
            return [None] * len(readings)
        objects = list(
            map(itemgetter(1), readings) if root == "attributes" else map(attrgetter(root), metrics)
        )
        distinct = list(set(objects))
        if field == root + ALL_MEMBERS and field in self._labels:
            values = self._labels[field].read(distinct)
        else:
            values = JsonDecoder([path]).decode(distinct).columns[path]
        by_object = dict(zip(distinct, values, strict=True))
        return list(map(by_object.__getitem__, objects))


def _event(readings: Sequence[Reading], position: int) -> bytes:
    metric, attributes, time, value, count = readings[position]
    event: dict[str, object] = {"metric": metric.name, "type": metric.type, "unit": metric.unit}
    event |= {"time": time, VALUE: value / count if count else value}
    objects = map(msgspec.Raw, (metric.resource, metric.scope, attributes))
    return msgspec.json.encode(event | dict(zip(_OBJECTS, objects, strict=True)))
