"""Kafka's errors, sorted into those that pass and those that someone has to fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from stream_detector.errors import TryAgainError, UserError

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional id",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "cluster",
}
_NO_TRANSACTIONS = (KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION)


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def failure(doing: str, error: KafkaError) -> Exception:
    """`doing` completes "Could not …"."""
    if error.code() in _DENIED:
        return UserError(
            f"Could not {doing}: this user lacks a right on the {_DENIED[error.code()]}."
        )
    if error.code() in _NO_TRANSACTIONS and "transaction" in doing:
        advice = 'For a broker without transactions, set kafka.guarantee = "at-least-once".'
        return UserError(f"Could not {doing}: {error.str()}. {advice}")
    return TryAgainError(f"Could not {doing}: {error.str()}.")


@contextmanager
def attempt(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise failure(doing, error_of(exception)) from None
