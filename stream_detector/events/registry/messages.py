"""Protobuf messages into JSON's values, one field of many messages at a time.

The library's own conversion is ten times slower, and writes 64-bit numbers and durations as text.
"""

from collections.abc import Callable, Sequence
from itertools import chain, compress, islice
from operator import attrgetter, methodcaller
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from stream_detector.events.paths import follow, splits
from stream_detector.events.registry import values
from stream_detector.events.registry.objects import spread

Messages = Sequence[Any]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
# Types that stand for one of their fields.
_CONTAINERS = {f"google.protobuf.{name}Value": "value" for name in _WRAPPED} | {
    "google.protobuf.Struct": "fields",
    "google.protobuf.ListValue": "values",
}
_ANY_VALUE = "google.protobuf.Value"
_SCALARS: dict[str, Callable[[Messages], Sequence[Any]]] = {
    "google.protobuf.Timestamp": lambda times: values.instants(
        [time.seconds * 10**6 + time.nanos // 1000 for time in times]
    ),
    "google.protobuf.Duration": lambda spans: [
        (s.seconds * 10**9 + s.nanos) / 10**9 for s in spans
    ],
    "confluent.type.Decimal": lambda numbers: [values.decimal(n.value, n.scale) for n in numbers],
}
_SPECIAL = {*_CONTAINERS, *_SCALARS, _ANY_VALUE}


def column(kind: Any, messages: Messages, path: str) -> Sequence[Any]:
    """The value at a dotted path in each message, of which `kind` is the descriptor."""
    if kind.full_name in _SPECIAL:
        return follow(_convert_messages(kind, messages), path)
    name, rest = next(iter(splits(path)), (path, ""))  # a field's own name has no dots
    field = kind.fields_by_name.get(name)
    if field is None:
        return [None] * len(messages)
    if not rest:
        return _read(field, messages)
    if field.message_type and not field.is_repeated:
        return _where_set(field, messages, lambda inner: column(field.message_type, inner, rest))
    return follow(_read(field, messages), rest)


def objects(kind: Any, messages: Messages) -> list[dict[str, Any]]:
    """Whole messages, without the fields that are not set."""
    results: list[dict[str, Any]] = [{} for _ in messages]
    for field in kind.fields if messages else ():
        for result, value in zip(results, _read(field, messages), strict=True):
            if value is not None:
                result[field.name] = value
    return results


def most_fields(kind: Any) -> int:
    """The number of fields in the widest type of message that this one can hold."""
    kinds = [kind]
    for outer in kinds:
        kinds += {field.message_type for field in outer.fields} - {None, *kinds}
    return max(len(each.fields) for each in kinds)


def holds_more(message: Any, limit: int) -> bool:
    """Whether it and the messages within it have more than `limit` fields in all."""
    unseen = [(message.DESCRIPTOR, [message])]
    limit -= len(message.DESCRIPTOR.fields)
    while unseen:
        kind, group = unseen.pop()
        for field in (field for field in kind.fields if field.message_type):
            inner = field.message_type
            if not field.is_repeated:
                found = [[getattr(m, field.name)] for m in group if m.HasField(field.name)]
            elif not inner.GetOptions().map_entry:
                found = list(map(attrgetter(field.name), group))
            elif inner := inner.fields_by_name["value"].message_type:
                found = [getattr(m, field.name).values() for m in group]
            else:
                continue
            limit -= sum(map(len, found)) * max(len(inner.fields), 1)
            if limit < 0:
                return True
            if members := list(chain.from_iterable(found)):
                unseen.append((inner, members))
    return False


def _read(field: Any, messages: Messages) -> Sequence[Any]:
    if not field.is_repeated:
        return _where_set(field, messages, lambda found: _convert(field, found))
    groups = list(map(attrgetter(field.name), messages))
    entry = field.message_type
    if entry and entry.GetOptions().map_entry:
        keys = [sorted(group) for group in groups]  # the library's order differs from run to run
        found = [group[key] for group, own in zip(groups, keys, strict=True) for key in own]
        items = iter(_convert(entry.fields_by_name["value"], found))
        return [{_key_text(key): next(items) for key in own} for own in keys]
    items = iter(_convert(field, [item for group in groups for item in group]))
    return [list(islice(items, len(group))) for group in groups]


def _where_set(
    field: Any, messages: Messages, convert: Callable[[Messages], Sequence[Any]]
) -> Sequence[Any]:
    get = attrgetter(field.name)
    if field.has_presence:
        present = list(map(methodcaller("HasField", field.name), messages))
        if not all(present):
            return spread(convert(list(map(get, compress(messages, present)))), present)
    return convert(list(map(get, messages)))


def _convert(field: Any, found: Sequence[Any]) -> Sequence[Any]:
    if not found:
        return found
    if field.message_type:
        return _convert_messages(field.message_type, found)
    if field.enum_type:
        if field.enum_type.full_name == "google.protobuf.NullValue":
            return [None] * len(found)
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return list(map(names.get, found, found))
    if field.type == FieldDescriptor.TYPE_FLOAT:
        return values.singles(found)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return list(map(values.base64, found))
    return found


def _convert_messages(kind: Any, messages: Messages) -> Sequence[Any]:
    if convert := _SCALARS.get(kind.full_name):
        return convert(messages)
    if name := _CONTAINERS.get(kind.full_name):
        return _read(kind.fields_by_name[name], messages)
    whole = objects(kind, messages)
    if kind.full_name == _ANY_VALUE:
        return [next(iter(members.values()), None) for members in whole]
    return whole


def _key_text(key: str | bytes | int) -> str:
    if isinstance(key, bytes):  # proto2 lets text through that is not UTF-8
        return key.decode(errors="replace")
    return str(key).lower() if isinstance(key, bool) else str(key)
