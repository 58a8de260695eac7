"""Flattens an export request of either encoding into readings, each of one series."""

from collections.abc import Callable
from functools import lru_cache
from math import nan
from typing import Any

import msgspec

from stream_detector.events.otlp.attributes import AttributeObjects
from stream_detector.events.otlp.encoding import Encoding, MalformedError
from stream_detector.events.texts import MAX_KEY_CHARACTERS

_NO_RECORDED_VALUE = 1  # among a point's flags
_CUMULATIVE = (2, "AGGREGATION_TEMPORALITY_CUMULATIVE")


class Metric(msgspec.Struct, gc=False):
    """What the readings of one name in one scope share."""

    name: str
    type: str
    unit: str
    is_counter: bool
    resource: bytes  # this and the scope are JSON objects
    scope: bytes


# The metric, the point's attributes as JSON, nanoseconds, the value, and a count. Where the count
# is not 0, the value is the sum of so many observations, and both have run since some start.
Reading = tuple[Metric, bytes, int, float, int]


class Flattener:
    """A number gives one reading, and a histogram or summary its count and its mean."""

    def __init__(self, encoding: Encoding) -> None:
        self._parse, self._bytes_of = encoding.parse, encoding.attribute_bytes
        self._objects = AttributeObjects(encoding)

    def readings(self, record: bytes) -> list[Reading]:
        """Raises MalformedError."""
        readings: list[Reading] = []
        for source in self._parse(record).resource_metrics:
            # In JSON, a message that is absent is None.
            described = source.resource
            resource = self._objects[self._bytes_of(described.attributes)] if described else b"{}"
            for group in source.scope_metrics:
                scope = _scope_object(_checked(group.scope.name if group.scope else "", "scope"))
                for metric in group.metrics:
                    self._add_metric(readings.append, metric, resource, scope)
        return readings

    def _add_metric(
        self, add: Callable[[Reading], None], metric: Any, resource: bytes, scope: bytes
    ) -> None:
        name, type = _checked(metric.name, "metric"), metric.WhichOneof("data")
        if type is None:
            return
        if not name:
            raise MalformedError("a metric has no name")
        data, unit = getattr(metric, type), metric.unit
        runs_on = type == "summary" or (
            type != "gauge" and data.aggregation_temporality in _CUMULATIVE
        )
        if type in ("gauge", "sum"):
            is_counter = runs_on and data.is_monotonic
            self._add_numbers(add, data, Metric(name, type, unit, is_counter, resource, scope))
        else:
            count = Metric(f"{name}.count", type, unit, runs_on, resource, scope)
            mean = Metric(f"{name}.mean", type, unit, False, resource, scope)
            self._add_distributions(add, data, count, mean)

    def _add_numbers(self, add: Callable[[Reading], None], data: Any, metric: Metric) -> None:
        objects, bytes_of = self._objects, self._bytes_of
        for point in data.data_points:
            if not point.flags & _NO_RECORDED_VALUE:
                value = point.as_double or point.as_int or (0 if point.WhichOneof("value") else nan)
                add((metric, objects[bytes_of(point.attributes)], point.time_unix_nano, value, 0))

    def _add_distributions(
        self, add: Callable[[Reading], None], data: Any, counts: Metric, means: Metric
    ) -> None:
        for point in data.data_points:
            if point.flags & _NO_RECORDED_VALUE:
                continue
            attributes = self._objects[self._bytes_of(point.attributes)]
            time, count = point.time_unix_nano, point.count
            add((counts, attributes, time, count, 0))
            # A summary always has a sum, which JSON leaves out when it is 0.
            if count > 0 and (means.type == "summary" or point.HasField("sum")):
                total = point.sum or 0.0
                if counts.is_counter:
                    add((means, attributes, time, total, count))
                else:
                    add((means, attributes, time, total / count, 0))


def _checked(name: str, owner: str) -> str:
    if len(name) > MAX_KEY_CHARACTERS:
        raise MalformedError(f"a {owner}'s name has more than {MAX_KEY_CHARACTERS:,} characters")
    return name


@lru_cache(maxsize=1024)
def _scope_object(name: str) -> bytes:
    """Without its version, or an upgrade would begin each series anew."""
    return msgspec.json.encode({"name": name} if name else {})
