"""Asks a Schema Registry, and tells an outage from a mistake and from "no such schema"."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator
from typing import NamedTuple

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_detector.config.client import RegistrySettings
from stream_detector.errors import TryAgainError, UserError

# The caller does the retrying, so that it can go on polling Kafka meanwhile.
_DEFAULTS = {"timeout": 3, "max.retries": 0}
_NO_SUCH_SUBJECT_VERSION_OR_SCHEMA = (40401, 40402, 40403)
_PAGE = 1000
_CREDENTIALS = "Check basic.auth.user.info or the bearer.auth settings in [input.registry]."


class NoSuchSchemaError(LookupError):
    """The registry has answered that it has no such schema."""


class Definition(NamedTuple):
    """A schema. For Protobuf, each text is a file descriptor in base64."""

    format: str
    text: str
    imports: dict[str, str]  # the schemas that it refers to, by name; each follows those it needs


class Registry:
    """A client whose calls raise TryAgainError in an outage, and UserError for a bad setting."""

    def __init__(self, settings: RegistrySettings) -> None:
        values = _DEFAULTS | settings.reveal()
        self.name = f"the Schema Registry at {values['url']}"
        self._has_answered = False
        for library in ("httpx", "httpx2"):  # they log each request
            logging.getLogger(library).setLevel(logging.WARNING)
        if "ssl.certificate.location" in values:  # or OpenSSL would prompt on the terminal
            values.setdefault("ssl.key.password", "")
        try:
            self._client = SchemaRegistryClient(values)
        except OSError as error:
            raise UserError(
                f"input.registry: a file in the ssl settings cannot be used: {error.strerror}."
            ) from None
        except Exception as error:
            # A complaint that names no setting is about the proxy, and may quote its password.
            named = re.search(r"(basic|bearer)\.auth\.|ssl\.\w+\.location", str(error))
            reason = error if named else "the proxy, set here or in the environment, is not usable"
            raise UserError(f"input.registry: {reason}.") from None

    def definition(self, schema_id: int) -> Definition:
        schema = self._ask(lambda: self._client.get_schema(schema_id))
        format = (schema.schema_type or "avro").lower()
        style = "serialized" if format == "protobuf" else None
        if style:
            schema = self._ask(lambda: self._client.get_schema(schema_id, fmt=style))
        imports: dict[str, str] = {}
        if format != "json":  # JSON is read without its schema
            self._add_imports(schema, style, imports, set())
        return Definition(format, str(schema.schema_str), imports)

    def all_ids(self) -> set[int] | None:
        """The id of every schema, or None if this registry does not list them."""
        ids: set[int] = set()
        seen: set[tuple[str, int]] = set()
        try:
            while True:
                query = {"deleted": True, "offset": len(seen), "limit": _PAGE}
                # The public methods need a request for each version. pyproject.toml has a bound.
                page = self._client._rest_client.get("schemas", query)
                versions = {(entry["subject"], entry["version"]) for entry in page}
                if versions <= seen:
                    return ids
                seen |= versions
                ids |= {entry["id"] for entry in page}
        except Exception:  # asking for each id will show whether it is an outage
            return None

    def _add_imports(
        self, schema: Schema, style: str | None, imports: dict[str, str], seen: set[str]
    ) -> None:
        for reference in schema.references or ():
            if (name := str(reference.name)) not in seen:
                seen.add(name)
                imported = self._version(reference.subject, reference.version, style)
                self._add_imports(imported, style, imports, seen)
                imports[name] = str(imported.schema_str)

    def _version(self, subject: str | None, version: int | None, style: str | None) -> Schema:
        get = self._client.get_version
        return self._ask(lambda: get(str(subject), version or "latest", True, style).schema)

    def _ask(self, request: Callable[[], Schema]) -> Schema:
        """No text from a response or a library is passed on: either may echo a secret."""
        # The caches have no bound, and do not tell one style from another.
        self._client.clear_caches()
        try:
            schema = request()
            if not isinstance(schema.schema_str, str):
                raise TypeError("not a schema")
        except SchemaRegistryError as error:
            raise self._refusal(error.http_status_code, error.error_code) from None
        except (ValueError, TypeError, AttributeError):
            raise self._not_a_registry("its answer is not a schema") from None
        except Exception as error:
            raise self._unreachable(list(_causes(error))) from None
        self._has_answered = True
        return schema

    def _refusal(self, status: int, code: int) -> Exception:
        if status == 404 and code in _NO_SUCH_SUBJECT_VERSION_OR_SCHEMA:
            self._has_answered = True
            return NoSuchSchemaError()
        if status in (408, 429) or status >= 500:
            return self._outage(f"HTTP {status}")
        if status in (401, 403, 407):
            return UserError(f"Access to {self.name} was refused (HTTP {status}). {_CREDENTIALS}")
        return self._not_a_registry(f"it answers HTTP {status}")

    def _not_a_registry(self, sign: str) -> Exception:
        if self._has_answered:  # a proxy is answering in its place
            return self._outage(sign)
        return UserError(f"Cannot find {self.name}: {sign}. Check input.registry.url.")

    def _unreachable(self, causes: list[BaseException]) -> Exception:
        # By name, because the client picks its HTTP library when it is installed.
        kinds = [type(cause).__name__ for cause in causes]
        if "OAuthError" in kinds or "LocalProtocolError" in kinds:
            return UserError(f"The credentials for {self.name} are not valid. {_CREDENTIALS}")
        if "InvalidURL" in kinds or "UnsupportedProtocol" in kinds:
            return UserError("input.registry has an address that is not a valid URL.")
        for cause in causes:
            if type(cause) in (ssl.SSLError, ssl.SSLCertVerificationError):
                reason = getattr(cause, "verify_message", None) or getattr(cause, "reason", "")
                if not self._has_answered:
                    return UserError(
                        f"TLS with {self.name} failed ({reason}). "
                        "Check url and the ssl settings in [input.registry]."
                    )
                return self._outage(f"TLS failed: {reason}")
        if any("Timeout" in kind for kind in kinds):
            return self._outage("it timed out")
        reasons = [cause.strerror for cause in causes if isinstance(cause, OSError)]
        return self._outage(next(filter(None, reasons), "the connection failed"))

    def _outage(self, sign: str) -> TryAgainError:
        return TryAgainError(f"Cannot reach {self.name} ({sign}).")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
