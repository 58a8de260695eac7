"""A range of a topic, read in the live loop's order. Joins no group and writes nothing."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from stream_detector.config import Settings
from stream_detector.errors import TryAgainError
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.kafka.client.cluster import TIMEOUT, Cluster, Offsets
from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.input.reader import Reader

T = TypeVar("T")
_GIVE_UP_SECONDS = 3 * TIMEOUT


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
    decoder = make_decoder(settings, extra_fields)
    with closing(ReplayReader(cluster, settings)) as reader:
        while unread := [buffer for buffer in unread if not buffer.reached(ends)]:
            moved = False
            for buffer in unread:
                if batch_ends := buffer.next_ends(ends):
                    moved = True
                    if records := retrying(partial(buffer.take, batch_ends, decoder))[1]:
                        yield records
            reader.fill(unread, moved)


class ReplayReader(Reader):
    """Passes over what retention has removed, and gives up on a broker that stays silent."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        super().__init__(cluster, settings, on_gap=lambda *_: None)
        self._heard_at = time.monotonic()

    def fill(self, buffers: list[MergeBuffer], busy: bool) -> None:
        if self.fetch(buffers, 0 if busy else 0.005) or busy:
            self._heard_at = time.monotonic()
        elif time.monotonic() > self._heard_at + _GIVE_UP_SECONDS:
            raise TryAgainError(f'Could not read "{self._topic}": the broker does not answer.')


def retrying(decode: Callable[[], T]) -> T:
    """A decoder asks to be called again while it is fetching schemas."""
    deadline = time.monotonic() + _GIVE_UP_SECONDS
    while True:
        try:
            return decode()
        except TryAgainError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
