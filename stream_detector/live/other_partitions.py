"""Samples the keys of the partitions that other copies own, to find a key that has two models."""

import logging
from collections.abc import Collection
from concurrent.futures import Future
from functools import partial

from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.kafka.input.places import read_places
from stream_detector.kafka.state.snapshots import ShardId, shard_name
from stream_detector.live.shard import ShardContext

log = logging.getLogger(__name__)

# A producer that spreads keys spreads them all, so a small sample is enough.
_PARTITIONS, _RECORDS = 4, 20
_FIRST_INTERVAL, _LONGEST_INTERVAL = 2.0, 600.0


class OtherPartitions:
    """Reads the last few records of some partitions in the background, ever more rarely."""

    def __init__(self, context: ShardContext) -> None:
        self._context = context
        self._sample: Future[dict[str, str]] | None = None
        self._interval, self._due_at, self._turn = _FIRST_INTERVAL, 0.0, 0

    def sample(self, own: Collection[ShardId], ends: Offsets) -> dict[str, str]:
        """Some keys, each with its shard's name, when a sample has just come; otherwise none."""
        if self._sample:
            if not self._sample.done():
                return {}
            sample, self._sample = self._sample, None
            return sample.result()
        runtime = self._context.runtime
        others = [p for p, end in sorted(ends.items()) if end and p not in own]
        if others and runtime.now() >= self._due_at:
            chosen = (others[(self._turn + i) % len(others)] for i in range(_PARTITIONS))
            job = partial(self._read, {partition: ends[partition] for partition in chosen})
            self._sample, self._turn = runtime.spawn("sampling", job), self._turn + _PARTITIONS
            self._due_at = runtime.now() + self._interval
            self._interval = min(2 * self._interval, _LONGEST_INTERVAL)
        return {}

    def _read(self, ends: Offsets) -> dict[str, str]:
        context, found = self._context, dict[str, str]()
        starts = {partition: max(0, end - _RECORDS) for partition, end in ends.items()}
        try:
            for places in read_places(context.cluster, context.settings, starts, ends):
                found |= {key: shard_name(partition) for key, partition in places.items()}
        except (TryAgainError, UserError) as error:  # the partition's own copy reports it
            log.debug("Other partitions could not be sampled. %s", error)
        return found
