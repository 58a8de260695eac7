"""A topic's latest records, for a first look at it."""

from typing import NamedTuple

from stream_detector.config.kafka import KafkaSettings
from stream_detector.kafka.client.cluster import Cluster


class Sample(NamedTuple):
    """Records as parallel lists."""

    values: list[bytes]
    keys: list[bytes | None]
    partitions: list[int]
    timestamps: list[float]  # in epoch seconds, ascending


def sample_topic(
    settings: KafkaSettings, topic: str, limit: int, most_bytes: int = 256 << 20
) -> Sample:
    """About `limit` records, without tombstones. Joins no group and writes nothing."""
    cluster = Cluster(settings, settings.group or f"stream-detector.{topic}")
    partitions = range(cluster.require(topic).partitions)
    firsts, ends = cluster.first_offsets(topic, partitions), cluster.end_offsets(topic, partitions)
    share = min(1.0, limit / max(1, sum(ends.values()) - sum(firsts.values())))
    starts = {p: end - round((end - firsts[p]) * share) for p, end in ends.items()}
    records = []
    for message in cluster.read(topic, starts, ends):
        if value := message.value():
            records.append(
                (value, message.key(), message.partition(), message.timestamp()[1] / 1000)
            )
            most_bytes -= len(value)
        if most_bytes < 0:
            break
    records.sort(key=lambda record: record[-1])
    return Sample(*map(list, zip(*records, strict=True))) if records else Sample([], [], [], [])
