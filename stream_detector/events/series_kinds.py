"""What the name of a series says of whether it is a counter."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from stream_detector.config.input import InputSettings
from stream_detector.patterns import matcher

# Prometheus's conventions, and those of network interfaces in other agents.
_COUNTS = re.compile(
    r"(_total|_sum|_bucket|(seconds|bytes|duration)_count)$"
    r"|^(bytes|packets|err|errors|drop|dropped)_(in|out|recv|sent)$"
)
# These may only ever rise, and yet it is the level that matters.
_LEVELS = (
    "used free avail available usage util utilization percent pct ratio size space disk level fill "
    "depth length lag backlog temperature temp id number no invoice version"
)


class SeriesKind(IntEnum):
    """What is known of a series before its readings have been seen. The engine settles the rest."""

    UNKNOWN = 0
    LIKELY_COUNTER = 1
    GAUGE = 2
    COUNTER = 3


class SeriesKinds:
    """By input.gauges and input.counters, and otherwise by the words of the name."""

    def __init__(self, source: InputSettings) -> None:
        self._is_gauge, self._is_counter = matcher(source.gauges), matcher(source.counters)
        self._remembered = lru_cache(maxsize=1 << 16)(self._kind)

    def of(self, names: Sequence[str]) -> list[float]:
        return list(map(self._remembered, names))

    def _kind(self, name: str) -> float:
        if self._is_gauge(name):
            return float(SeriesKind.GAUGE)
        if self._is_counter(name):
            return float(SeriesKind.COUNTER)
        field = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.rpartition(".")[2]).lower()
        if _COUNTS.search(field):
            return float(SeriesKind.LIKELY_COUNTER)
        is_level = any(word in _LEVELS.split() for word in re.findall(r"[a-z]+", field))
        return float(SeriesKind.GAUGE if is_level else SeriesKind.UNKNOWN)
