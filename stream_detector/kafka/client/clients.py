"""librdkafka's settings for each of the clients that we make."""

import logging
import math
import pkgutil
import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from stream_detector.config.client import TOKEN_FUNCTION
from stream_detector.config.kafka import KafkaSettings
from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.failures import (
    bad_setting,
    error_of,
    keep_secret,
    redact,
    refusal,
)
from stream_detector.kafka.client.size_limits import MOST_BYTES

log = logging.getLogger(__name__)
Client = TypeVar("Client")

_SILENT_LOGGER = logging.Logger("librdkafka", logging.CRITICAL + 1)
_COMMON = {
    "log_level": 0,  # what matters comes back as an error, and is said once
    "logger": _SILENT_LOGGER,
    # "retry.backoff.ms" keeps its default. librdkafka looks a coordinator up only twice more, and
    # then leaves `send_offsets_to_transaction` hanging, so quick retries are spent too soon.
    "reconnect.backoff.max.ms": 1000,
    "topic.metadata.refresh.interval.ms": 10_000,
    "socket.nagle.disable": True,
}
_READER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "fetch.wait.max.ms": 50,
    "fetch.queue.backoff.ms": 5,  # the default of a second starves a fast reader
    "fetch.error.backoff.ms": 100,
}
_MEMBER = {
    "enable.auto.commit": False,
    "statistics.interval.ms": 1000,
    "max.poll.interval.ms": 60_000,  # also how long a rebalance waits for a member that is stuck
}
_CLASSIC_GROUP = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
}
_PRODUCER = {
    "partitioner": "murmur2_random",  # as Java's client does
    "queue.buffering.max.kbytes": 65_536,
    "delivery.report.only.error": True,
}
_TRANSACTION_TIMEOUT_MS = 5000  # a crashed copy holds up readers for this long
_LONGEST_WRITE_MS = 900_000  # the most that a broker allows a transaction by default
_REMINDER_SECONDS = 60.0


class Clients:
    """Makes consumers, producers and admin clients. `kafka.client` overrides our settings."""

    def __init__(self, settings: KafkaSettings, group: str) -> None:
        self.group = group
        self.last_error: KafkaError | None = None
        self.all_down = False  # whether no broker could be reached, at some time
        self._brokers = settings.brokers
        self._warn_at = math.inf
        try:
            given = settings.client.reveal()
        except ValueError as error:
            raise UserError(f"kafka.client: {error}.") from None
        keep_secret(given)
        self._given: dict[str, Any] = dict(given)
        if TOKEN_FUNCTION in given:
            self._given[TOKEN_FUNCTION] = _TokenFunction(given)

    def connected(self) -> None:
        """From now on a refused login only makes requests time out, so its cause is logged."""
        self._warn_at = -math.inf

    def admin(self) -> AdminClient:
        return self._make(AdminClient, {})

    def reader(self, committed_only: bool = True, wait_ms: int = 50) -> Consumer:
        """A consumer that joins no group, and is told where to read."""
        isolation = "read_committed" if committed_only else "read_uncommitted"
        own = {"group.id": self.group, "isolation.level": isolation, "fetch.wait.max.ms": wait_ms}
        return self._make(Consumer, _READER | own)

    @property
    def has_classic_group(self) -> bool:
        return bool(self._given.get("group.protocol", "classic") == "classic")

    def member(self, client_id: str, on_statistics: Callable[[str], None]) -> Consumer:
        """A consumer that holds our place in the group, and reads nothing."""
        own = _MEMBER | {"group.id": self.group, "stats_cb": on_statistics}
        own |= _CLASSIC_GROUP if self.has_classic_group else {}
        return self._make(Consumer, own, client_id)  # the other copies read which detector this is

    def transaction_seconds(self, timeout_factor: int) -> float:
        """The time that a transaction may take, when it is given this many times the usual."""
        usual = int(self._given.get("transaction.timeout.ms", _TRANSACTION_TIMEOUT_MS))
        return max(usual, min(usual * timeout_factor, _LONGEST_WRITE_MS)) / 1000

    def producer(
        self,
        transactional_id: str | None = None,
        timeout_factor: int = 1,
        batch_bytes: int = MOST_BYTES,
    ) -> Producer:
        """Outside a transaction, it is `send` that decides when to give up."""
        own = _PRODUCER | {"acks": "all", "message.timeout.ms": _LONGEST_WRITE_MS}
        fixed: dict[str, Any] = {}
        if batch_bytes < MOST_BYTES:
            fixed["batch.size"] = batch_bytes
        if transactional_id is not None:
            timeout = round(1000 * self.transaction_seconds(timeout_factor))
            own |= {"transactional.id": transactional_id, "message.timeout.ms": timeout}
            fixed["transaction.timeout.ms"] = timeout
        return self._make(Producer, own, fixed=fixed)

    def _make(
        self,
        kind: Callable[[dict[str, Any]], Client],
        own: dict[str, Any],
        client_id: str | None = None,
        fixed: dict[str, Any] | None = None,
    ) -> Client:
        """The user's settings override `own`, but not `fixed`."""
        base = _COMMON | {"bootstrap.servers": self._brokers, "error_cb": self._on_error}
        named = {"client.id": client_id} if client_id else {}
        try:
            return kind(base | own | self._given | named | (fixed or {}))
        except KafkaException as exception:
            if error_of(exception).code() != KafkaError.SASL_AUTHENTICATION_FAILED:
                raise bad_setting(error_of(exception)) from None
        except SystemError:  # a consumer raises that error and still calls `_on_error`
            if TOKEN_FUNCTION not in self._given:
                raise
        raise TryAgainError(self._given[TOKEN_FUNCTION].failure)

    def _on_error(self, error: KafkaError) -> None:
        log.debug("Kafka: %s", redact(error.str()))
        if error.code() == KafkaError._ALL_BROKERS_DOWN:  # the one before it has the cause
            self.all_down = True
        else:
            self.last_error = error
        if time.monotonic() >= self._warn_at and (cause := refusal(error)):
            self._warn_at = time.monotonic() + _REMINDER_SECONDS
            log.error("%s", cause)


class _TokenFunction:
    """The user's "module:function", which fetches an OAuth token. It must work at the start."""

    def __init__(self, given: dict[str, str]) -> None:
        try:
            self._fetch: Callable[[str], Any] = pkgutil.resolve_name(given[TOKEN_FUNCTION])
        except (ImportError, AttributeError, ValueError) as error:
            advice = f'"{TOKEN_FUNCTION}" must name a function on PYTHONPATH, as "module:function"'
            raise UserError(f"kafka.client: {advice} ({error}).") from None
        # The latest, which a client would report only as a timeout.
        self.failure = f'kafka.client: "{TOKEN_FUNCTION}" gave no token that could be used.'
        self._warn_at = math.inf
        try:
            self(given.get("sasl.oauthbearer.config", ""))
        except Exception:
            raise UserError(self.failure) from None
        self._warn_at = -math.inf

    def __call__(self, config: str) -> tuple[Any, ...]:
        """A client whose call has failed calls again after ten seconds."""
        try:
            token, expiry, *more = self._fetch(config)
            return (token, float(expiry), *more)
        except Exception as error:
            cause = f"{type(error).__name__}: {redact(str(error))}"
            self.failure = f'kafka.client: "{TOKEN_FUNCTION}" got no token ({cause}).'
            if time.monotonic() >= self._warn_at:
                self._warn_at = time.monotonic() + _REMINDER_SECONDS
                log.error("%s", self.failure)
            raise
