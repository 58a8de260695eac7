"""The recent part of a topic: how far back to begin learning, and a sample for `init`."""

import math
import time
from typing import NamedTuple

from stream_detector.config import Settings
from stream_detector.config.kafka import KafkaSettings
from stream_detector.kafka.client.cluster import Cluster, Offsets

_NEWEST_RECORDS = 16


class TopicSample(NamedTuple):
    """Records as parallel lists."""

    values: list[bytes]
    keys: list[bytes | None]
    partitions: list[int]
    timestamps: list[float]  # in epoch seconds, ascending


def history_start(cluster: Cluster, settings: Settings, ends: Offsets, share: float = 1) -> Offsets:
    """Where `kafka.history` before `ends` begins. This shard gets `share` of its events."""
    topic, span = settings.topic, settings.kafka.history
    starts = cluster.first_offsets(topic, ends)
    if span.seconds is not None and (newest := _newest_time(cluster, topic, starts, ends)):
        starts = cluster.offsets_at(topic, ends, newest - span.seconds)
    if span.seconds == 0:
        return dict(ends)
    return _latest(starts, ends, math.inf if span.events is None else span.events * share)


def sample_topic(
    settings: KafkaSettings, topic: str, limit: int, most_bytes: int = 256 << 20
) -> TopicSample:
    """About `limit` records, without tombstones. Joins no group and writes nothing."""
    cluster = Cluster(settings, settings.group or f"stream-detector.{topic}")
    partitions = range(cluster.require(topic).partitions)
    firsts, ends = cluster.first_offsets(topic, partitions), cluster.end_offsets(topic, partitions)
    records = []
    for message in cluster.read(topic, _latest(firsts, ends, limit), ends):
        if value := message.value():
            seconds = message.timestamp()[1] / 1000
            records.append((value, message.key(), message.partition(), seconds))
            most_bytes -= len(value)
        if most_bytes < 0:
            break
    records.sort(key=lambda record: record[-1])
    return (
        TopicSample(*map(list, zip(*records, strict=True)))
        if records
        else TopicSample([], [], [], [])
    )


def _latest(starts: Offsets, ends: Offsets, most: float) -> Offsets:
    """Where about `most` records before `ends` begin, with the same share of each partition."""
    sizes = {partition: max(0, end - starts[partition]) for partition, end in ends.items()}
    kept = min(1.0, most / max(1, sum(sizes.values())))
    return {partition: end - round(sizes[partition] * kept) for partition, end in ends.items()}


def _newest_time(cluster: Cluster, topic: str, firsts: Offsets, ends: Offsets) -> float | None:
    """History is counted back from the records, which may be much older than the wall clock."""
    starts = {p: max(firsts[p], end - _NEWEST_RECORDS) for p, end in ends.items()}
    stamps = sorted(message.timestamp()[1] for message in cluster.read(topic, starts, ends))
    # Not the very newest, which may be wrong.
    return min(time.time(), stamps[-2:][0] / 1000) if stamps else None
