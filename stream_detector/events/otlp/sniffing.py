"""Tells OTLP metrics from other records, and one encoding from the other, without the extra."""

import re

_JSON = re.compile(rb'\s*\{\s*"resourceMetrics"\s*:\s*\[')
_LENGTH_DELIMITED = 2
_LONGEST_VARINT_BITS = 35
# Field numbers: resource_metrics, scope_metrics and metrics; then those of a metric.
_PATH_TO_METRICS = (1, 2, 2)
_NAME, _DATA = 1, (5, 7, 9, 10, 11)


def is_otlp(value: bytes) -> bool:
    """Whether a record looks like metrics in either encoding. Logs and traces do not."""
    return bool(_JSON.match(value)) or holds_protobuf_metrics(value)


def holds_protobuf_metrics(value: bytes) -> bool:
    messages = [value]
    for wanted in _PATH_TO_METRICS:
        messages = [body for each in messages for at, body in _fields(each) if at == wanted]
    metrics = (dict(_fields(message)) for message in messages)
    return any(_NAME in metric and any(at in metric for at in _DATA) for metric in metrics)


def is_protobuf(value: bytes) -> bool:
    """A request begins with the byte of a newline, and the next may happen to be that of "{"."""
    if not value.startswith(b"\n"):
        return False
    return not value.lstrip().startswith(b"{") or bool(_fields(value))


def _fields(message: bytes) -> list[tuple[int, bytes]]:
    """Each field's number and bytes. None unless all have a length, as those above a point do."""
    fields, at = [], 0
    try:
        while at < len(message):
            tag, at = _varint(message, at)
            size, at = _varint(message, at)
            if tag & 7 != _LENGTH_DELIMITED or at + size > len(message):
                return []
            fields.append((tag >> 3, message[at : at + size]))
            at += size
    except IndexError:
        return []
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. Raises IndexError if it has no end."""
    number = 0
    for shift in range(0, _LONGEST_VARINT_BITS, 7):
        byte, at = message[at], at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise IndexError
