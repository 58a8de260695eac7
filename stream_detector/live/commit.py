"""The order of a commit, under each guarantee.

`commit` raises NotCommittedError; or TryAgainError if the outcome is not known.
"""

from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition

from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.failures import Request, cause_of, error_of
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.live.runtime import Runtime

_TIMEOUT = 10.0
_STUCK_SECONDS = 25.0
_RECORDS_IN_USUAL_TIME = 30_000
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

    def __init__(self, cluster: Cluster, runtime: Runtime, transactional_id: str) -> None:
        self._clients, self._runtime, self._id = cluster.clients, runtime, transactional_id
        self._connect(factor=1)

    def _connect(self, factor: int) -> None:
        """Fences any earlier holder of the id, and settles its last transaction."""
        self._producer = self._clients.producer(self._id, factor)
        self._timeout_factor = factor
        with Request(f'start transactions as "{self._id}"', "Write", transactional=True):
            self._producer.init_transactions(_TIMEOUT)

    def commit(self, commit: Commit, member: Consumer) -> None:
        # One tick can raise an alert for every key, which takes longer than is usually allowed.
        if (factor := 1 + len(commit.records) // _RECORDS_IN_USUAL_TIME) != self._timeout_factor:
            self._connect(factor)
        # Asked for in this thread: during a rebalance, the consumer answers no other.
        generation = member.consumer_group_metadata()
        self._runtime.within(_STUCK_SECONDS * factor, partial(self._transact, commit, generation))

    def _transact(self, commit: Commit, generation: Any) -> None:
        producer = self._producer
        with Request("commit a transaction", "Read", transactional=True):
            producer.begin_transaction()
            try:
                acknowledged = send(producer, [*commit.records, *commit.cleanup])
                try:
                    # This is where a copy that has lost its place in the group is stopped.
                    producer.send_offsets_to_transaction(commit.offsets, generation, _TIMEOUT)
                finally:
                    acknowledged()
            except (KafkaException, TryAgainError, UserError) as error:
                cause = cause_of(error, producer, (record.topic for record in commit.records))
                producer.abort_transaction(_TIMEOUT)
                raise _not_committed(cause) from None
            producer.commit_transaction(_TIMEOUT)


class AtLeastOnce:
    """Writes the records and then the offsets, so a crash in between repeats records."""

    def __init__(self, cluster: Cluster) -> None:
        self._producer = cluster.clients.producer()

    def commit(self, commit: Commit, member: Consumer) -> None:
        try:
            send(self._producer, commit.records)()
        except (TryAgainError, UserError) as error:
            raise _not_committed(error) from None
        with _COMMIT_OFFSETS:
            for partition in member.commit(offsets=commit.offsets, asynchronous=False):
                if partition.error:
                    raise KafkaException(partition.error)
        send(self._producer, commit.cleanup)()


def _not_committed(error: Exception) -> NotCommittedError:
    if isinstance(error, KafkaException):
        error = _COMMIT_OFFSETS.failure(error_of(error))
    return NotCommittedError(str(error))
