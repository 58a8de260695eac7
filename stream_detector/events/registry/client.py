"""Asks a Schema Registry, and tells an outage from a mistake and from "no such schema"."""

import logging
import re
import ssl
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from stream_detector.config.client import RegistrySettings
from stream_detector.errors import TryAgainError, UserError

# The caller does the retrying, so that it can go on polling Kafka meanwhile.
_DEFAULTS = {"timeout": 3, "max.retries": 0}
_NO_SUCH_SUBJECT_VERSION_OR_SCHEMA = (40401, 40402, 40403)
_CREDENTIALS = "Check basic.auth.user.info or the bearer.auth settings in [input.registry]."

Answer = TypeVar("Answer")


class UnavailableError(LookupError):
    """The registry has answered, and does not give what was asked for."""


class NoSuchSchemaError(UnavailableError):
    """The registry has no such schema."""


class ForbiddenError(UnavailableError):
    """The login may not read it. Redpanda says so of a schema that does not exist, too."""


class InternalError(TryAgainError):
    """HTTP 500: an outage, or a fault of the registry's with this one request."""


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

    def get(self, path: str, query: dict[str, Any], kind: type[Answer]) -> Answer:
        """No text from a response or a library is passed on: either may echo a secret."""
        try:
            # The public methods have caches with no bound, and none lists the ids or gives the
            # subject of one. pyproject.toml has an upper bound for the sake of this private one.
            answer = msgspec.convert(self._client._rest_client.get(path, query), kind)
        except SchemaRegistryError as error:
            raise self._refusal(error.http_status_code, error.error_code) from None
        except (ValueError, TypeError, AttributeError, msgspec.ValidationError):
            raise self._not_a_registry("its answer is not a schema") from None
        except Exception as error:
            raise self._unreachable(list(_causes(error))) from None
        self._has_answered = True
        return answer

    def refused(self, status: int) -> UserError:
        """The error for a login that can read nothing."""
        rights = " The login needs to read the topic's subjects." if status == 403 else ""
        return UserError(
            f"Access to {self.name} was refused (HTTP {status}). {_CREDENTIALS}{rights}"
        )

    def _refusal(self, status: int, code: int) -> Exception:
        if status == 404 and code in _NO_SUCH_SUBJECT_VERSION_OR_SCHEMA:
            self._has_answered = True
            return NoSuchSchemaError()
        if status == 403:
            return ForbiddenError()
        if status in (401, 407):
            return self.refused(status)
        if status in (408, 429) or status >= 500:
            return self._outage(f"HTTP {status}", InternalError if status == 500 else TryAgainError)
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

    def _outage(self, sign: str, kind: type[TryAgainError] = TryAgainError) -> TryAgainError:
        return kind(f"Cannot reach {self.name} ({sign}).")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
