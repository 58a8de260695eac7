"""A stretch of a topic, read in the live loop's order. Joins no group and writes nothing."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

from stream_detector.config import Settings
from stream_detector.errors import TryAgainError
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Decoder, Records
from stream_detector.kafka.client.cluster import TIMEOUT, Cluster, Offsets
from stream_detector.kafka.input.merge_buffer import MergeBuffer, RawRecords
from stream_detector.kafka.input.reader import Reader
from stream_detector.kafka.state.journal import JournalStep
from stream_detector.kafka.state.restorer import Restorer

_PATIENCE = 3 * TIMEOUT


def read_records(
    cluster: Cluster,
    settings: Settings,
    starts: Offsets,
    ends: Offsets,
    extra_fields: Iterable[str] = (),
    by_partition: bool = False,
) -> Iterator[Records]:
    """The partitions of `starts` up to `ends`: merged by timestamp, or each batch from one."""
    starts = {partition: start for partition, start in starts.items() if start < ends[partition]}
    groups = [{p: start} for p, start in starts.items()] if by_partition else [starts]
    unread = [MergeBuffer(group) for group in groups if group]
    with closing(_Fetcher(cluster, settings, extra_fields)) as fetcher:
        while unread := [buffer for buffer in unread if not buffer.reached(ends)]:
            moved = False
            for buffer in unread:
                if batch_ends := buffer.next_ends(ends):
                    yield from fetcher.take(buffer, batch_ends)
                    moved = True
            fetcher.fetch(unread, moved)


def read_again(
    cluster: Cluster, settings: Settings, restorer: Restorer
) -> Iterator[Records | JournalStep]:
    """The batches of a recovery, each followed by its step."""
    with closing(_Fetcher(cluster, settings, ())) as fetcher:
        while not restorer.done:
            if step := restorer.next_step():
                yield from fetcher.take(restorer.buffer, step.ends)
                yield step
                restorer.taken(step)
            fetcher.fetch([restorer.buffer], step is not None)
    restorer.finish()


class _Fetcher:
    def __init__(self, cluster: Cluster, settings: Settings, extra_fields: Iterable[str]) -> None:
        self._topic, self._decode = (
            settings.topic,
            partial(_decode, make_decoder(settings, extra_fields)),
        )
        self._reader = Reader(cluster, settings, on_gap=lambda *_: None)
        self._heard_at = time.monotonic()

    def take(self, buffer: MergeBuffer, ends: Offsets) -> Iterator[Records]:
        if batch := buffer.batch(ends):
            yield self._decode(batch)
        buffer.advance(ends)

    def fetch(self, buffers: list[MergeBuffer], busy: bool) -> None:
        if self._reader.fetch(buffers, 0 if busy else 0.005) or busy:
            self._heard_at = time.monotonic()
        elif time.monotonic() > self._heard_at + _PATIENCE:
            raise TryAgainError(f'Could not read "{self._topic}": the broker does not answer.')

    def close(self) -> None:
        self._reader.close()


def _decode(decoder: Decoder, batch: RawRecords) -> Records:
    """A decoder asks to be called again while it is fetching schemas."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return batch.decode(decoder)
        except TryAgainError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
