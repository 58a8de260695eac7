"""Kafka's errors, sorted into those that pass and those that someone has to fix."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer

from stream_detector.errors import ServiceError, TryAgainError, UserError
from stream_detector.kafka.client.redaction import redact

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional id",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "cluster",
}
# The operation in an ACL, by how `doing` begins. The first that fits is taken; otherwise Read.
_OPERATIONS = {
    "describe the configuration": "DescribeConfigs",
    "describe": "Describe",
    "read the offsets": "Describe",
    "start transactions": "Write",
    "write": "Write",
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
_NO_TRANSACTIONS = (KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION)


class PurgedError(TryAgainError):
    """Records were thrown away because their transaction had failed, for some other reason."""


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def failure(doing: str, error: KafkaError) -> Exception:
    """`doing` completes "Could not …"."""
    if resource := _DENIED.get(error.code()):
        needed = next(
            (name for start, name in _OPERATIONS.items() if doing.startswith(start)), "Read"
        )
        resource = "input topic" if (doing, resource) == ("commit offsets", "topic") else resource
        implied = ", which comes with Read or Write" * (needed == "Describe")
        return UserError(
            f"Could not {doing}: this user lacks the right {needed} on the {resource}{implied}. "
            "docs/security.md lists the ACLs."
        )
    if error.code() in _NO_TRANSACTIONS and "transaction" in doing:
        advice = 'For a broker without transactions, set kafka.guarantee = "at-least-once".'
        return UserError(f"Could not {doing}: {redact(error.str())}. {advice}")
    kind = PurgedError if error.code() == KafkaError._PURGE_QUEUE else TryAgainError
    return kind(f"Could not {doing}: {redact(error.str()).rstrip(':') or error.name()}.")


def cause_of(error: Exception, producer: Producer, topics: Iterable[str]) -> Exception:
    """Why a transaction that wrote to these topics failed. Ask before aborting it."""
    if isinstance(error, PurgedError):
        try:
            producer.begin_transaction()  # it cannot succeed, and repeats the first error
        except KafkaException as exception:
            cause = error_of(exception)
            if cause.txn_requires_abort() and "offset" in cause.str().lower():
                return exception
            if cause.txn_requires_abort():
                names = " or ".join(f'"{topic}"' for topic in sorted(set(topics)))
                return failure(f"write to {names}", cause)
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
        password = ', and that "ssl.key.password" opens it' * (".key." in file[1])
        advice = f"Check that it names a PEM file that this user may read{password}"
        return UserError(f'kafka.client: "{file[1]}" cannot be used. {advice} ({text}).')
    return UserError(f"kafka.client: {text}.")


def unreachable(brokers: str, error: KafkaError) -> ServiceError:
    advice = (
        'Check kafka.brokers. A secured cluster also needs its "security.protocol", and a login, '
        "in kafka.client."
    )
    return ServiceError(f"Cannot reach Kafka at {brokers}: {redact(error.str())}. {advice}")


@contextmanager
def attempt(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise failure(doing, error_of(exception)) from None
