"""Where events come from and which of their fields matter."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from stream_detector.config.client import RegistrySettings
from stream_detector.config.values import Duration, Names, Section, TopicName, Where

RECORD_KEY = "@key"
MAX_FEATURES = 256
MAX_GRACE_WINDOWS = 60

DateOrder = Literal["day-first", "month-first"]
TimeUnit = Literal[
    "seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet", "yyyymmdd"
]
DecimalMark = Literal[".", ","]


class InputSettings(Section):
    """The [input] table."""

    topic: TopicName | None = None
    format: Literal["json", "avro", "protobuf"] = "json"
    registry: RegistrySettings | None = None
    where: Where = ()
    key: Names = ()
    time: str | None = None
    id: str | None = None
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    features: Names = Field(min_length=1, max_length=MAX_FEATURES)
    window: Duration | None = Field(default=None, ge=0.001)
    grace: Duration | None = None
    sharding: Literal["topic", "partition"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'"{name}" is not an encoding such as "cp1252" or "utf-16"') from None
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        for setting, names in (("features", self.features), ("key", self.key)):
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise ValueError(f'{setting} names "{twice}" twice')
        if self.grace is not None and self.window is None:
            raise ValueError("grace needs a window")
        if self.window and self.grace_seconds > MAX_GRACE_WINDOWS * self.window:
            raise ValueError(f"grace may be at most {MAX_GRACE_WINDOWS} windows long")
        if self.format != "json" and self.registry is None:
            raise ValueError(f'format = "{self.format}" needs input.registry.url')
        return self

    @property
    def grace_seconds(self) -> float:
        """How long a window stays open after its end."""
        return min(30.0, 10 * (self.window or 0)) if self.grace is None else self.grace

    @property
    def by_partition(self) -> bool:
        """Whether each partition is a shard of its own."""
        return self.sharding == "partition" if self.sharding else RECORD_KEY in self.key
