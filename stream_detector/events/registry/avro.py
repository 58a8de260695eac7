"""Avro, read by fastavro with the writer's schema.

fastavro calls a hook for each value of a logical type. The schema is rewritten to put one wherever
JSON needs another kind of value, and on array items that may take no bytes: fastavro would
otherwise build millions of those from a record of ten bytes.
"""

import json
import threading
from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import count
from operator import itemgetter
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from stream_detector.events.paths import follow
from stream_detector.events.registry import values
from stream_detector.events.registry.definitions import Definition
from stream_detector.events.registry.objects import RejectedError
from stream_detector.events.table import MAX_EVENT_BYTES, Reason, Rejection

Convert = Callable[[Any], Any]

# Array items that are not plain values: a record may have this many more than it has bytes,
_SPARE_ITEMS = 100
# and in all no more than JSON of the largest size could hold.
_MAX_ITEMS = MAX_EVENT_BYTES // len('{"a":0},')
_SIZED = ("boolean", "int", "long", "float", "double", "bytes", "string")
_TOO_DEEP = Rejection(Reason.TOO_DEEP, "the record is nested more deeply than Avro can be read")
_TOO_MANY = Rejection(Reason.TOO_LARGE, "the record's arrays have too many items")
_NOT_AN_OBJECT = Rejection(Reason.NOT_AN_OBJECT, "the record is Avro, but not a record or a map")
_MISFIT = Rejection(Reason.MALFORMED, "the record does not fit its Avro schema")

_HOOK = "stream_detector"


def _deferred(base: type, convert: Callable[[Sequence[Any]], Sequence[Any]]) -> type:
    """A type that only marks a number, since converting a column at once is far quicker."""
    return type("Deferred", (base,), {"__slots__": (), "convert": staticmethod(convert)})


def _time(per_second: int, utc: bool) -> type:
    return _deferred(
        int, lambda ticks: values.instants([n * 10**6 // per_second for n in ticks], utc)
    )


_SINGLE = _deferred(float, values.singles)
_TIMES: dict[tuple[str, str], Convert] = {
    ("long", f"{prefix}timestamp-{unit}"): _time(per_second, utc=not prefix)
    for prefix in ("", "local-")
    for unit, per_second in (("millis", 10**3), ("micros", 10**6), ("nanos", 10**9))
}
_TIMES["int", "date"] = values.day
_DEFERRED = {_SINGLE, *_TIMES.values()}


def _call_hook(value: Any, writer_schema: Any, reader_schema: Any) -> Any:
    return writer_schema[_HOOK](value)


for _kind in ("int", "long", "float", "bytes", "fixed", "record"):
    LOGICAL_READERS[f"{_kind}-{_HOOK}"] = _call_hook


class AvroCodec:
    """The `Codec` of one schema. With `scalars`, as for keys, a record need not be an object."""

    def __init__(self, definition: Definition, scalars: bool) -> None:
        self._scalars = scalars
        self._serials = count()
        self._record = threading.local()  # an alert's event is parsed while the next batch is
        named: dict[str, Any] = {}
        for text in definition.imports.values():
            parse_schema(self._rewrite(json.loads(text.source)), named)
        schema = self._rewrite(json.loads(definition.schema.source))
        if not isinstance(schema, dict) or schema["type"] != "record":
            schema = self._wrap(schema, itemgetter("value"))  # only a record keeps `named`
        self._schema = parse_schema(schema, named)

    def parse(self, payload: bytes) -> Any:
        stream = BytesIO(payload)
        self._record.items_left = min(len(payload) + _SPARE_ITEMS, _MAX_ITEMS)
        parsed = schemaless_reader(stream, self._schema, handle_unicode_errors="replace")
        if stream.read(1):
            raise RejectedError(_MISFIT)
        if type(parsed) is not dict and not self._scalars:
            raise RejectedError(_NOT_AN_OBJECT)
        return parsed

    def rejection(self, error: Exception) -> Rejection:
        return _TOO_DEEP if isinstance(error, RecursionError) else _MISFIT

    def column(self, objects: Sequence[Any], path: str) -> Sequence[Any]:
        found = follow(objects, path)
        kinds: set[Any] = set(map(type, found))
        for kind in kinds & _DEFERRED:
            if len(kinds) == 1:
                return list(kind.convert(found))
            converted = iter(kind.convert([value for value in found if type(value) is kind]))
            found = [next(converted) if type(value) is kind else value for value in found]
        return found

    def json(self, parsed: Any) -> bytes:
        return msgspec.json.encode(parsed, enc_hook=lambda marked: marked.convert([marked])[0])

    def _rewrite(self, schema: Any) -> Any:
        """Keeps only what reading needs: fastavro refuses defaults that registries accept."""
        if isinstance(schema, list):
            return [self._rewrite(branch) for branch in schema]
        if isinstance(schema, str):
            return self._leaf({"type": schema}) if schema in _SIZED else schema
        kind = schema["type"]
        names = {key: schema[key] for key in ("name", "namespace") if schema.get(key) is not None}
        if kind in ("record", "error"):
            fields = [
                {"name": field["name"], "type": self._rewrite(field["type"])}
                for field in schema["fields"]
            ]
            return names | {"type": "record", "fields": fields}
        if kind == "array":
            items = self._rewrite(schema["items"])
            given = schema["items"]
            branches = [b for b in given if b != "null"] if isinstance(given, list) else [given]
            sized = all(branch in _SIZED for branch in branches)
            return {"type": kind, "items": items if sized else self._wrap(items, self._count)}
        if kind == "map":
            return {"type": kind, "values": self._rewrite(schema["values"])}
        if kind == "enum":
            return names | {"type": kind, "symbols": schema["symbols"]}
        if kind == "fixed":
            return names | {"size": schema["size"]} | self._leaf(schema)
        return self._leaf(schema) if kind in _SIZED else self._rewrite(kind)

    def _leaf(self, schema: dict[str, Any]) -> Any:
        kind, logical = schema["type"], schema.get("logicalType", "")
        convert = _SINGLE if kind == "float" else _TIMES.get((kind, logical))
        if kind in ("bytes", "fixed"):
            convert = values.base64
            if logical == "decimal":
                scale = int(schema.get("scale", 0))
                return _hooked({"type": kind}, lambda digits: values.decimal(digits, scale))
        return _hooked({"type": kind}, convert) if convert else kind

    def _wrap(self, schema: Any, unwrap: Convert) -> dict[str, Any]:
        """A record of one value takes the same bytes as the value."""
        fields = [{"name": "value", "type": schema}]
        name = f"{_HOOK}_{next(self._serials)}"
        return _hooked({"type": "record", "name": name, "fields": fields}, unwrap)

    def _count(self, wrapper: dict[str, Any]) -> Any:
        self._record.items_left -= 1
        if self._record.items_left < 0:
            raise RejectedError(_TOO_MANY)
        return wrapper["value"]


def _hooked(schema: dict[str, Any], convert: Convert) -> dict[str, Any]:
    return schema | {"logicalType": _HOOK, _HOOK: convert}
