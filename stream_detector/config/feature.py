"""How one number is made from events, and when it matters."""

import math
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator, model_validator

from stream_detector.config.values import Section, Where

Aggregate = Literal["mean", "count", "sum", "min", "max", "p50", "p95", "p99"]


class Change(NamedTuple):
    """A size of change: in the feature's units, or as a fraction of its expected value."""

    absolute: float = 0.0
    relative: float = 0.0


def _parse_change(value: object) -> Change:
    text = str(value).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise ValueError('write a positive number, or a percentage such as "20%"')
    return Change(relative=size / 100) if text.endswith("%") else Change(absolute=size)


class FeatureSettings(Section):
    """One [feature.NAME] table."""

    field: str | None = None
    where: Where = ()
    aggregate: Aggregate | None = None
    divide_by: str | None = None
    transform: Literal["log", "asinh", "diff", "rate"] | None = None
    direction: Literal["both", "up", "down"] = "both"
    min_change: Annotated[Change, PlainValidator(_parse_change)] = Change()
    min: float | None = Field(default=None, allow_inf_nan=False)
    max: float | None = Field(default=None, allow_inf_nan=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min, {self.min:g}, is above max, {self.max:g}")
        return self
