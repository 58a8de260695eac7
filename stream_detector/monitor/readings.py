"""The latest values of a few keys, beside what their models expect."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import ScoredEvents
from stream_detector.events.texts import SEPARATOR
from stream_detector.models.scores import Status
from stream_detector.monitor.anomalies import Anomaly, linger
from stream_detector.monitor.catalogue import Metric, Sample
from stream_detector.monitor.labels import label_values
from stream_detector.monitor.tally import Tally

_PARTS = Metric.KEY_VALUE, Metric.KEY_EXPECTED, Metric.KEY_EXPECTED_LOW, Metric.KEY_EXPECTED_HIGH


class Reading(NamedTuple):
    shard: str
    taken_at: float
    expiry: float
    numbers: Floats  # a row for each of _PARTS, and a column for each feature


class Readings:
    """A listed key shows all its features; an anomalous key, the one that is to blame."""

    def __init__(self, settings: Settings) -> None:
        self._features, self._window = settings.input.features, settings.input.window or 0
        fields = settings.input.key
        listed = settings.metrics.listed_keys(fields) if fields else [()]
        self._listed = frozenset(map(SEPARATOR.join, listed))
        self.followed = set(self._listed)
        self._news: dict[str, tuple[str, ScoredEvents]] = {}
        self._readings: dict[str, Reading] = {}

    def take(self, tally: Tally) -> None:
        self._news |= {key: (tally.shard, batch) for key, batch in tally.latest.items()}

    def review(
        self, engines: Mapping[str, Engine], anomalies: Mapping[str, Anomaly], now: float
    ) -> None:
        self.followed.clear()  # in place, as the tallies hold this very set
        self.followed.update(self._listed, anomalies)
        news, self._news = self._news, {}
        batches = {id(batch): (shard, batch) for shard, batch in news.values() if shard in engines}
        for shard, batch in batches.values():
            keys = [key for key, (_, holder) in news.items() if holder is batch]
            self._read(shard, engines[shard], _last_events(batch, keys), now)
        self._readings = {
            key: reading
            for key, reading in self._readings.items()
            if key in self.followed and reading.shard in engines and now < reading.expiry
        }

    def samples(self, anomalies: Mapping[str, Anomaly]) -> Iterator[Sample]:
        for key, reading in self._readings.items():
            labels = label_values(key)
            worst = anomalies[key].worst if key in anomalies else None
            blamed = [worst.feature] if worst else []
            for j in range(len(self._features)) if key in self._listed else blamed:
                for metric, number in zip(_PARTS, reading.numbers[:, j].tolist(), strict=True):
                    if not math.isnan(number):
                        yield metric, (*labels, self._features[j]), number

    def _read(self, shard: str, engine: Engine, events: ScoredEvents, now: float) -> None:
        bands = engine.expect(events.keys, events.times, events.values)
        for key, values, band in zip(events.keys, events.values, bands, strict=True):
            before = self._readings.get(key)
            gap = max(self._window, now - before.taken_at if before else 0)
            self._readings[key] = Reading(shard, now, now + linger(gap), np.vstack([values, band]))


def _last_events(batch: ScoredEvents, keys: Sequence[str]) -> ScoredEvents:
    used = np.flatnonzero(np.isin(batch.codes, (Status.SCORED, Status.WARMING))).tolist()
    last = dict(zip(map(batch.keys.__getitem__, used), used, strict=True))
    return batch.take(np.array([last[key] for key in keys if key in last], np.int64))
