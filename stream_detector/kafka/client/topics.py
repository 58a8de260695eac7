"""The topics that a detector writes."""

import shlex
from typing import NamedTuple

from confluent_kafka import KafkaException

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.failures import error_of

BROKER_DEFAULT = -1
COMPACTED = {"cleanup.policy": "compact"}
# The segment being written is never compacted, so keep it small and young.
_STATE = COMPACTED | {
    "segment.bytes": str(64 << 20),
    "segment.ms": "3600000",
    "delete.retention.ms": "3600000",
}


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
    )
    for topic in (topics.state, topics.control):
        if (policy := cluster.cleanup_policy(topic)) != "compact":
            raise UserError(
                f'"{topic}" has cleanup.policy={policy}, so Kafka would delete what is kept '
                f"there. Run: kafka-configs.sh --bootstrap-server {shlex.quote(cluster.brokers)} "
                f"--alter --topic {topic} --add-config cleanup.policy=compact"
            )


def ensure_topics(cluster: Cluster, wanted: dict[str, tuple[int, dict[str, str]]]) -> None:
    """Create those that are missing, given the partitions and configuration of each."""
    commands, reason = [], ""
    for topic, (partitions, config) in wanted.items():
        if cluster.describe(topic):
            continue
        try:
            cluster.create(topic, partitions, config)
        except KafkaException as exception:
            reason = error_of(exception).str().rstrip(".")
            words = ["kafka-topics.sh", "--bootstrap-server", cluster.brokers]
            words += ["--create", "--topic", topic]
            if partitions != BROKER_DEFAULT:
                words += ["--partitions", str(partitions)]
            words += [word for name in config for word in ("--config", f"{name}={config[name]}")]
            commands.append(f"\n  {shlex.join(words)}")
    if commands:
        raise UserError(
            f"Could not create topics ({reason}). An administrator can run:{''.join(commands)}"
        )
