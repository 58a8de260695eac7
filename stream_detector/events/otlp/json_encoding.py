"""OTLP's JSON, as messages that answer as Protobuf's do. Unknown members are ignored."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from stream_detector.events.json_table import NOT_JSON
from stream_detector.events.otlp.encoding import Encoding, MalformedError

_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_NO_ATTRIBUTES = Raw(b"[]")


class _Message(msgspec.Struct, rename="camel", frozen=True, gc=False):
    def HasField(self, name: str) -> bool:
        return getattr(self, name) is not None

    def WhichOneof(self, group: str) -> str | None:
        for name in _ONE_OF[type(self)]:
            if getattr(self, name) is not None:
                return name
        return None


class _AnyValue(_Message, frozen=True):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: _Int64 | None = None
    double_value: float | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None
    bytes_value: bytes | None = None


class _KeyValue(_Message, frozen=True):
    key: str = ""
    value: _AnyValue | None = None


class _Array(_Message, frozen=True):
    values: tuple[_AnyValue, ...] = ()


class _Pairs(_Message, frozen=True):
    values: tuple[_KeyValue, ...] = ()


class _Point(_Message, frozen=True):
    """Of any type of metric."""

    attributes: Raw = _NO_ATTRIBUTES
    time_unix_nano: _Int64 = 0
    as_double: float | None = None
    as_int: _Int64 | None = None
    count: _Int64 = 0
    sum: float | None = None
    flags: int = 0


class _Data(_Message, frozen=True):
    data_points: tuple[_Point, ...] = ()
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(_Message, frozen=True):
    gauge: _Data | None = None
    sum: _Data | None = None
    histogram: _Data | None = None
    exponential_histogram: _Data | None = None
    summary: _Data | None = None
    name: str = ""
    unit: str = ""


class _Scope(_Message, frozen=True):
    name: str = ""


class _ScopeMetrics(_Message, frozen=True):
    scope: _Scope | None = None
    metrics: tuple[_Metric, ...] = ()


class _Resource(_Message, frozen=True):
    attributes: Raw = _NO_ATTRIBUTES


class _ResourceMetrics(_Message, frozen=True):
    scope_metrics: tuple[_ScopeMetrics, ...] = ()
    resource: _Resource | None = None


class _Request(_Message, frozen=True):
    resource_metrics: tuple[_ResourceMetrics, ...]


_ONE_OF: dict[type, tuple[str, ...]] = {
    _AnyValue: _AnyValue.__struct_fields__,
    _Point: ("as_double", "as_int"),
    _Metric: ("gauge", "sum", "histogram", "exponential_histogram", "summary"),
}


def _parser(type: Any) -> Callable[[bytes], Any]:
    # Not strict, since 64-bit integers, NaN and infinities are written as text.
    decode = msgspec.json.Decoder(type, strict=False).decode

    def parse(text: bytes) -> Any:
        try:
            return decode(text)
        except NOT_JSON as error:
            raise MalformedError(f"{error!s:.200}") from None

    return parse


_parse_attributes = _parser(list[_KeyValue] | None)
JSON = Encoding(_parser(_Request), bytes, lambda text: _parse_attributes(text) or ())
