"""Protobuf: finds the type of each record, and parses it with the protobuf library."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from google.protobuf.message_factory import GetMessageClass

from stream_detector.events.registry import messages
from stream_detector.events.registry.definitions import Definition
from stream_detector.events.registry.groups import decode_in_groups
from stream_detector.events.registry.objects import RejectedError, decode_objects
from stream_detector.events.registry.proto_files import file_descriptor
from stream_detector.events.table import MAX_EVENT_BYTES, Reason, Rejection, Table

_FIRST_MESSAGE = b"\0"
_VARINT = re.compile(rb"[\x80-\xff]{0,4}[\x00-\x7f]")
_MAX_INDEXES = 32
_MAX_VALUES = MAX_EVENT_BYTES // 2  # more than JSON of the largest size can hold
_TOO_MANY = Rejection(
    Reason.TOO_LARGE, f"the record's messages have more than {_MAX_VALUES:,} fields"
)
_NO_SUCH_MESSAGE = Rejection(Reason.MALFORMED, "the record names a message that its schema lacks")
_MISFIT = Rejection(Reason.MALFORMED, "the record does not fit its Protobuf schema")
_TOO_DEEP = Rejection(Reason.TOO_DEEP, "the record's messages are nested more than 100 levels deep")


class ProtobufDecoder:
    """A record begins with a list of indexes, which picks one of the schema's messages."""

    def __init__(self, definition: Definition, fields: Sequence[str]) -> None:
        self._fields = fields
        self._file = file_descriptor(definition)
        self._codecs: dict[str, _MessageCodec] = {}

    def decode(self, values: Sequence[bytes]) -> Table:
        prefixes = [value[:1] for value in values]
        if prefixes.count(_FIRST_MESSAGE) < len(prefixes):
            prefixes = list(map(_index_bytes, values))
        return decode_in_groups(values, prefixes, self._fields, self._decode_group)

    def _decode_group(self, prefix: bytes, values: Sequence[bytes]) -> Table | Rejection:
        kind, choices = None, list(self._file.message_types_by_name.values())
        indexes = [_number(varint) for varint in _VARINT.findall(prefix)[1:]]
        for index in [0] if prefix == _FIRST_MESSAGE else indexes:
            if not 0 <= index < len(choices):
                return _NO_SUCH_MESSAGE
            kind = choices[index]
            choices = list(kind.nested_types)
        if kind is None:
            return _NO_SUCH_MESSAGE
        if kind.full_name not in self._codecs:
            self._codecs[kind.full_name] = _MessageCodec(kind)
        codec, start = self._codecs[kind.full_name], len(prefix)
        return decode_objects(codec, self._fields, [value[start:] for value in values])


class _MessageCodec:
    """The `Codec` of one type of message."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._parse = GetMessageClass(kind).FromString
        # Two bytes can stand for a message of many fields, each with its zero value.
        self._harmless_bytes = _MAX_VALUES // max(messages.most_fields(kind), 1)

    def parse(self, payload: bytes) -> Any:
        message = self._parse(payload)
        if len(payload) > self._harmless_bytes and messages.holds_more(message, _MAX_VALUES):
            raise RejectedError(_TOO_MANY)
        return message

    def rejection(self, error: Exception) -> Rejection:
        return _TOO_DEEP if "depth" in str(error).rpartition(":")[2].lower() else _MISFIT

    def column(self, objects: Sequence[Any], path: str) -> Sequence[Any]:
        return messages.column(self._kind, objects, path)

    def json(self, parsed: Any) -> bytes:
        return msgspec.json.encode(messages.objects(self._kind, [parsed])[0])


def _index_bytes(value: bytes) -> bytes:
    """The count of indexes and the indexes, as they are written. Empty if they are broken."""
    varint = _VARINT.match(value)
    if not varint or not 0 <= (count := _number(varint[0])) <= _MAX_INDEXES:
        return b""
    for _ in range(count):
        if not (varint := _VARINT.match(value, varint.end())):
            return b""
    return value[: varint.end()]


def _number(varint: bytes) -> int:
    zigzag = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint))
    return (zigzag >> 1) ^ -(zigzag & 1)
