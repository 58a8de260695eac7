"""Which partitions keys are in."""

import math
from collections.abc import Iterator
from itertools import chain, compress

from stream_detector.config import Settings
from stream_detector.events.extract import Extractor
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.input.replay import read_records

_SAMPLE = 1000  # records of a partition
_LEAST_LATER = 60.0  # seconds by which an added partition begins after the others


def read_places(
    cluster: Cluster, settings: Settings, starts: Offsets, ends: Offsets
) -> Iterator[dict[str, int]]:
    """For each batch of a range, in time order, the partition of each key's last event."""
    extractor = Extractor(settings)
    for records in read_records(cluster, settings, starts, ends):
        events = extractor.extract(records)
        places = zip(events.keys, records.partitions.tolist(), strict=True)
        yield dict(compress(places, events.used))


def have_keys_moved(cluster: Cluster, settings: Settings, starts: Offsets, ends: Offsets) -> bool:
    """Whether the last partition begins within a range, with keys that others had until then."""
    last = max((partition for partition, end in ends.items() if end), default=0)
    if not last or starts[last]:
        return False
    first_ends = {last: min(_SAMPLE, ends[last])}
    first = next(read_records(cluster, settings, {last: 0}, first_ends), None)
    if first is None or first.timestamps is None or math.isnan(began := first.timestamps[0]):
        return False
    until = cluster.offsets_at(settings.topic, range(last), began - _LEAST_LATER)
    since = {partition: max(starts[partition], end - _SAMPLE) for partition, end in until.items()}
    arrived = set(chain.from_iterable(read_places(cluster, settings, {last: 0}, first_ends)))
    return not arrived.isdisjoint(chain.from_iterable(read_places(cluster, settings, since, until)))
