"""Which keys are anomalous now: a capped list, fed only by flagged events that were committed.

An incident stays open in the engine for as long as its key sends nothing, so it is the wall
clock that takes a key off this list, and only a new flagged event puts it back.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_detector.config import Settings
from stream_detector.engine import ScoredEvents
from stream_detector.monitor.catalogue import Metric, Sample, label_values
from stream_detector.monitor.tally import Tally
from stream_detector.monitor.view import ShardView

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
    """A key on the list, and what its series show."""

    shard: str
    flagged_at: float
    worst: Culprit | None = None
    worst_at: float = -math.inf
    spell_events: float = 0
    spell_seconds: float = 0

    @property
    def expiry(self) -> float:
        return self.flagged_at + linger(self.spell_seconds / max(1, self.spell_events - 2))


class Anomalies:
    """Keeps the list: `take` notes a commit's flagged events, and `review` acts on them."""

    def __init__(self, settings: Settings) -> None:
        self.shown: dict[str, Anomaly] = {}
        self._limit, self._features = settings.metrics.max_keys, settings.input.features
        self._flagged: defaultdict[str, list[ScoredEvents]] = defaultdict(list)  # by shard

    def take(self, tally: Tally) -> None:
        if tally.flagged and self._limit:
            self._flagged[tally.shard] += tally.flagged

    def keys_of(self, shard: str) -> list[str]:
        """The keys whose state the next review needs."""
        shown = (key for key, anomaly in self.shown.items() if anomaly.shard == shard)
        flagged = (events.keys for events in self._flagged.get(shard, ()))
        return list(set(chain(shown, *flagged)))

    def review(self, shards: Mapping[str, ShardView], now: float) -> int:
        """Bring the list up to date with these shards. Returns how many keys found no room."""
        self.shown = {
            key: anomaly
            for key, anomaly in self.shown.items()
            if anomaly.shard in shards and now < anomaly.expiry
        }
        omitted = sum(
            self._admit(shards[name], ScoredEvents.join(flagged), now)
            for name, flagged in self._flagged.items()
            if name in shards
        )
        self._flagged.clear()
        for key, anomaly in self.shown.items():
            state = shards[anomaly.shard].key_states[key]
            anomaly.spell_events, anomaly.spell_seconds = state.spell_events, state.spell_seconds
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

    def _admit(self, shard: ShardView, flagged: ScoredEvents, now: float) -> int:
        """Renew the keys that are shown, and add the best of the others. Returns how many not."""
        states, keys, scores = shard.key_states, flagged.keys, flagged.score.tolist()
        ascending, opens = flagged.score.argsort(kind="stable").tolist(), flagged.opens.tolist()
        # With alerts.persist, a flagged event may belong to no incident.
        worst = {keys[i]: i for i in ascending if opens[i] or states[keys[i]].incident}
        new = [key for key in worst if key not in self.shown]
        best = heapq.nlargest(
            self._limit, new, key=lambda key: (states[key].spell_seconds // 60, scores[worst[key]])
        )
        self.shown |= {key: Anomaly(shard.name, now) for key in best}
        for key in self.shown.keys() & worst.keys():
            anomaly, score = self.shown[key], scores[worst[key]]
            anomaly.shard, anomaly.flagged_at = shard.name, now
            if not anomaly.worst or score > anomaly.worst.score or now >= anomaly.worst_at + LINGER:
                features = flagged.explanations.rows[worst[key]]
                j = int(np.nan_to_num(features["share"]).argmax())
                value, low, high = (float(features[name][j]) for name in ("value", "low", "high"))
                anomaly.worst, anomaly.worst_at = Culprit(score, j, value, low, high), now
        return len(new) - len(best)
