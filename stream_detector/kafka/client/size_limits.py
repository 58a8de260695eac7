"""How much each topic takes at once. librdkafka neither asks nor splits a batch that is refused."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.failures import TooLargeError

log = logging.getLogger(__name__)

MOST_BYTES = 1_000_000  # librdkafka's default limit, which is just under a broker's
LEAST_BYTES = 8192  # less would leave no room for what cannot be cut
_FRAMING_BYTES = 256  # of a batch with one record
_ASK_AGAIN_SECONDS = 600.0


class SizeLimits:
    """Each topic's max.message.bytes: as the broker tells it, or else as its refusals show."""

    def __init__(self, config_of: Callable[[str], Mapping[str, str]]) -> None:
        self._config_of = config_of
        self._limits: dict[str, int] = {}
        self._asked_at: dict[str, float] = {}

    def batch_bytes(self, topics: set[str]) -> int:
        """A size of batch that suits these topics, and all others that have been asked about."""
        return min([MOST_BYTES, *map(self._limit, topics), *list(self._limits.values())])

    def room(self, topic: str) -> int:
        """For one record's key, value and headers."""
        return self._limit(topic) - _FRAMING_BYTES

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Goes round a write, so that the next is smaller if this one is too large."""
        try:
            yield
        except TooLargeError as error:
            topic = error.topic
            before, told = self._limit(topic), self._ask(topic)
            limit = told if told and told < before else max(LEAST_BYTES, before // 2)
            self._limits[topic] = limit
            log.debug('"%s" is now sent at most %d bytes at once.', topic, limit)
            raise

    def _limit(self, topic: str) -> int:
        now = time.monotonic()
        if now > self._asked_at.get(topic, -math.inf) + _ASK_AGAIN_SECONDS:
            self._limits[topic] = self._ask(topic) or self._limits.get(topic, MOST_BYTES)
            self._asked_at[topic] = now
        return self._limits[topic]

    def _ask(self, topic: str) -> int | None:
        try:
            told = self._config_of(topic).get("max.message.bytes")
        except (UserError, TryAgainError):  # a write needs neither this right nor this answer
            return None
        return min(max(int(told), LEAST_BYTES), MOST_BYTES) if told else None
