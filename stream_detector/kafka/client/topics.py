"""The topics that a detector writes."""

import logging
import shlex
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.kafka.client.cluster import BROKER_DEFAULT, Cluster
from stream_detector.kafka.client.failures import error_of

log = logging.getLogger(__name__)

COMPACTED = {"cleanup.policy": "compact"}
# The segment being written is never compacted, so keep it small and young.
_STATE = COMPACTED | {
    "segment.bytes": str(64 << 20),
    "segment.ms": "3600000",
    "delete.retention.ms": "3600000",
}
_AGAINST_POLICY = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
)


class Topics(NamedTuple):
    """The names of one detector's topics."""

    input: str
    alerts: str
    dead_letters: str
    state: str
    control: str
    labels: str

    @classmethod
    def of(cls, settings: Settings) -> "Topics":
        own = (f"{settings.group}.{name}" for name in ("state", "control", "labels"))
        return cls(settings.topic, settings.alerts_topic, settings.dead_letters_topic, *own)


def prepare_topics(cluster: Cluster, topics: Topics, shards: int) -> None:
    """Create the topics that are missing, and refuse those that would lose what we store."""
    ensure_topics(
        cluster,
        {
            topics.control: (1, COMPACTED),
            topics.state: (shards, _STATE),
            topics.labels: (1, COMPACTED),
            topics.alerts: (BROKER_DEFAULT, {}),
            topics.dead_letters: (BROKER_DEFAULT, {}),
        },
        like=topics.input,
    )
    for topic in (topics.state, topics.control):
        if (policy := cluster.config_of(topic).get("cleanup.policy", "compact")) != "compact":
            raise UserError(
                f'"{topic}" has cleanup.policy={policy}, so Kafka would delete what is kept '
                f"there. Run: kafka-configs.sh --bootstrap-server {shlex.quote(cluster.brokers)} "
                f"--alter --topic {topic} --add-config cleanup.policy=compact"
            )


def ensure_topics(
    cluster: Cluster, wanted: dict[str, tuple[int, dict[str, str]]], like: str | None = None
) -> None:
    """Create those that are missing, given the partitions and configuration of each.

    They get as many replicas as the topic `like`, or the broker's default if that has only one.
    """
    model = cluster.describe(like) if like else None
    replicas = model.replicas if model and model.replicas > 1 else BROKER_DEFAULT
    commands, reason = [], ""
    for topic, (partitions, config) in wanted.items():
        if found := cluster.describe(topic):
            if found.replicas == 1 < replicas:
                log.warning(
                    '"%s" has one replica, and "%s" has %d, so losing one broker can lose what the '
                    "detector wrote. kafka-reassign-partitions.sh adds replicas.",
                    topic,
                    like,
                    replicas,
                )
            continue
        try:
            _create(cluster, topic, partitions, config, replicas)
        except KafkaException as exception:
            reason = error_of(exception).str().rstrip(".")
            words = ["kafka-topics.sh", "--bootstrap-server", cluster.brokers]
            words += ["--create", "--topic", topic]
            if partitions != BROKER_DEFAULT:
                words += ["--partitions", str(partitions)]
            if replicas != BROKER_DEFAULT:
                words += ["--replication-factor", str(replicas)]
            words += [word for name in config for word in ("--config", f"{name}={config[name]}")]
            commands.append(f"\n  {shlex.join(words)}")
    if commands:
        raise UserError(
            f"Could not create topics ({reason}). An administrator can run:{''.join(commands)}"
        )


def _create(
    cluster: Cluster, topic: str, partitions: int, config: dict[str, str], replicas: int
) -> None:
    """A managed service may fix the segments or the replicas. Only compaction is essential."""
    essential = {name: value for name, value in config.items() if name in COMPACTED}
    for settings in (config, essential):
        try:
            return cluster.create(topic, partitions, settings, replicas)
        except KafkaException as exception:
            if error_of(exception).code() not in _AGAINST_POLICY:
                raise
    return cluster.create(topic, partitions, essential)
