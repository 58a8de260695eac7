"""Warnings about settings that run, but not as their author will have meant."""

import logging
import math
from collections.abc import Iterable

from stream_detector.config import Settings
from stream_detector.events.texts import show_key
from stream_detector.live.shard import Shard
from stream_detector.pipeline.wording import eviction_warning

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 3600.0


class SettingsWarnings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._said_at: dict[str, float] = {}

    def review(self, shards: Iterable[Shard], now: float) -> None:
        """Look at what the shards have done since their last commit."""
        shards = list(shards)
        for shard in shards:
            key = shard.tally.last_key
            if shard.tally.evicted:
                self._say("evicted", eviction_warning(self._settings), now)
            # One key a commit is a fair sample: a producer that spreads keys spreads them all.
            holders = [other.name for other in shards if key and key in other.engine.keys]
            if key and len(holders) > 1:
                message = (
                    f"The key {show_key(key)!r} is in partitions {' and '.join(holders[:2])}, so "
                    "it has a model in each. Unless partitions were just added, "
                    'set input.sharding = "topic".'
                )
                self._say("spread", message, now)

    def _say(self, subject: str, message: str, now: float) -> None:
        if now >= self._said_at.get(subject, -math.inf) + _REPEAT_SECONDS:
            self._said_at[subject] = now
            log.warning("%s", message)
