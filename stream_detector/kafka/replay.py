"""A stretch of a topic, read in the live loop's order. Joins no group and writes nothing."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

from stream_detector.config import Settings
from stream_detector.errors import TryAgainError
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.kafka.cluster import TIMEOUT, Cluster, Offsets
from stream_detector.kafka.inbox import Inbox
from stream_detector.kafka.reader import Reader


def read_records(
    cluster: Cluster,
    settings: Settings,
    starts: Offsets,
    ends: Offsets,
    extra_fields: Iterable[str] = (),
) -> Iterator[Records]:
    """The partitions of `starts`, merged by timestamp, up to `ends`."""
    decoder, inbox = make_decoder(settings, extra_fields), Inbox(starts)
    with closing(Reader(cluster, settings, on_gap=lambda *_: None)) as reader:
        heard_at = time.monotonic()
        while not inbox.reached(ends):
            if batch_ends := inbox.next_ends(ends):
                if chunk := inbox.batch(batch_ends):
                    yield chunk.decode(decoder)
                inbox.advance(batch_ends)
            if reader.fetch([inbox], 0 if batch_ends else 0.005) or batch_ends:
                heard_at = time.monotonic()
            elif time.monotonic() > heard_at + 3 * TIMEOUT:
                raise TryAgainError(
                    f'Could not read "{settings.topic}": the broker does not answer.'
                )
