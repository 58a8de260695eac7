"""The latest values of a few keys, beside what their models expect."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import pick
from stream_detector.config import Settings
from stream_detector.engine import ScoredEvents, Status
from stream_detector.events.texts import SEPARATOR
from stream_detector.models.scores import Explained
from stream_detector.monitor.anomalies import Anomaly, linger
from stream_detector.monitor.catalogue import Metric, Sample, label_values
from stream_detector.monitor.tally import Tally
from stream_detector.monitor.view import ShardView

_METRICS = {
    "value": Metric.KEY_VALUE,
    "expected": Metric.KEY_EXPECTED,
    "low": Metric.KEY_EXPECTED_LOW,
    "high": Metric.KEY_EXPECTED_HIGH,
}


class _Reading(NamedTuple):
    """A key's latest event, and until when it is shown."""

    shard: str
    taken_at: float
    expiry: float
    features: Explained


class Readings:
    """A listed key shows all its features; an anomalous key, the one that is to blame."""

    def __init__(self, settings: Settings) -> None:
        self._features, self._window = settings.input.features, settings.input.window or 0
        fields = settings.input.key
        listed = settings.metrics.listed_keys(fields) if fields else [()]
        self._listed = frozenset(map(SEPARATOR.join, listed))
        self.followed = set(self._listed)
        # By shard and key, the batch that has the key's latest event.
        self._latest: defaultdict[str, dict[str, ScoredEvents]] = defaultdict(dict)
        self._readings: dict[str, _Reading] = {}

    def take(self, tally: Tally) -> None:
        self._latest[tally.shard] |= tally.latest

    def latest_events(self, shard: str) -> ScoredEvents | None:
        """Of each followed key that has had one since the last review."""
        latest, parts = self._latest[shard], []
        for batch in {id(batch): batch for batch in latest.values()}.values():
            used = np.flatnonzero(batch.codes <= Status.WARMING).tolist()
            last = dict(zip(pick(batch.keys, used), used, strict=True))
            at = [last[key] for key, holder in latest.items() if holder is batch and key in last]
            parts.append(batch.take(np.array(at, np.int64)))
        return ScoredEvents.join(parts) if parts else None

    def review(
        self, shards: Mapping[str, ShardView], anomalies: Mapping[str, Anomaly], now: float
    ) -> None:
        self.followed.clear()  # in place, as the tallies hold this very set
        self.followed.update(self._listed, anomalies)
        self._latest.clear()
        for shard in shards.values():
            if shard.expected:
                self._read(shard.name, shard.expected, now)
        self._readings = {
            key: reading
            for key, reading in self._readings.items()
            if key in self.followed and reading.shard in shards and now < reading.expiry
        }

    def samples(self, anomalies: Mapping[str, Anomaly]) -> Iterator[Sample]:
        for key, reading in self._readings.items():
            labels = label_values(key)
            culprit = anomalies[key].culprit if key in anomalies else None
            blamed = [culprit.feature] if culprit else []
            for j in range(len(self._features)) if key in self._listed else blamed:
                for name, metric in _METRICS.items():
                    if not math.isnan(number := float(reading.features[name][j])):
                        yield metric, (*labels, self._features[j]), number

    def _read(self, shard: str, events: ScoredEvents, now: float) -> None:
        for key, features in zip(events.keys, events.explained(), strict=True):
            before = self._readings.get(key)
            gap = max(self._window, now - before.taken_at if before else 0)
            self._readings[key] = _Reading(shard, now, now + linger(gap), features)
