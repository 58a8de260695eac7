"""What a shard has done since its last commit. It counts only once that commit is made."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from stream_detector.engine import ScoredEvents, Status
from stream_detector.events.table import Reason
from stream_detector.monitor.catalogue import SCORE_BUCKETS
from stream_detector.monitor.histogram import Histogram
from stream_detector.pipeline import Alert, StepResult

WINDOWED = "windowed"
_STATUSES = {status.name.lower(): int(status) for status in Status}


@dataclass(slots=True)
class Tally:
    """Counts and samples of one shard's results, which the monitor takes at the commit."""

    shard: str
    followed: set[str]  # the keys whose latest event the monitor wants; it keeps this up to date
    events: Counter[str] = field(default_factory=Counter)  # by status
    windows: Counter[str] = field(default_factory=Counter)
    rejected: Counter[Reason] = field(default_factory=Counter)
    details: dict[Reason, str] = field(default_factory=dict)  # an example of each
    unreadable: Counter[str] = field(default_factory=Counter)  # values, by field
    unreadable_details: dict[str, str] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)
    incidents: int = 0
    late: int = 0
    late_keys: Counter[str] = field(default_factory=Counter)  # events left out of windows
    skewed: dict[str, float] = field(default_factory=dict)
    evicted: int = 0
    scores: Histogram = field(default_factory=lambda: Histogram(SCORE_BUCKETS))
    alerting: list[ScoredEvents] = field(default_factory=list)  # those entries of each batch
    latest: dict[str, ScoredEvents] = field(default_factory=dict)  # has the key's last event
    last_event_time: float = math.nan
    last_key: str | None = None

    def add(self, result: StepResult, windowed: bool) -> None:
        scored = result.scored
        by_status = {
            name: int(np.count_nonzero(scored.codes == code)) for name, code in _STATUSES.items()
        }
        if windowed:
            self.windows.update(by_status)
            used, rejected = result.used, len(result.rejections)
            skipped = result.records - used - rejected
            by_status = {WINDOWED: used, "rejected": rejected, "skipped": skipped}
        self.events.update(by_status)
        if result.rejections:
            self.rejected.update(fault.reason for fault in result.rejections.values())
            self.details.update(result.rejections.values())
        for name, positions, detail in result.events.unreadable if result.events else ():
            self.unreadable[name] += len(positions)
            self.unreadable_details[name] = detail
        self.alerts += result.alerts
        self.late += result.late
        self.late_keys.update(result.late_keys)
        self.skewed |= result.skewed
        self.evicted += len(result.evicted)
        self.scores.observe(scored.score)
        if scored.alerting.any():
            self.incidents += int(np.count_nonzero(scored.opens))
            self.alerting.append(scored.take(np.flatnonzero(scored.alerting)))
        if self.followed:
            self.latest |= dict.fromkeys(self.followed.intersection(scored.keys), scored)
        if result.used and (events := result.events):
            last = len(events.used) - 1 - int(events.used[::-1].argmax())
            self.last_event_time, self.last_key = float(events.times[last]), events.keys[last]
