"""The options that commands share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from stream_detector.config import Settings

Output = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
Files = Annotated[
    tuple[Path, ...],
    Parameter(consume_multiple=False, negative=(), show_default=False, allow_leading_hyphen=True),
]
Since = Annotated[str | None, Parameter(name="--from")]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]

_SHORTHANDS = {
    "brokers": "kafka.brokers",
    "topic": "input.topic",
    "key": "input.key",
    "time": "input.time",
    "features": "input.features",
    "model": "model.kind",
    "epsilon": "threshold.epsilon",
}


@Parameter(name="*", group=Group("Settings"), negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class SettingsOptions:
    config: Annotated[Path | None, Parameter(alias="-c")] = None
    """The settings file. Default: detector.toml, if there is one."""
    set: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = ()
    """Override a setting, as section.name=value. May be repeated."""
    brokers: str | None = None
    """Kafka's bootstrap servers."""
    topic: str | None = None
    """The input topic."""
    key: str | None = None
    """Fields that name a model, comma-separated. @key is the record's key."""
    time: str | None = None
    """The field that holds the event's time."""
    features: str | None = None
    """Fields to watch, comma-separated."""
    model: str | None = None
    """multivariate, independent, mixture or one-class."""
    epsilon: str | None = None
    """Alert when p(x) is below this."""

    def overrides(self) -> list[tuple[str, object]]:
        from stream_detector.config.load import parse_override

        shorthands = {setting: getattr(self, name) for name, setting in _SHORTHANDS.items()}
        given = [(setting, value) for setting, value in shorthands.items() if value is not None]
        return [*map(parse_override, self.set), *given]

    def load(self) -> "Settings":
        from stream_detector.config import load_settings

        return load_settings(self.config, self.overrides(), os.environ)


NO_OPTIONS = SettingsOptions()
