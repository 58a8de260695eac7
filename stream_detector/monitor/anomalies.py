"""Which keys are anomalous now: a capped list, fed only by flagged events that were committed.

An incident stays open in the engine for as long as its key sends nothing, so it is the wall
clock that takes a key off this list, and only a new flagged event puts it back.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import ScoredEvents
from stream_detector.monitor.catalogue import Metric, Sample
from stream_detector.monitor.labels import label_values
from stream_detector.monitor.tally import Tally

LINGER = 300.0  # long enough for a scrape, a rule's evaluation and Alertmanager's group_wait
_LONGEST_LINGER = 86_400.0


def linger(gap: float) -> float:
    """How long to show what a key last did, given the usual seconds between its events."""
    return min(max(LINGER, 3 * gap), _LONGEST_LINGER)


class Culprit(NamedTuple):
    """One flagged event, by the feature that is most to blame for it."""

    score: float
    feature: int
    value: float
    low: float
    high: float


@dataclass(slots=True)
class Anomaly:
    shard: str
    flagged_at: float
    worst: Culprit | None = None
    worst_at: float = -math.inf
    spell_events: float = 0
    spell_seconds: float = 0

    @property
    def expiry(self) -> float:
        return self.flagged_at + linger(self.spell_seconds / max(1, self.spell_events - 2))


class _News(NamedTuple):
    """A shard's commits since the last review."""

    flagged: list[ScoredEvents]
    blames: dict[str, tuple[float, Floats]]  # of each key's worst alert, with its score


class Anomalies:
    def __init__(self, settings: Settings) -> None:
        self.shown: dict[str, Anomaly] = {}
        self._limit, self._features = settings.metrics.max_keys, settings.input.features
        self._news: defaultdict[str, _News] = defaultdict(lambda: _News([], {}))

    def take(self, tally: Tally) -> None:
        if not (tally.flagged and self._limit):
            return
        flagged, blames = self._news[tally.shard]
        flagged += tally.flagged
        for notice in (alert.notice for alert in tally.alerts):
            score = notice.score or 0.0
            if notice.blame is not None and score > blames.get(notice.key, (-math.inf,))[0]:
                blames[notice.key] = score, notice.blame

    def review(self, engines: Mapping[str, Engine], now: float) -> int:
        """Bring the list up to date with these shards. Returns how many keys found no room."""
        self.shown = {
            key: anomaly
            for key, anomaly in self.shown.items()
            if anomaly.shard in engines and now < anomaly.expiry
        }
        omitted = sum(
            self._admit(shard, engines[shard], news, now)
            for shard, news in self._news.items()
            if shard in engines
        )
        self._news.clear()
        for shard in {anomaly.shard for anomaly in self.shown.values()}:
            own = {key: a for key, a in self.shown.items() if a.shard == shard}
            spells = engines[shard].incidents.spells(engines[shard].table.find(list(own)))
            for anomaly, events, seconds in zip(own.values(), *spells, strict=True):
                anomaly.spell_events, anomaly.spell_seconds = float(events), float(seconds)
        # Long spells go first. Among equals, a key keeps its place, so that series do not churn.
        ranked = sorted(self.shown.items(), key=lambda item: -(item[1].spell_seconds // 60))
        self.shown = dict(ranked[: self._limit])
        return omitted + len(ranked) - len(self.shown)

    def samples(self) -> Iterator[Sample]:
        for key, anomaly in self.shown.items():
            labels = label_values(key)
            yield Metric.SPELL_DURATION_SECONDS, labels, anomaly.spell_seconds
            yield Metric.SPELL_FLAGGED_EVENTS, labels, anomaly.spell_events
            if worst := anomaly.worst:
                labels += (self._features[worst.feature],)
                yield Metric.ANOMALY_SCORE, labels, worst.score
                yield Metric.ANOMALY_VALUE, labels, worst.value
                yield Metric.ANOMALY_EXPECTED_LOW, labels, worst.low
                yield Metric.ANOMALY_EXPECTED_HIGH, labels, worst.high

    def _admit(self, shard: str, engine: Engine, news: _News, now: float) -> int:
        """Renew the keys that are shown, and add the best of the others. Returns how many not."""
        flagged = ScoredEvents.join(news.flagged)
        rows = engine.table.find(flagged.keys)
        # With alerts.persist, a flagged event may belong to no incident.
        counting = np.flatnonzero(flagged.opens | engine.incidents.are_open(rows))
        counting = counting[np.argsort(flagged.score[counting], kind="stable")]
        worst = {flagged.keys[i]: i for i in counting.tolist()}
        new = np.array([i for key, i in worst.items() if key not in self.shown], np.int64)
        minutes = engine.incidents.spells(rows[new]).seconds // 60
        best = new[np.lexsort((-flagged.score[new], -minutes))[: self._limit]]
        self.shown |= {flagged.keys[i]: Anomaly(shard, now) for i in best.tolist()}

        unexplained = []
        for key in self.shown.keys() & worst.keys():
            anomaly, score = self.shown[key], flagged.score[worst[key]]
            anomaly.shard, anomaly.flagged_at = shard, now
            if anomaly.worst and score <= anomaly.worst.score and now < anomaly.worst_at + LINGER:
                continue
            anomaly.worst_at = now
            if key in news.blames:
                anomaly.worst = _culprit(*news.blames[key])
            else:
                unexplained.append(worst[key])
        if unexplained:
            self._explain(engine, flagged.take(np.array(unexplained)))
        return len(new) - len(best)

    def _explain(self, engine: Engine, events: ScoredEvents) -> None:
        """With alerts.mode = "incidents", most flagged events have no alert to explain them."""
        bands = engine.expect(events.keys, events.times, events.values)
        for key, score, values, (expected, low, high) in zip(
            events.keys, events.score.tolist(), events.values, bands, strict=True
        ):
            with np.errstate(all="ignore"):
                outside = np.nan_to_num(np.abs(values - expected) / (high - low))
            blame = np.stack([values, expected, low, high, outside])
            anomaly = self.shown[key]
            if outside.any() or not anomaly.worst:  # after a rebaseline, nothing is expected
                anomaly.worst = _culprit(score, blame)


def _culprit(score: float, blame: Floats) -> Culprit:
    """`blame` is as a notice has it."""
    feature = int(np.nan_to_num(blame[-1]).argmax())
    value, _, low, high, _ = blame[:, feature].tolist()
    return Culprit(score, feature, value, low, high)
