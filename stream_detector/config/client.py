"""Settings passed on to a client library. They may hold secrets, so they are never shown."""

import os
import re
from typing import Any

from pydantic import ConfigDict, RootModel, SecretStr, model_validator

# The detector's guarantees rest on its own values for these.
_RESERVED = {
    "acks",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "request.required.acks",
    "transactional.id",
}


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
        if reserved := sorted(_RESERVED & flat.keys()):
            raise ValueError(f'"{reserved[0]}" cannot be changed: the delivery guarantee needs it')
        return flat

    def reveal(self) -> dict[str, str]:
        """The values, with the environment read now: offline commands never need it."""
        return {name: expand(value.get_secret_value()) for name, value in self.root.items()}
