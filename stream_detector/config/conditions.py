"""`where` tables: which records count."""

import re
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

Scalar = str | int | float | bool


class Comparison(NamedTuple):
    """One test of a value, such as ">= 500"."""

    operator: str  # one of == != < <= > >=
    operand: Scalar


class Condition(NamedTuple):
    """A test of one field. A value must equal an `==` or lie in the bounds, and pass each `!=`."""

    field: str
    comparisons: tuple[Comparison, ...]


def _comparison(field: str, value: object) -> Comparison:
    if not isinstance(value, Scalar):
        raise ValueError(f'{field} needs a value, a list or a comparison such as ">= 500"')
    written = re.fullmatch(r"\s*(==|!=|<=|>=|<|>)\s*(.*?)\s*", str(value))
    if not written:
        return Comparison("==", value)
    operator, operand = written.groups()
    if operator in ("==", "!="):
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
