"""Where events come from and which of their fields matter."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from stream_detector.config.client import RegistrySettings
from stream_detector.config.values import Duration, Names, Section, TopicName, Where, parse_names

RECORD_KEY = "@key"
WHOLE_RECORD = "."  # in input.events
# With input.values, each series has this in its key, this one feature, and what is known of it.
METRIC, VALUE, SERIES_KIND = "@metric", "value", "@kind"
SERIES_COUNT = "@count"  # of OTLP: where it is not 0, the value is a running sum of so many
ALL_MEMBERS = ".*"  # ends a field of input.key that is an object of labels
MAX_FEATURES = 256
MAX_GRACE_WINDOWS = 60

# What format = "otlp" implies. The key is what OpenTelemetry takes for a series' identity.
_OTLP_FIELDS = {"metric": "metric", "values": VALUE, "time": "time", "time_unit": "nanoseconds"}
_OTLP_KEY = ["resource.*", "scope.*", "attributes.*"]

DateOrder = Literal["day-first", "month-first"]
TimeUnit = Literal[
    "seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet", "yyyymmdd"
]
DecimalMark = Literal[".", ","]


class InputSettings(Section):
    """The [input] table."""

    topic: TopicName | None = None
    format: Literal["json", "avro", "protobuf", "otlp"] = "json"
    registry: RegistrySettings | None = None
    events: Names = ()
    where: Where = ()
    key: Names = ()
    time: str | None = None
    time_of_day: str | None = None
    id: str | None = None
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    features: Names = Field(min_length=1, max_length=MAX_FEATURES)
    values: Names = ()
    metric: str | None = None
    ignore: Names = ()
    counters: Names = ()
    gauges: Names = ()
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

    @model_validator(mode="before")
    @classmethod
    def _values_imply_the_feature_and_a_key(cls, table: object) -> object:
        if isinstance(table, dict) and table.get("format") == "otlp":
            table = _with_otlp_settings(table)
        if not (isinstance(table, dict) and table.get("values")):
            return table
        if parse_names(table.get("features", VALUE)) not in ([VALUE], (VALUE,)):
            raise ValueError("give features, for one model of them all, or values, for one of each")
        key = parse_names(table.get("key", []))
        if isinstance(key, list | tuple) and METRIC not in key:
            key = [METRIC, *key]
        return table | {"features": [VALUE], "key": key}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for setting, names in (("features", self.features), ("key", self.key)):
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise ValueError(f'{setting} names "{twice}" twice')
        for setting in ("metric", "counters", "gauges"):
            if getattr(self, setting) and not self.values:
                raise ValueError(f"{setting} needs input.values")
        if self.ignore and not (self.values or self.label_objects):
            raise ValueError('ignore needs input.values, or a key such as "tags.*"')
        if self.time_of_day and self.time in (None, self.time_of_day):
            raise ValueError("time_of_day needs input.time to name another field, with the date")
        if self.grace is not None and self.window is None:
            raise ValueError("grace needs a window")
        if self.window and self.grace_seconds > MAX_GRACE_WINDOWS * self.window:
            raise ValueError(f"grace may be at most {MAX_GRACE_WINDOWS} windows long")
        if self.format == "otlp" and (self.registry or self.events):
            unwanted = "registry" if self.registry else "events"
            raise ValueError(f'format = "otlp" does not go with input.{unwanted}; remove that')
        if self.format in ("avro", "protobuf") and self.registry is None:
            raise ValueError(f'format = "{self.format}" needs input.registry.url')
        return self

    @property
    def label_objects(self) -> list[str]:
        """The fields of the key that stand for all the members of an object."""
        return [field for field in self.key if field.endswith(ALL_MEMBERS)]

    @property
    def time_fields(self) -> list[str]:
        """The field with the time, or the two with its date and its time of day."""
        return [field for field in (self.time, self.time_of_day) if field]

    @property
    def identifying_fields(self) -> set[str]:
        """Those that say which event this is. No pattern takes them as labels or values too."""
        return set(filter(None, [self.metric, *self.time_fields, self.id, *self.key]))

    @property
    def reshapes(self) -> bool:
        """Whether events are other than the records' own fields."""
        return bool(self.events or self.values or self.label_objects)

    @property
    def grace_seconds(self) -> float:
        """How long a window stays open after its end."""
        return min(30.0, 10 * (self.window or 0)) if self.grace is None else self.grace

    @property
    def by_partition(self) -> bool:
        """Whether each partition is a shard of its own."""
        return self.sharding == "partition" if self.sharding else RECORD_KEY in self.key


def _with_otlp_settings(table: dict[str, object]) -> dict[str, object]:
    for setting, implied in (*_OTLP_FIELDS.items(), ("features", VALUE)):
        if table.get(setting) not in (None, implied, [implied], (implied,)):
            raise ValueError(
                f'format = "otlp" sets {setting} itself; remove it. '
                'To choose metrics, write where = { metric = "~ http.*" }'
            )
    return {"key": _OTLP_KEY} | table | _OTLP_FIELDS
