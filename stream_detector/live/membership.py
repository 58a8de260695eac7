"""Who owns which shard. Kafka's consumer group decides; its member here reads no records.

With partition shards the group divides the input's partitions. With a topic shard it hands
out the control topic's one partition, and whoever holds that reads all of the input.
"""

import hashlib
from collections.abc import Callable

import orjson
from confluent_kafka import Consumer, KafkaError, TopicPartition

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.failures import Request
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.state.snapshots import ShardId

_PREFIX = "stream-detector-"
_SETTLED_MS = 2000
_MISMATCHES = (KafkaError.INCONSISTENT_GROUP_PROTOCOL, KafkaError.INVALID_SESSION_TIMEOUT)


def member_name(settings: Settings) -> str:
    """A client id that shows which detector this is, then which model settings it has."""
    role = f"{settings.alerts_topic} {settings.input.by_partition}".encode()
    return f"{_PREFIX}{hashlib.sha256(role).hexdigest()[:8]}-{settings.fingerprint}"


def has_other_models(cluster: Cluster, settings: Settings) -> bool:
    """Whether a copy with other model settings is in the group. Refuses another detector."""
    own = member_name(settings)
    others = {name for name in cluster.members().values() if name.startswith(_PREFIX)} - {own}
    if any(name.rpartition("-")[0] != own.rpartition("-")[0] for name in others):
        raise UserError(
            f'The group "{settings.group}" is in use by a detector with another alerts.topic or '
            "input.sharding. Give this one a kafka.group of its own, or stop the other first."
        )
    return bool(others)


class Membership:
    """This copy's place in the group. `poll` keeps `owned` up to date."""

    def __init__(
        self, cluster: Cluster, settings: Settings, release: Callable[[set[ShardId], bool], None]
    ) -> None:
        """`release(shards, cleanly)` is called before they go. If `cleanly`, it may commit."""
        self.owned: set[ShardId] = set()
        self.joined = False
        self._by_partition, self._release = settings.input.by_partition, release
        self._request = Request(f'take part in the group "{settings.group}"', "Read")
        self._failure: BaseException | None = None
        self.consumer = cluster.clients.member(member_name(settings), self._read_statistics)
        topics = Topics.of(settings)
        self.consumer.subscribe(
            [topics.input if self._by_partition else topics.control],
            on_assign=self._on_assign,
            on_revoke=lambda _, partitions: self._give_up(partitions, cleanly=True),
            on_lost=lambda _, partitions: self._give_up(partitions, cleanly=False),
        )

    def poll(self) -> None:
        with self._request:
            message = self.consumer.poll(0)
        if raised := self._failure:
            self._failure = None
            raise raised
        if message is not None and (error := message.error()):
            if error.code() in _MISMATCHES:
                raise UserError(f"Could not {self._request.doing}: {error.str()}.")
            if isinstance(failure := self._request.failure(error), UserError) or error.fatal():
                raise failure

    def close(self) -> None:
        self.consumer.close()

    def _read_statistics(self, text: str) -> None:
        """The newer protocol tells a member that is given nothing only that it is connected."""
        group = orjson.loads(text).get("cgrp", {})
        self.joined |= group.get("state") == "up" and group["stateage"] >= _SETTLED_MS

    def _shards(self, partitions: list[TopicPartition]) -> set[ShardId]:
        if self._by_partition:
            return {tp.partition for tp in partitions}
        return {None for tp in partitions if tp.partition == 0}

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        held = [TopicPartition(tp.topic, tp.partition, 0) for tp in partitions]
        consumer.incremental_assign(held)
        consumer.pause(held)
        self.owned |= self._shards(partitions)
        self.joined = True

    def _give_up(self, partitions: list[TopicPartition], cleanly: bool) -> None:
        shards = self._shards(partitions)
        self.owned -= shards
        self.joined &= cleanly
        try:
            self._release(shards, cleanly)
        except BaseException as error:  # the client hangs on one that is raised in a callback
            self._failure = error
