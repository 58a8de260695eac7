"""OTLP's lists of typed keys and values, as plain JSON objects."""

from collections.abc import Hashable, Iterable
from typing import Any

import msgspec

from stream_detector.events.otlp.encoding import Encoding, MalformedError

_REMEMBERED_BYTES = 96 << 20
_BYTES_PER_ENTRY = 250
_MOST_LEVELS = 16


class AttributeObjects(dict[Hashable, bytes]):
    """Gives the JSON for an encoding's `attribute_bytes`, and remembers it."""

    def __init__(self, encoding: Encoding) -> None:
        self._parse = encoding.parse_attributes
        self._bytes = 0

    def __missing__(self, written: Hashable) -> bytes:
        if self._bytes > _REMEMBERED_BYTES:
            self.clear()
            self._bytes = 0
        json = self[written] = msgspec.json.encode(_object(self._parse(written), _MOST_LEVELS))
        parts: Any = written if isinstance(written, tuple) else [written]
        self._bytes += _BYTES_PER_ENTRY + len(json) + sum(map(bytes.__sizeof__, parts))
        return json


def _object(pairs: Iterable[Any], levels: int) -> dict[str, object]:
    return {pair.key: _plain(pair.value, levels) for pair in pairs}


def _plain(value: Any, levels: int) -> object:
    if not levels:
        raise MalformedError(f"an attribute is nested more than {_MOST_LEVELS} levels deep")
    which = value and value.WhichOneof("value")
    if which == "array_value":
        return [_plain(each, levels - 1) for each in value.array_value.values]
    if which == "kvlist_value":
        return _object(value.kvlist_value.values, levels - 1)
    return which and getattr(value, which)
