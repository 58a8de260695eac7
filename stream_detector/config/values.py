"""The kinds of value that settings are written in: durations, sizes, spans, names, `where`."""

import math
import re
import sys
from contextlib import suppress
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, PlainValidator, TypeAdapter

_UNITS = {"w": 604_800.0, "d": 86_400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*"
_SIZE_UNITS = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 1000}
Scalar = str | int | float | bool


class Section(BaseModel):
    """One table of the settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def parse_duration(value: object) -> float:
    """Seconds in a duration such as "90s" or "1h30m"."""
    if not isinstance(value, str) or not re.fullmatch(f"(?:{_PART})+", value.strip()):
        raise ValueError(f'{value!r} is not a duration; write one like "30s", "10m", "1h" or "7d"')
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, value))


def format_duration(seconds: float) -> str:
    """The shortest exact way to write a duration: 600 is "10m"."""
    for unit, size in _UNITS.items():
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{round(seconds, 3):g}s"


def _parse_size(value: object) -> int:
    with suppress(ValueError, OverflowError):
        if 0 < (size := TypeAdapter(ByteSize).validate_python(value)) <= sys.maxsize:
            return int(size)
    raise ValueError(f'{value!r} is not a size; write one like "500MB", "4GB" or "2GiB"')


def format_size(size: int) -> str:
    """To three digits, as a setting is written: 1,500,000 is "1.5MB"."""
    rounded = float(f"{size:.3g}")
    unit = next((unit for unit, each in _SIZE_UNITS.items() if rounded >= each), "B")
    return f"{rounded / _SIZE_UNITS.get(unit, 1):g}{unit}"


class Span(NamedTuple):
    """A number of events, a duration of event time, or both. A part not given is None."""

    events: float | None = None
    seconds: float | None = None


def _parse_span(value: object) -> Span:
    if isinstance(value, Span):
        return value
    parts = value if isinstance(value, list | tuple) else [value]
    parts = [math.inf if part == "inf" else part for part in parts]
    counts = [p for p in parts if isinstance(p, int | float) and not isinstance(p, bool)]
    durations = [parse_duration(p) for p in parts if isinstance(p, str)]
    understood = len(counts) + len(durations) == len(parts) > 0
    if not understood or len(counts) > 1 or len(durations) > 1 or not all(c >= 0 for c in counts):
        raise ValueError('write a number of events, a duration or both, such as [3000, "1h"]')
    return Span(float(counts[0]) if counts else None, durations[0] if durations else None)


def parse_names(value: object) -> object:
    if isinstance(value, str | int):  # a field of an array is named by a number
        return [name.strip() for name in str(value).split(",") if name.strip()]
    return value


def _check_topic(name: object) -> object:
    if not isinstance(name, str | int) or not re.fullmatch(r"[\w.-]{1,249}", str(name), re.ASCII):
        raise ValueError("use up to 249 letters, digits, dots, hyphens and underscores")
    return str(name)


TEXT_OPERATORS = ("==", "!=", "~", "!~")


class Comparison(NamedTuple):
    """One test of a value, such as ">= 500"."""

    operator: str  # one of == != ~ !~ < <= > >=
    operand: Scalar


class Condition(NamedTuple):
    """A test of one field. It must pass an `==`, a `~` or the bounds, and each `!=` and `!~`."""

    field: str
    comparisons: tuple[Comparison, ...]


def _comparison(field: str, value: object) -> Comparison:
    if not isinstance(value, Scalar):
        raise ValueError(f'{field} needs a value, a list or a comparison such as ">= 500"')
    written = re.fullmatch(r"\s*(==|!=|<=|>=|<|>|!?~(?=\s))\s*(.*?)\s*", str(value))
    if not written:
        return Comparison("==", value)
    operator, operand = written.groups()
    if operator in TEXT_OPERATORS:
        return Comparison(operator, operand)
    try:
        return Comparison(operator, float(operand))
    except ValueError:
        raise ValueError(f'{field} = "{value}": {operator} needs a number') from None


def _parse_where(table: object, *, prefix: str = "") -> tuple[Condition, ...]:
    if not isinstance(table, dict):
        raise ValueError('write a table, such as { env = "prod", status = ">= 500" }')
    conditions: list[Condition] = []
    for name, value in sorted(table.items()):
        field = prefix + name
        if isinstance(value, dict):  # TOML reads the bare key a.b as a nested table
            conditions += _parse_where(value, prefix=f"{field}.")
        elif value == []:
            raise ValueError(f"{field} is an empty list, which no record would match")
        else:
            values = value if isinstance(value, list) else [value]
            conditions.append(Condition(field, tuple(_comparison(field, v) for v in values)))
    return tuple(conditions)


Where = Annotated[tuple[Condition, ...], PlainValidator(_parse_where)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
Size = Annotated[int, PlainValidator(_parse_size)]
SpanSetting = Annotated[Span, PlainValidator(_parse_span)]
Names = Annotated[tuple[str, ...], BeforeValidator(parse_names)]
TopicName = Annotated[str, BeforeValidator(_check_topic)]
