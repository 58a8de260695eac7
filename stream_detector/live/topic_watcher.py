"""Asks the broker about the input about once a second, in the background."""

import logging
import math
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.cluster import Cluster, Offsets, TopicInfo
from stream_detector.kafka.client.topics import Topics
from stream_detector.live.runtime import Runtime
from stream_detector.live.shard import Shard
from stream_detector.monitor import Monitor

log = logging.getLogger(__name__)

INTERVAL = 1.0


class TopicStatus(NamedTuple):
    """The input at one moment. `topic` is None if it has been deleted."""

    topic: TopicInfo | None
    ends: Offsets
    committed: Offsets  # empty unless asked for
    control: TopicInfo | None  # the control topic


class TopicWatcher:
    """Keeps the input's end offsets, and tells from them when a shard is idle."""

    def __init__(
        self, cluster: Cluster, runtime: Runtime, monitor: Monitor, topics: Topics
    ) -> None:
        self._cluster, self._runtime, self._monitor = cluster, runtime, monitor
        self._topics = topics
        self.ends: Offsets = {}
        self.unreachable = False
        self._asked: Future[TopicStatus] | None = None
        self._asked_at = -math.inf
        # Weak, because a shard that is dropped must leave its memory to its recovery.
        self._last_seen = WeakKeyDictionary[Shard, tuple[float, int, Offsets]]()

    @property
    def due(self) -> bool:
        return self._asked is None and self._runtime.now() >= self._asked_at + INTERVAL

    def ask(self, committed: bool) -> None:
        self._asked = self._runtime.spawn("status", partial(self._query, committed))
        self._asked_at = self._runtime.now()

    def answer(self) -> TopicStatus | None:
        """The status, once, if it has come. A failure is only logged: other partitions may work."""
        if self._asked is None or not self._asked.done():
            return None
        asked, self._asked = self._asked, None
        try:
            status = asked.result()
        except TryAgainError as error:
            if not self.unreachable:
                log.error("%s Trying again until it works.", error)
            self._monitor.failed()
            self.unreachable = True
            self._last_seen.clear()  # an outage is not silence
            return None
        if self.unreachable:
            log.info("Kafka answers again.")
        self.unreachable, self.ends = False, status.ends
        return status

    def tick_idle(self, shards: list[Shard]) -> None:
        """Time passes for a shard that has read all that there was, and found no event to use."""
        now, before = self._runtime.now(), dict(self._last_seen)
        self._last_seen.clear()
        for shard in shards:
            if last := before.get(shard):
                since, used, ends = last
                if used == shard.used and shard.buffer.reached(ends):
                    # If this process was frozen, it cannot vouch for that time.
                    shard.tick(min(now - since, 2 * INTERVAL))
            self._last_seen[shard] = now, shard.used, self.ends

    def _query(self, committed: bool) -> TopicStatus:
        cluster, name = self._cluster, self._topics.input
        topic = cluster.describe(name)
        partitions = range(topic.partitions if topic else 0)
        commits = cluster.committed(name, partitions) if committed and topic else {}
        offsets = {partition: commit.offset for partition, commit in commits.items()}
        ends, control = cluster.end_offsets(name, partitions), self._topics.control
        return TopicStatus(topic, ends, offsets, cluster.describe(control))
