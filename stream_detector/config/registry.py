"""A Schema Registry, and the settings of its client."""

import re
from typing import Any
from urllib.parse import unquote

from pydantic import ConfigDict, RootModel, SecretStr, model_validator

from stream_detector.config.client import expand, flatten
from stream_detector.errors import UserError, did_you_mean

_NUMBERS = ("timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms")
_TEXTS = (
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


class RegistrySettings(RootModel[dict[str, SecretStr]]):
    """The [input.registry] table. Any value may hold a secret, even the URL, so none is shown."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _check(cls, table: object) -> object:
        if not isinstance(table, dict | str):
            return table
        flat = flatten_with_url(table)
        flat.pop(_IGNORED, None)
        for name in flat:
            if name not in _TEXTS + _NUMBERS:
                hint = did_you_mean("url" if name.endswith(".url") else name, _TEXTS + _NUMBERS)
                raise ValueError(f'"{name}" is not a setting of the registry client.{hint}')
        if "url" not in flat:
            raise ValueError("url is not set")
        return flat

    def reveal(self) -> dict[str, Any]:
        """Settings for the client, with the environment read now. Their `url` is safe to show."""
        values: dict[str, Any] = {}
        for name, secret in self.root.items():
            try:
                text = expand(secret.get_secret_value())
                values[name] = _number(text) if name in _NUMBERS else text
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
