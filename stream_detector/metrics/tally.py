"""What a shard has done since its last commit. It counts only once that commit is made."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from stream_detector.arrays import Ints
from stream_detector.engine.scores import Status
from stream_detector.pipeline import Alert, Result

SCORE_BUCKETS = np.array([0.5, 1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 50, 100, math.inf])


@dataclass(slots=True)
class Tally:
    events: Counter[str] = field(default_factory=Counter)  # by status
    windows: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    alerts: list[Alert] = field(default_factory=list)
    incidents: int = 0
    late: int = 0
    evicted: int = 0
    scores: Ints = field(default_factory=lambda: np.zeros(len(SCORE_BUCKETS), np.int64))
    score_sum: float = 0.0
    last_event_time: float = math.nan
    last_key: str | None = None

    def add(self, result: Result, windowed: bool) -> None:
        scored = result.scored
        counts = np.bincount(scored.codes, minlength=len(Status)).tolist()
        by_status = {status.name.lower(): counts[status] for status in Status if counts[status]}
        if windowed:
            self.windows.update(by_status)
            used, rejected = result.used - result.late, len(result.faults)
            skipped = result.records - used - rejected
            by_status = {"windowed": used, "rejected": rejected, "skipped": skipped}
        self.events.update(by_status)
        self.rejected.update(fault.reason for fault in result.faults.values())
        self.alerts += result.alerts
        self.incidents += int(np.count_nonzero(scored.opens))
        self.late += result.late
        self.evicted += len(result.evicted)
        if counts[Status.SCORED]:
            scores = np.sort(scored.score)[: counts[Status.SCORED]]  # NaN sorts last
            self.scores += np.diff(scores.searchsorted(SCORE_BUCKETS, side="right"), prepend=0)
            self.score_sum += float(scores.sum())
        if result.used:
            self.last_event_time, self.last_key = result.last_time, result.last_key
