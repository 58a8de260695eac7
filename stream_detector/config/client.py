"""Settings passed on to a client library. They may hold secrets, so they are never shown."""

import os
import re
from typing import Any

from pydantic import ConfigDict, RootModel, SecretStr, model_validator

# What the delivery guarantee rests on, with the ways to write the value that it needs.
_FIXED = {
    "acks": ("all", "-1"),
    "auto.commit.enable": ("false",),
    "auto.offset.reset": (),
    "enable.auto.commit": ("false",),
    "enable.auto.offset.store": ("false",),
    "enable.idempotence": ("true",),
    "enable.partition.eof": ("true",),
    "isolation.level": ("read_committed",),
    "partition.assignment.strategy": ("cooperative-sticky",),
    "request.required.acks": ("all", "-1"),
    "test.mock.num.brokers": (),
    "transactional.id": (),
}
_ELSEWHERE = {
    "bootstrap.servers": "kafka.brokers",
    "group.id": "kafka.group",
    "metadata.broker.list": "kafka.brokers",
}
TOKEN_FUNCTION = "oauth_cb"


def _from_environment(reference: re.Match[str]) -> str:
    try:
        return os.environ[reference[1]]
    except KeyError:
        raise ValueError(f"the environment variable {reference[1]} is not set") from None


def expand(text: str) -> str:
    """Replace each ${NAME} with that environment variable."""
    return re.sub(r"\$\{(\w+)\}", _from_environment, text)


def flatten(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Dotted names and text values, whether or not the names were quoted in the TOML."""
    flat: dict[str, str] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


def _bare(name: str) -> str:
    """librdkafka also takes a topic's settings with these prefixes."""
    return name.removeprefix("default.topic.config.").removeprefix("topic.")


def _check(name: str, value: str) -> None:
    if name in _ELSEWHERE:
        raise ValueError(f'write "{name}" as {_ELSEWHERE[name]} instead')
    if value.lower() not in _FIXED.get(_bare(name), [value.lower()]):
        raise ValueError(f'"{name}" cannot be changed: the delivery guarantee needs it')
    if (name.endswith("_cb") and name != TOKEN_FUNCTION) or name in ("logger", "on_delivery"):
        raise ValueError(f'"{name}" is for programs, and cannot be set here')


class ClientSettings(RootModel[dict[str, SecretStr]]):
    """The [kafka.client] table, for librdkafka."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)
    root: dict[str, SecretStr] = {}

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, table: object) -> object:
        if not isinstance(table, dict):
            return table
        flat = flatten(table)
        for name, value in flat.items():
            _check(name, value)
        if "security.protocol" not in flat and (
            unused := next((name for name in flat if name.startswith(("sasl.", "ssl."))), None)
        ):
            protocol = "SASL_SSL" if any(name.startswith("sasl.") for name in flat) else "SSL"
            raise ValueError(f'"{unused}" does nothing without "security.protocol" = "{protocol}"')
        return {name: value for name, value in flat.items() if _bare(name) not in _FIXED}

    def reveal(self) -> dict[str, str]:
        """The values, with the environment read now: offline commands never need it."""
        return {name: expand(value.get_secret_value()) for name, value in self.root.items()}
