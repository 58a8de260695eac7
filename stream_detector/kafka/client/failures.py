"""Kafka's errors: which pass, which someone has to fix, and their texts without secrets."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from confluent_kafka import KafkaError, KafkaException, Producer

from stream_detector.errors import ServiceError, TryAgainError, UserError

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional id",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "cluster",
}
_NO_CLIENT_CERTIFICATE = (
    'Kafka wants a client certificate that it trusts. Check "ssl.certificate.location" and '
    '"ssl.key.location" in kafka.client'
)
_TLS_REFUSALS = {  # by OpenSSL's words for them
    "certificate verify failed": "The broker's certificate is not trusted, or is not for this "
    'address. Check "ssl.ca.location" in kafka.client, and kafka.brokers',
    "alert bad certificate": _NO_CLIENT_CERTIFICATE,
    "alert certificate": _NO_CLIENT_CERTIFICATE,
    "alert unknown ca": _NO_CLIENT_CERTIFICATE,
}
UNSUPPORTED = (KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION)
HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.(config|extensions)"
)
_LOGIN_IN_URL = re.compile(r"(?<=://)\S+(?=@)")
_SHORTEST_PART = 4

# One for the process: an error does not say which client it came from.
_secrets: set[str] = set()


class PurgedError(TryAgainError):
    """Records were thrown away because their transaction had failed, for some other reason."""


class TooLargeError(TryAgainError):
    """A topic refused a record, or a batch of them, for its size."""

    def __init__(self, topic: str) -> None:
        super().__init__(
            f'Could not write to "{topic}": its max.message.bytes is less than was sent at once.'
        )
        self.topic = topic


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


@dataclass(frozen=True, slots=True)
class Request:
    """Something asked of the broker. A `with` block raises Kafka's errors in the user's terms."""

    doing: str  # completes "Could not …"
    needs: Literal["Read", "Write", "Describe", "DescribeConfigs"]  # the operation in an ACL
    topic: str = "topic"  # what to call the topic, where `doing` does not name it
    transactional: bool = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, exception: BaseException | None, __: object) -> None:
        if isinstance(exception, KafkaException):
            raise self.failure(error_of(exception)) from None

    def failure(self, error: KafkaError) -> Exception:
        """A UserError if someone has to act, and otherwise a TryAgainError."""
        failed = f"Could not {self.doing}"
        if resource := _DENIED.get(error.code()):
            resource = self.topic if resource == "topic" else resource
            implied = ", which comes with Read or Write" if self.needs == "Describe" else ""
            return UserError(
                f"{failed}: this user lacks the right {self.needs} on the {resource}{implied}. "
                "docs/security.md lists the ACLs."
            )
        if self.transactional and error.code() in UNSUPPORTED:
            advice = 'For a broker without transactions, set kafka.guarantee = "at-least-once".'
            return UserError(f"{failed}: {redact(error.str())}. {advice}")
        kind = PurgedError if error.code() == KafkaError._PURGE_QUEUE else TryAgainError
        return kind(f"{failed}: {redact(error.str()).rstrip(':') or error.name()}.")


def cause_of(error: Exception, producer: Producer, topics: Iterable[str]) -> Exception:
    """Why a transaction that wrote to these topics failed. Ask before aborting it."""
    if isinstance(error, PurgedError):
        try:
            producer.begin_transaction()  # it cannot succeed, and repeats the first error
        except KafkaException as exception:
            cause = error_of(exception)
            if cause.txn_requires_abort():
                names = " or ".join(f'"{topic}"' for topic in sorted(set(topics)))
                return Request(f"write to {names}", "Write").failure(cause)
    return error


def refusal(error: KafkaError) -> str | None:
    """What to tell the user, if a connection failed in a way that waiting will not mend."""
    text = redact(error.str())
    if error.code() == KafkaError._AUTHENTICATION:
        return f"Kafka refused the login in kafka.client: {text}."
    for sign, cause in _TLS_REFUSALS.items():
        if sign in text:
            return f"{cause} ({text})."
    return None


def bad_setting(error: KafkaError) -> UserError:
    """For a client that could not be made."""
    text = redact(error.str())
    if file := re.search(r"(ssl\.[\w.]+) failed", text):
        password = ', and that "ssl.key.password" opens it' if ".key." in file[1] else ""
        advice = f"Check that it names a PEM file that this user may read{password}"
        return UserError(f'kafka.client: "{file[1]}" cannot be used. {advice} ({text}).')
    return UserError(f"kafka.client: {text}.")


def unreachable(brokers: str, reason: str) -> ServiceError:
    advice = (
        'Check kafka.brokers. A secured cluster also needs its "security.protocol", and a login, '
        "in kafka.client."
    )
    return ServiceError(f"Cannot reach Kafka at {brokers}: {redact(reason)}. {advice}")


def keep_secret(client_settings: Mapping[str, str]) -> None:
    for name, value in client_settings.items():
        if value and _SECRET_NAME.search(name):
            parts = re.split(r"""[\s,;]+(?:[\w.]+=)?|^[\w.]+=(?=[^=])|["']""", value)
            _secrets.update([value], (part for part in parts if len(part) >= _SHORTEST_PART))


def redact(text: str) -> str:
    """librdkafka's error texts may quote a setting, or a part of one."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return _LOGIN_IN_URL.sub(HIDDEN, text).rstrip(". \n")
