"""Events inside a record: under a path, in an array, or as JSON text in a field."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from stream_detector.arrays import Ints
from stream_detector.config.input import WHOLE_RECORD
from stream_detector.events.json_table import NOT_JSON, JsonDecoder, standardise
from stream_detector.events.reshaping.rows import carry_rejections, owners_of, repeated
from stream_detector.events.table import MAX_EVENT_BYTES, Column, Decoder, Table

_NO_EVENT, _NO_FIELDS = b"", b"{}"  # the first is skipped; the second is rejected, unless filtered
_to_elements = msgspec.json.Decoder(list[Raw]).decode
_to_text = msgspec.json.Decoder(str).decode
_to_members = msgspec.json.Decoder(dict[str, Raw]).decode


def nested_decoder(
    steps: Sequence[str], fields: Sequence[str], numeric: Collection[str], raw: Sequence[str]
) -> Decoder:
    """Reads the fields as a `JsonDecoder` does, from the events that these paths lead to."""
    if not steps:
        return JsonDecoder(fields, numeric, raw)
    inner = nested_decoder(steps[1:], fields, numeric, raw)
    if steps[0] == WHOLE_RECORD:
        return _NestedDecoder(WHOLE_RECORD, None, inner)
    return _NestedDecoder(steps[0], JsonDecoder(fields, numeric, [*raw, steps[0]]), inner)


class _NestedDecoder:
    """Goes one step in. A field that an event lacks is taken from the object around it."""

    def __init__(self, path: str, outer: Decoder | None, inner: Decoder) -> None:
        self._path, self._outer, self._inner = path, outer, inner

    def decode(self, values: Sequence[bytes]) -> Table:
        outer = self._outer.decode(values) if self._outer else None
        contents: Column = outer.columns[self._path] if outer else values
        found = list(map(_events_in, contents))
        for position in (*outer.rejections, *outer.empty) if outer else ():
            found[position] = [_NO_EVENT]
        table = self._inner.decode([event for events in found for event in events])
        owners = owners_of(list(map(len, found)))
        table.owners = owners if table.owners is None else owners[table.owners]
        return self._within(outer, table, table.owners) if outer else table

    def decode_keys(self, keys: Sequence[bytes | None]) -> Column:
        return keys

    def _within(self, outer: Table, table: Table, owners: Ints) -> Table:
        for field, column in table.columns.items():
            if field != self._path and field in outer.columns:
                table.columns[field] = _inherit(column, outer.columns[field], owners)
        carry_rejections(outer, table)
        own_event, path = table.event, self._path

        @lru_cache(maxsize=1)  # a record's events come together
        def around(owner: int) -> dict[str, Raw]:
            members = _to_members(outer.event(owner))
            members.pop(path if path in members else path.partition(".")[0], None)
            return members

        def event(position: int) -> bytes:
            members = around(int(owners[position])) | _to_members(own_event(position))
            return msgspec.json.encode(members)

        table.event = event
        return table


def _events_in(content: Any) -> list[bytes]:
    """At least one. What cannot be opened is passed on whole, for the next decoder to reject."""
    if content is None:
        return [_NO_FIELDS]
    text = bytes(content).strip()
    try:
        if text.startswith(b'"'):
            text = _to_text(text).encode().strip()
        if text.startswith(b"[") and len(text) <= MAX_EVENT_BYTES:
            return [_as_object(element) for element in _elements(text)] or [_NO_EVENT]
    except (ValueError, *NOT_JSON):
        return [text]
    return [_NO_EVENT if text == b"null" else text]


def _elements(array: bytes) -> list[bytes]:
    try:
        return list(map(bytes, _to_elements(array)))
    except msgspec.DecodeError:
        return list(map(bytes, _to_elements(standardise(array))))


def _as_object(element: bytes) -> bytes:
    """An event that is an array, such as a time and a value, has the fields 0, 1 and so on."""
    if not element.startswith(b"["):
        return element
    return msgspec.json.encode(dict(enumerate(_to_elements(element))))


def _inherit(own: Column, outer: Column, owners: Ints) -> Column:
    if isinstance(outer, np.ndarray):
        if np.isnan(outer).all():
            return own
    elif all(value is None for value in outer):
        return own
    pairs = zip(own, repeated(outer, owners), strict=True)
    return [around if value is None or value != value else value for value, around in pairs]
