"""When partitions are added, keys move to other shards. Those must not be taken to have stopped.

Each shard notes the change in its `Layout`, and from then on takes no key as absent. Once every key
has had time to send again, the input since the change shows where each is. The shard forgets those
that have moved, and any other that is still away is then reported as usual.
"""

import logging
import time
from concurrent.futures import Future
from functools import partial
from threading import Event

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.kafka.input.places import read_places
from stream_detector.live.shard import Shard, ShardContext
from stream_detector.text import count

log = logging.getLogger(__name__)

_PRODUCERS_NOTICE = 300.0  # seconds; the default metadata.max.age.ms
_LEAST_WAIT = 300.0
_LEAST_RECORDS = 10_000  # of a partition, in case timestamps are not those of the wall clock


class MovedKeys:
    """Finds, in the background, the keys that have left this copy's shards."""

    def __init__(self, context: ShardContext) -> None:
        self._context, settings = context, context.settings
        pause = max(_LEAST_WAIT, settings.alerts.silence or 0, 2 * (settings.input.window or 0))
        self._wait = _PRODUCERS_NOTICE + pause
        self._goal: Offsets | None = None  # the input's ends when the wait was over
        self._search: Future[dict[str, int]] | None = None
        self._waiting: dict[Shard, float] = {}  # for which the search is, with when each changed
        self._closed = Event()

    def review(self, shards: list[Shard], ends: Offsets) -> None:
        """Call this about once a second, with the running shards."""
        if self._search:
            if self._search.done():
                self._conclude(self._search)
            return
        moving = {shard: since for shard in shards if (since := shard.moving_since)}
        if not moving or time.time() < max(moving.values()) + self._wait:
            self._goal = None
            return
        self._goal = self._goal or ends
        # A backlog may have keys that the shard has yet to meet, and that have moved since.
        if all(shard.buffer.reached(self._goal) for shard in moving):
            keys = {key for shard in moving for key in shard.engine.keys}
            job = partial(self._find, keys, min(moving.values()), ends)
            self._search, self._waiting = self._context.runtime.spawn("sampling", job), moving

    def close(self) -> None:
        self._closed.set()

    def _find(self, keys: set[str], since: float, ends: Offsets) -> dict[str, int]:
        cluster, settings = self._context.cluster, self._context.settings
        firsts, found = cluster.offsets_at(settings.topic, ends, since), dict[str, int]()
        starts = {p: max(0, min(firsts[p], end - _LEAST_RECORDS)) for p, end in ends.items()}
        for places in read_places(cluster, settings, starts, ends):
            if self._closed.is_set():
                break
            found |= {key: places[key] for key in places.keys() & keys}
        return found

    def _conclude(self, search: Future[dict[str, int]]) -> None:
        waiting, self._waiting, self._search = self._waiting, {}, None
        try:
            places = search.result()
        except TryAgainError as error:
            log.info("Could not yet see which keys have moved. %s", error)
            return
        for shard, since in waiting.items():
            if shard.moving_since == since:  # or else more partitions have been added
                moved = [key for key in shard.engine.keys if places.get(key, shard.id) != shard.id]
                shard.end_moving(moved)
                log.info("Shard %s forgets %s that moved.", shard.name, count(len(moved), "key"))
