"""The order of a commit, under each guarantee.

`commit` raises NotCommittedError; or TryAgainError if the outcome is not known.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition

from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.failures import Request, cause_of, error_of
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.live.commit_pace import CommitPace
from stream_detector.live.runtime import Runtime, StuckError

_TIMEOUT = 10.0
# `send_offsets_to_transaction` ignores its timeout while it looks for the group's coordinator, and
# may never return (librdkafka's issue 5456). By this time the usual transaction has expired anyway.
_STUCK_SECONDS = 7.0
_RECORD_FRAMING_BYTES = 200  # about what a key and headers take
_COMMIT_OFFSETS = Request("commit offsets", "Read", topic="input topic")


class Commit(NamedTuple):
    """All that one commit writes."""

    records: list[ProducerRecord]  # alerts, dead letters and journal entries
    offsets: list[TopicPartition]  # each with its shard's checkpoint
    cleanup: list[ProducerRecord]  # spare checkpoints and tombstones: wrong until committed


class NotCommittedError(Exception):
    """The offsets surely did not move, so the same commit may be tried again."""


class ExactlyOnce:
    """Writes a commit as one transaction."""

    def __init__(
        self,
        cluster: Cluster,
        runtime: Runtime,
        transactional_id: str,
        pace: CommitPace,
        meanwhile: Callable[[], None],
    ) -> None:
        """`meanwhile` is called each second while records are being written."""
        self._clients, self._limits, self._runtime = cluster.clients, cluster.limits, runtime
        self._id, self._pace, self._meanwhile = transactional_id, pace, meanwhile
        self._connect(1, self._limits.batch_bytes(set()))

    def _connect(self, timeout_factor: int, batch_bytes: int) -> None:
        """Fences any earlier holder of the id, and settles its last transaction."""
        self._producer = self._clients.producer(self._id, timeout_factor, batch_bytes)
        self._made_for = timeout_factor, batch_bytes
        with Request(f'start transactions as "{self._id}"', "Write", transactional=True):
            self._producer.init_transactions(_TIMEOUT)

    def commit(self, commit: Commit, member: Consumer) -> None:
        _require_membership(member)
        records = [*commit.records, *commit.cleanup]
        size = sum(len(record.value or b"") + _RECORD_FRAMING_BYTES for record in records)
        factor = self._pace.factor(size)
        batch_bytes = self._limits.batch_bytes({record.topic for record in records})
        if (factor, batch_bytes) != self._made_for:
            self._connect(factor, batch_bytes)
        began, allowed = self._runtime.now(), self._clients.transaction_seconds(factor)
        try:
            with Request("commit a transaction", "Read", transactional=True):
                self._transact(records, commit.offsets, member, allowed)
        finally:
            self._pace.note(size, (self._runtime.now() - began) / allowed)

    def _transact(
        self,
        records: list[ProducerRecord],
        offsets: list[TopicPartition],
        member: Consumer,
        allowed: float,
    ) -> None:
        producer = self._producer

        def watched(call: Callable[..., None], *arguments: Any) -> None:
            # After a large write, a quota may hold up the next request too.
            seconds = max(_STUCK_SECONDS, min(allowed, 3 * _TIMEOUT))
            self._runtime.within(seconds, partial(call, *arguments, seconds))

        producer.begin_transaction()
        try:
            # Records first: while the last transaction is still being completed, they are
            # retried after 20 ms, and offsets only after the whole back-off.
            with self._limits.learning():
                send(producer, records, self._meanwhile)()
            generation = member.consumer_group_metadata()
            _require_membership(member)
            # This is where a copy that has lost its place in the group is stopped.
            watched(producer.send_offsets_to_transaction, offsets, generation)
        except StuckError:
            raise
        except (KafkaException, TryAgainError, UserError, NotCommittedError) as error:
            cause = _not_committed(cause_of(error, producer, (each.topic for each in records)))
            try:
                watched(producer.abort_transaction)
            except KafkaException:  # as when the broker refused to begin it. That says less
                raise TryAgainError(str(cause)) from None
            raise cause from None
        watched(producer.commit_transaction)


class AtLeastOnce:
    """Writes the records and then the offsets, so a crash in between repeats records."""

    def __init__(self, cluster: Cluster, meanwhile: Callable[[], None]) -> None:
        self._write = partial(cluster.write, meanwhile=meanwhile)

    def commit(self, commit: Commit, member: Consumer) -> None:
        _require_membership(member)
        try:
            self._write(commit.records)
        except (TryAgainError, UserError) as error:
            raise _not_committed(error) from None
        _require_membership(member)
        with _COMMIT_OFFSETS:
            for partition in member.commit(offsets=commit.offsets, asynchronous=False):
                if partition.error:
                    raise KafkaException(partition.error)
        self._write(commit.cleanup)


def _require_membership(member: Consumer) -> None:
    """A client that is expelled forgets its id, and Kafka fences no commit that lacks one."""
    if not member.memberid():
        raise NotCommittedError("This copy has lost its place in the group.")


def _not_committed(error: Exception) -> NotCommittedError:
    if isinstance(error, KafkaException):
        error = _COMMIT_OFFSETS.failure(error_of(error))
    return NotCommittedError(str(error))
