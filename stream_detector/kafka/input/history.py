"""How far back in a topic to begin learning."""

import math
import time

from stream_detector.config import Settings
from stream_detector.kafka.client.cluster import Cluster, Offsets

_NEWEST_RECORDS = 16


def history_start(cluster: Cluster, settings: Settings, ends: Offsets, share: float = 1) -> Offsets:
    """Where `kafka.history` before `ends` begins. This shard gets `share` of its events."""
    topic, span = settings.topic, settings.kafka.history
    starts = cluster.first_offsets(topic, ends)
    if span.seconds is not None and (newest := _newest_time(cluster, topic, starts, ends)):
        starts = cluster.offsets_at(topic, ends, newest - span.seconds)
    sizes = {partition: max(0, end - starts[partition]) for partition, end in ends.items()}
    most = math.inf if span.events is None or span.seconds == 0 else span.events * share
    kept = 0.0 if span.seconds == 0 else min(1.0, most / max(1, sum(sizes.values())))
    return {partition: end - round(sizes[partition] * kept) for partition, end in ends.items()}


def _newest_time(cluster: Cluster, topic: str, firsts: Offsets, ends: Offsets) -> float | None:
    """History is counted back from the records, which may be much older than the wall clock."""
    starts = {p: max(firsts[p], end - _NEWEST_RECORDS) for p, end in ends.items()}
    stamps = sorted(message.timestamp()[1] for message in cluster.read(topic, starts, ends))
    # Not the very newest, which may be wrong.
    return min(time.time(), stamps[-2:][0] / 1000) if stamps else None
