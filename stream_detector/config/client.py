"""Settings passed on to the Kafka and registry clients. They may hold secrets, so none is shown."""

import os
import re
from typing import Any
from urllib.parse import unquote

from pydantic import ConfigDict, RootModel, SecretStr, model_validator

from stream_detector.errors import UserError, did_you_mean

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
_REGISTRY_NUMBERS = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms")
_REGISTRY_SETTINGS = (
    *_REGISTRY_NUMBERS,
    "url",
    "proxy",
    "basic.auth.user.info",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "bearer.auth.credentials.source",
    "bearer.auth.token",
    "bearer.auth.client.id",
    "bearer.auth.client.secret",
    "bearer.auth.scope",
    "bearer.auth.issuer.endpoint.url",
    "bearer.auth.issuer.endpoint.query",
    "bearer.auth.logical.cluster",
    "bearer.auth.identity.pool.id",
)
# Java's client needs it, so it is in most settings that people paste. Here it is implied.
_IGNORED = "basic.auth.credentials.source"
# Passwords are often written unescaped, so the login is everything up to the last "@".
_URL = re.compile(
    r"(?P<scheme>https?://)(?:(?P<login>.*)@)?"
    r"(?P<place>(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?(?:/[^\s?#]*)?)"
)


def _expand(text: str) -> str:
    """Replace each ${NAME} with that environment variable."""
    try:
        return re.sub(r"\$\{(\w+)\}", lambda reference: os.environ[reference[1]], text)
    except KeyError as error:
        raise ValueError(f"the environment variable {error.args[0]} is not set") from None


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


def _check_kafka(name: str, value: str) -> None:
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
            _check_kafka(name, value)
        if "security.protocol" not in flat and (
            unused := next((name for name in flat if name.startswith(("sasl.", "ssl."))), None)
        ):
            protocol = "SASL_SSL" if any(name.startswith("sasl.") for name in flat) else "SSL"
            raise ValueError(f'"{unused}" does nothing without "security.protocol" = "{protocol}"')
        return {name: value for name, value in flat.items() if _bare(name) not in _FIXED}

    def reveal(self) -> dict[str, str]:
        """The values, with the environment read now: offline commands never need it."""
        return {name: _expand(value.get_secret_value()) for name, value in self.root.items()}


class RegistrySettings(RootModel[dict[str, SecretStr]]):
    """The [input.registry] table. Even its URL may hold a secret."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _check(cls, table: object) -> object:
        if not isinstance(table, dict | str):
            return table
        flat = flatten_with_url(table)
        flat.pop(_IGNORED, None)
        for name in flat:
            if name not in _REGISTRY_SETTINGS:
                hint = did_you_mean("url" if name.endswith(".url") else name, _REGISTRY_SETTINGS)
                raise ValueError(f'"{name}" is not a setting of the registry client.{hint}')
        if "url" not in flat:
            raise ValueError("url is not set")
        return flat

    def reveal(self) -> dict[str, Any]:
        """Settings for the client, with the environment read now. Their `url` is safe to show."""
        values: dict[str, Any] = {}
        for name, secret in self.root.items():
            try:
                text = _expand(secret.get_secret_value())
                values[name] = _number(text) if name in _REGISTRY_NUMBERS else text
            except ValueError as error:
                raise UserError(f"input.registry.{name}: {error}.") from None
        return values | _split_login(values["url"], "basic.auth.user.info" in values)


def flatten_with_url(table: dict[str, Any] | str) -> dict[str, str]:
    """As `flatten`, but the table may be just its `url`, and that may be a list."""
    table = {"url": table} if isinstance(table, str) else table
    if isinstance(table.get("url"), list):
        table = table | {"url": ",".join(map(str, table["url"]))}
    return flatten(table)


def _number(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        raise ValueError("write a number")
    return float(text) if "." in text else int(text)


def _split_login(text: str, has_login: bool) -> dict[str, str]:
    """Takes the login out of the URLs, because the HTTP library logs those."""
    urls, logins = [], set()
    for part in re.split(r"\s*,\s*(?=https?://)", text.strip()):
        if not (url := _URL.fullmatch(part)):
            raise UserError('input.registry.url is not an address like "https://registry:8081".')
        urls.append(url["scheme"] + url["place"])
        if url["login"]:
            logins.add(unquote(url["login"]))
    if len(logins) > 1 or (logins and has_login):
        raise UserError("input.registry has two logins. Keep one, in url or basic.auth.user.info.")
    return {"url": ",".join(urls)} | ({"basic.auth.user.info": logins.pop()} if logins else {})
