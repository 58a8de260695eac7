"""Which partition each key was last in."""

from collections.abc import Iterator
from itertools import compress

from stream_detector.config import Settings
from stream_detector.events.extract import Extractor
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.input.replay import read_records


def read_places(
    cluster: Cluster, settings: Settings, starts: Offsets, ends: Offsets
) -> Iterator[dict[str, int]]:
    """For each batch of a range, in time order, the partition of each key's last event."""
    extractor = Extractor(settings)
    for records in read_records(cluster, settings, starts, ends):
        events = extractor.extract(records)
        places = zip(events.keys, records.partitions.tolist(), strict=True)
        yield dict(compress(places, events.used))
