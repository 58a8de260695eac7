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
_MOST_NAMED = 32  # features, as the broker repeats a client id in its logs and metrics
# After the first, which the client does not mark as `fatal()`, this member never joins again.
_LASTING = (
    KafkaError._FATAL,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
)


def member_name(settings: Settings) -> str:
    """A client id that shows which detector this is, then its model settings and its features."""
    role = _digest(f"{settings.alerts_topic} {settings.input.by_partition}", 8)
    features = sorted(_features(settings)) if len(settings.features) <= _MOST_NAMED else []
    return ".".join([f"{_PREFIX}{role}-{settings.fingerprint}", *features])


def refuse_other_detectors(cluster: Cluster, settings: Settings) -> None:
    """Any copy that is left could be an earlier or later version of this one."""
    own_role = member_name(settings).rpartition("-")[0]
    for name in cluster.members().values():
        role, _, model = name.rpartition("-")
        features = model.split(".")[1:]
        if not name.startswith(_PREFIX):
            continue
        if role != own_role:
            difference = "with another alerts.topic or input.sharding"
        elif features and _features(settings).isdisjoint(features):
            difference = "that has none of these features"
        else:
            continue
        raise UserError(
            f'The group "{settings.group}" is in use by a detector {difference}. '
            "Give this one a kafka.group of its own, or stop the other first."
        )


def _features(settings: Settings) -> set[str]:
    """By name and by field, so that a feature is still known when either changes."""
    fields = [feature.field for feature in settings.features.values() if feature.field]
    return {_digest(name, 4) for name in [*settings.features, *fields]}


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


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
        self._is_classic = cluster.clients.has_classic_group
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
            failure = self._request.failure(error)
            if error.code() in _LASTING:
                raise UserError(str(failure))
            if isinstance(failure, UserError):
                raise failure

    def close(self) -> None:
        self.consumer.close()

    def _read_statistics(self, text: str) -> None:
        """No callback tells a member without partitions that it has dropped out."""
        group = orjson.loads(text)["cgrp"]
        # Under the newer protocol, one that has never had any stays at "init".
        is_waiting = group["join_state"] == "init" and not self._is_classic
        is_settled = group["state"] == "up" and group["stateage"] >= _SETTLED_MS
        self.joined = group["join_state"] == "steady" or (is_waiting and is_settled)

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
