"""The options that commands share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from stream_detector.config import Settings
    from stream_detector.history.history import History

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


_AS_OPTIONS = Parameter(name="*", group=Group("Settings"), negative=(), show_default=False)


@_AS_OPTIONS
@dataclass(frozen=True, kw_only=True)
class LocationOptions:
    """Where a detector is, for the commands that need not know what it watches."""

    config: Annotated[Path | None, Parameter(alias="-c")] = None
    """The settings file. Default: detector.toml, if there is one."""
    set: Annotated[tuple[str, ...], Parameter(consume_multiple=False)] = ()
    """Override a setting, as section.name=value. May be repeated."""
    brokers: str | None = None
    """Kafka's bootstrap servers."""
    topic: str | None = None
    """The input topic."""

    def overrides(self) -> list[tuple[str, object]]:
        from stream_detector.config.load import parse_override

        values = {setting: getattr(self, name, None) for name, setting in _SHORTHANDS.items()}
        given = [(setting, value) for setting, value in values.items() if value is not None]
        return [*map(parse_override, self.set), *given]

    def load_location(self) -> "Settings":
        from stream_detector.config.load import build_settings, load_tree

        tree, origin = load_tree(self.config, self.overrides(), os.environ)
        given = tree.get("input")
        source = given if isinstance(given, dict) else {}
        if "id" not in source:  # with one, `label` may have to read the events
            source = {name: value for name, value in source.items() if name == "topic"}
        kept = {name: tree[name] for name in ("kafka", "threshold", "alerts") if name in tree}
        return build_settings(kept | {"input": {"features": ["value"]} | source}, origin)


@_AS_OPTIONS
@dataclass(frozen=True, kw_only=True)
class SettingsOptions(LocationOptions):
    """Where the settings come from, and what overrides them."""

    key: str | None = None
    """Fields that name a model, comma-separated. @key is the record's key."""
    time: str | None = None
    """The field that holds the event's time."""
    features: str | None = None
    """Fields to watch, comma-separated."""
    model: str | None = None
    """auto (the default), multivariate, independent, mixture or one-class."""
    epsilon: str | None = None
    """Alert when p(x) is below this."""

    def load(self) -> "Settings":
        from stream_detector.config import load_settings

        return load_settings(self.config, self.overrides(), os.environ)

    def history(
        self,
        settings: "Settings",
        files: Sequence[Path],
        train: Sequence[Path],
        since: str | None = None,
        until: str | None = None,
    ) -> "History":
        from stream_detector.history.history import History

        topic, own = bool(self.topic), self.epsilon is not None
        return History(settings, files, train, since, until, with_topic=topic, own_epsilon=own)


NO_OPTIONS = SettingsOptions()
NO_LOCATION = LocationOptions()
