"""Which keys are anomalous now: a capped list.

A committed event that alerts puts its key on the list for a few minutes of the wall clock. A key
in a lasting spell is on it for as long as its engine says so, which needs no event and no memory
of what this copy has seen.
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
from stream_detector.engine import KeyState, ScoredEvents
from stream_detector.engine.results import Incident
from stream_detector.monitor.catalogue import Metric, Sample, label_values
from stream_detector.monitor.tally import Tally
from stream_detector.monitor.view import ShardView

LINGER = 300.0  # long enough for a scrape, a rule's evaluation and Alertmanager's group_wait
_LONGEST_LINGER = 86_400.0
_HEAD_START = 60.0  # a newcomer's spell must be this much longer to take another key's place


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
    flagged_at: float = -math.inf
    worst: Culprit | None = None  # of its recent events, if any has alerted
    worst_at: float = -math.inf
    incident: Incident | None = None
    spell_events: float = 0
    spell_seconds: float = 0

    @property
    def expiry(self) -> float:
        """When its last flagged event stops being recent."""
        return self.flagged_at + linger(self.spell_seconds / max(1, self.spell_events - 2))

    @property
    def culprit(self) -> Culprit | None:
        """Its worst recent event, or else the worst of its incident, if that was recorded."""
        incident = self.incident
        if self.worst or not incident or math.isnan(incident.value):
            return self.worst
        return Culprit(incident.peak, incident.feature, incident.value, incident.low, incident.high)

    def update(self, state: KeyState) -> None:
        self.incident = state.incident
        self.spell_events, self.spell_seconds = state.spell_events, state.spell_seconds


class Anomalies:
    """Keeps the list: `take` notes a commit's alerting events, and `review` acts on them."""

    def __init__(self, settings: Settings) -> None:
        self.shown: dict[str, Anomaly] = {}
        self._limit, self._features = settings.metrics.max_keys, settings.input.features
        self._alerting: defaultdict[str, list[ScoredEvents]] = defaultdict(list)  # by shard

    def take(self, tally: Tally) -> None:
        if tally.alerting and self._limit:
            self._alerting[tally.shard] += tally.alerting

    def keys_of(self, shard: str) -> list[str]:
        """The keys whose state the next review needs."""
        shown = (key for key, anomaly in self.shown.items() if anomaly.shard == shard)
        alerting = (events.keys for events in self._alerting.get(shard, ()))
        return list(set(chain(shown, *alerting)))

    def review(self, shards: Mapping[str, ShardView], now: float) -> int:
        """Bring the list up to date. Returns how many flagged keys found no room."""
        self._drop_ended(shards, now)
        placed, omitted = set(self.shown), 0
        for name, shard in shards.items():
            if alerting := self._alerting.get(name):
                omitted += self._admit(shard, ScoredEvents.join(alerting), now)
            self.shown |= {key: Anomaly(name) for key in shard.sustained if key not in self.shown}
        self._alerting.clear()
        for key, anomaly in self.shown.items():
            anomaly.update(shards[anomaly.shard].key_states[key])

        # Long spells go first. Among near equals a key keeps its place, so that pages do not churn.
        def claim(item: tuple[str, Anomaly]) -> float:
            key, anomaly = item
            return anomaly.spell_seconds + (_HEAD_START if key in placed else 0)

        ranked = sorted(self.shown.items(), key=claim, reverse=True)
        self.shown = dict(ranked[: self._limit])
        return omitted + sum(1 for _, anomaly in ranked[self._limit :] if anomaly.worst)

    def samples(self) -> Iterator[Sample]:
        for key, anomaly in self.shown.items():
            labels = label_values(key)
            yield Metric.SPELL_DURATION_SECONDS, labels, anomaly.spell_seconds
            yield Metric.SPELL_FLAGGED_EVENTS, labels, anomaly.spell_events
            if culprit := anomaly.culprit:
                labels += (self._features[culprit.feature],)
                if anomaly.worst:  # a score raises a warning, so only a recent one is shown
                    yield Metric.ANOMALY_SCORE, labels, culprit.score
                yield Metric.ANOMALY_VALUE, labels, culprit.value
                yield Metric.ANOMALY_EXPECTED_LOW, labels, culprit.low
                yield Metric.ANOMALY_EXPECTED_HIGH, labels, culprit.high

    def _drop_ended(self, shards: Mapping[str, ShardView], now: float) -> None:
        """Forget events that are no longer recent, and keys that have no other reason to stay."""
        sustained = {name: self._sustained(shard) for name, shard in shards.items()}
        for key, anomaly in list(self.shown.items()):
            if now >= anomaly.expiry:
                anomaly.worst = None
            if anomaly.shard not in shards or not (
                anomaly.worst or key in sustained[anomaly.shard]
            ):
                del self.shown[key]

    def _sustained(self, shard: ShardView) -> set[str]:
        """The shard's sustained keys, with those that its list may have had no room for."""
        keys, states = set(shard.sustained), shard.key_states
        if keys and len(keys) == self._limit:
            shortest = states[shard.sustained[-1]].spell_seconds
            keys.update(key for key, state in states.items() if 0 < state.spell_seconds <= shortest)
        return keys

    def _admit(self, shard: ShardView, alerting: ScoredEvents, now: float) -> int:
        """Renew the keys that are shown, and add the best of the others. Returns how many not."""
        states, keys, scores = shard.key_states, alerting.keys, alerting.score.tolist()
        worst = {keys[i]: i for i in alerting.score.argsort(kind="stable").tolist()}
        new = [key for key in worst if key not in self.shown]
        best = heapq.nlargest(
            self._limit, new, key=lambda key: (states[key].spell_seconds // 60, scores[worst[key]])
        )
        self.shown |= {key: Anomaly(shard.name) for key in best}
        for key in self.shown.keys() & worst.keys():
            anomaly, score = self.shown[key], scores[worst[key]]
            anomaly.shard, anomaly.flagged_at = shard.name, now
            if not anomaly.worst or score > anomaly.worst.score or now >= anomaly.worst_at + LINGER:
                features = alerting.explanations.rows[worst[key]]
                j = int(np.nan_to_num(features["share"]).argmax())
                value, low, high = (float(features[name][j]) for name in ("value", "low", "high"))
                anomaly.worst, anomaly.worst_at = Culprit(score, j, value, low, high), now
        return len(new) - len(best)
