"""Records in a registry's wire format: a zero byte, a schema id of four bytes, then the data."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from stream_detector.config.client import RegistrySettings
from stream_detector.config.input import RECORD_KEY
from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.registry.client import Registry
from stream_detector.events.registry.definitions import Definitions
from stream_detector.events.registry.groups import decode_in_groups
from stream_detector.events.registry.schemas import Schemas
from stream_detector.events.table import MAX_EVENT_BYTES, TOO_LARGE, Reason, Rejection, Table
from stream_detector.events.texts import MAX_KEY_CHARACTERS

_HEADER = 5
_OVERSIZED = b"longer than a header"
_REMEMBERED_KEY_BYTES = 32 << 20
_BYTES_PER_ENTRY = 200
_UNFRAMED = Rejection(
    Reason.MALFORMED, "the record does not begin with a zero byte and a schema id"
)


class RegistryDecoder:
    """Reads each record with the schema that wrote it, so that schemas are free to change."""

    def __init__(
        self, settings: RegistrySettings, topic: str | None, format: str, fields: Sequence[str]
    ) -> None:
        definitions = Definitions(Registry(settings), topic)
        self._format = format
        self._json = JsonDecoder(fields)
        self._schemas = Schemas(definitions, fields)
        self._key_schemas = Schemas(definitions, [], "key")
        self._keys: dict[bytes | None, Any] = {}
        self._key_bytes = 0

    def decode(self, values: Sequence[bytes]) -> Table:
        return self._decode(self._schemas, values)

    def decode_keys(self, keys: Sequence[bytes | None]) -> Sequence[Any]:
        """A key that no schema can read stays as it is: plain keys may begin with a zero too."""
        if RECORD_KEY not in self._schemas.fields:
            return keys
        if self._key_bytes > _REMEMBERED_KEY_BYTES:
            self._keys, self._key_bytes = {}, 0
        new = [
            key
            for key in set(keys).difference(self._keys)
            if key and len(key) <= 4 * MAX_KEY_CHARACTERS and _schema_id(key[:_HEADER]) is not None
        ]
        if new:
            self._keys |= _read_keys(self._decode(self._key_schemas, new), new)
            self._key_bytes += sum(_BYTES_PER_ENTRY + 2 * len(key) for key in new)
        return list(map(self._keys.get, keys, keys)) if self._keys else keys

    def commonest_format(self, values: Sequence[bytes]) -> str:
        uses = _uses(_headers(values))
        formats = Counter({"json": sum(map(bool, values)) - uses.total()})
        for schema_id, schema in self._schemas.find(uses).items():
            formats[schema.format] += uses[schema_id]
        return formats.most_common(1)[0][0]

    def _decode(self, schemas: Schemas, values: Sequence[bytes]) -> Table:
        headers = _headers(values)
        found = schemas.find(_uses(headers))

        def decode_group(header: bytes, group: Sequence[bytes]) -> Table | Rejection:
            if header == _OVERSIZED:
                return TOO_LARGE
            if (schema_id := _schema_id(header)) is None:
                plain_json = self._format == "json" or not header
                return self._json.decode(group) if plain_json else _UNFRAMED
            if schema_id not in found:
                return schemas.rejection(schema_id)
            return found[schema_id].decode([value[_HEADER:] for value in group])

        return decode_in_groups(values, headers, schemas.fields, decode_group)


def _headers(values: Sequence[bytes]) -> list[bytes]:
    if max(map(len, values), default=0) > MAX_EVENT_BYTES:
        return [_OVERSIZED if len(v) > MAX_EVENT_BYTES else v[:_HEADER] for v in values]
    return [value[:_HEADER] for value in values]


def _schema_id(header: bytes) -> int | None:
    """Ids are signed and never negative."""
    framed = len(header) == _HEADER and header[0] == 0 and header[1] < 0x80
    return int.from_bytes(header) if framed else None


def _uses(headers: Sequence[bytes]) -> Counter[int]:
    ids = ((_schema_id(header), records) for header, records in Counter(headers).items())
    return Counter({schema_id: records for schema_id, records in ids if schema_id is not None})


def _read_keys(table: Table, keys: list[bytes]) -> dict[bytes | None, Any]:
    read: dict[bytes | None, Any] = {key: key for key in keys}
    for position, key in enumerate(keys):
        rejection = table.rejections.get(position)
        if not rejection or rejection.reason is Reason.NOT_AN_OBJECT:  # JSON, such as "web-7" or 7
            with suppress(ValueError, msgspec.DecodeError):
                read[key] = _key_value(key[_HEADER:] if rejection else table.event(position))
    return read


def _key_value(text: bytes) -> Any:
    """A single value is itself, even as the only field of a record. Any other key is its JSON."""
    value = msgspec.json.decode(text)
    while isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    return text.decode() if isinstance(value, dict | list) else value
