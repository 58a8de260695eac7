"""Keeps what the loop reports, in a form that another thread can read without a lock."""

import heapq
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from stream_detector.config import Settings
from stream_detector.engine import Kind, ScoredEvents
from stream_detector.engine.results import Resolution
from stream_detector.events.field_watch import watched_fields
from stream_detector.events.table import Reason
from stream_detector.monitor.alert_log import AlertLog
from stream_detector.monitor.anomalies import Anomalies
from stream_detector.monitor.catalogue import (
    SCORE_BUCKETS,
    SECONDS_BUCKETS,
    Labels,
    Metric,
    Sample,
    label_values,
)
from stream_detector.monitor.histogram import Histogram
from stream_detector.monitor.readings import Readings
from stream_detector.monitor.tally import WINDOWED, Tally
from stream_detector.monitor.view import Activity, View


class Monitor:
    """Turns the loop's commits and views into metrics. Only the loop's thread writes.

    Another may read meanwhile, as no counter is added later and the gauges are replaced whole.
    """

    def __init__(self, settings: Settings, clock: Callable[[], float] | None = None) -> None:
        """`clock` gives epoch seconds, in a simulation."""
        self.settings = settings
        self.activity, self.restored = Activity.STARTING, 0.0
        self._wall, self._steady = clock or time.time, clock or time.monotonic
        self._started, self._beat = self._wall(), self._steady()
        self._fields = list(watched_fields(settings))
        self._counts = dict.fromkeys(_counters(settings), 0)
        self._gauges: list[Sample] = []
        self.histograms = {
            Metric.SCORE: Histogram(SCORE_BUCKETS),
            Metric.ALERT_DELAY_SECONDS: Histogram(SECONDS_BUCKETS),
            Metric.COMMIT_DURATION_SECONDS: Histogram(SECONDS_BUCKETS),
        }
        self._last_event_time = math.nan
        self._anomalies, self._readings = Anomalies(settings), Readings(settings)
        self._alert_log = AlertLog(settings)
        self.followed = self._readings.followed  # for each Tally

    @property
    def stuck(self) -> bool:
        return self._steady() - self._beat > self.settings.metrics.stuck_after

    @property
    def horizon(self) -> float:
        """A key that was last heard before this time is taken to be retired, and pages no more."""
        return self._wall() - self.settings.alerts.accept_after

    def beat(self) -> None:
        """The loop is alive."""
        self._beat = self._steady()

    def failed(self) -> None:
        self._counts[Metric.FAILURES_TOTAL, ()] += 1

    def lost(self, records: int) -> None:
        self._counts[Metric.LOST_RECORDS_TOTAL, ()] += records

    def committed(self, tallies: Iterable[Tally], seconds: float) -> None:
        self.histograms[Metric.COMMIT_DURATION_SECONDS].observe(np.array([seconds], float))
        for tally in tallies:
            self._count(tally)
            self._time_alerts(tally)
            self.histograms[Metric.SCORE].merge(tally.scores)
            self._anomalies.take(tally)
            self._readings.take(tally)
            self._alert_log.take(tally, self._steady())
            if not math.isnan(tally.last_event_time):
                self._last_event_time = tally.last_event_time

    def anomalous_keys(self, shard: str) -> list[str]:
        """The keys whose state the next view of this shard has to give."""
        return self._anomalies.keys_of(shard)

    def latest_events(self, shard: str) -> ScoredEvents | None:
        """The events whose expected ranges the next view of this shard has to give."""
        return self._readings.latest_events(shard)

    def show(self, view: View) -> None:
        now, shards = self._steady(), {shard.name: shard for shard in view.shards}
        self._counts[Metric.OMITTED_ANOMALIES_TOTAL, ()] += self._anomalies.review(shards, now)
        self._readings.review(shards, self._anomalies.shown, now)
        self._alert_log.review(now)
        if not shards:
            self._last_event_time = math.nan
        total, left = view.to_restore, view.unrestored
        self.activity = view.activity
        self.restored = 1 - left / total if total else float(view.activity is Activity.RUNNING)
        self._gauges = [
            *self._describe(view),
            *self._describe_silence(view),
            *self._anomalies.samples(),
            *self._readings.samples(self._anomalies.shown),
        ]

    def samples(self) -> Iterator[Sample]:
        """The counters and gauges. Any thread may ask."""
        for (metric, labels), count in self._counts.copy().items():
            yield metric, labels, count
        yield from self._gauges
        doing = self.activity
        for activity in Activity:
            yield Metric.STATE, (activity,), activity is doing
        yield Metric.RESTORE_PROGRESS_RATIO, (), self.restored
        yield Metric.HEARTBEAT_TIMESTAMP_SECONDS, (), self._wall() - (self._steady() - self._beat)

    def _count(self, tally: Tally) -> None:
        counts = self._counts
        for metric, by_label in (
            (Metric.EVENTS_TOTAL, tally.events),
            (Metric.WINDOWS_TOTAL, tally.windows),
            (Metric.REJECTED_TOTAL, tally.rejected),
            (Metric.UNREADABLE_VALUES_TOTAL, tally.unreadable),
            (Metric.ALERTS_TOTAL, Counter(alert.notice.kind for alert in tally.alerts)),
        ):
            for label, count in by_label.items():
                if count:
                    counts[metric, (label,)] += count
        counts[Metric.INCIDENTS_TOTAL, ()] += tally.incidents
        counts[Metric.LATE_EVENTS_TOTAL, ()] += tally.late
        counts[Metric.EVICTED_KEYS_TOTAL, ()] += tally.evicted

    def _time_alerts(self, tally: Tally) -> None:
        # A forgotten key's alert has the time of an event that may be long past.
        notices = [a.notice for a in tally.alerts if a.notice.reason is not Resolution.FORGOTTEN]
        if not notices:
            return
        due = np.array([notice.time for notice in notices], float)
        if window := self.settings.input.window:
            due += [window if notice.incident else 0 for notice in notices]
        # The age of an old topic says nothing about how fast the detector is.
        delays = np.maximum(0.0, self._wall() - due[due >= self._started])
        self.histograms[Metric.ALERT_DELAY_SECONDS].observe(delays)

    def _describe(self, view: View) -> Iterator[Sample]:
        stats = [shard.stats for shard in view.shards]
        yield Metric.SHARDS, (), len(stats)
        least = 2 if self.settings.alerts.silence else 1  # a lone key's stall is its silence
        yield Metric.STALLED_SHARDS, (), sum(each.stalled and each.warm >= least for each in stats)
        yield Metric.KEYS, ("warm",), sum(each.warm for each in stats)
        yield Metric.KEYS, ("warming",), sum(each.keys - each.warm for each in stats)
        yield Metric.OPEN_INCIDENTS, (), sum(each.open_incidents for each in stats)
        yield Metric.THRESHOLD_LOG10_EPSILON, (), view.threshold.log10_epsilon
        yield Metric.THRESHOLD_VERSION, (), view.threshold.version
        yield Metric.SETTINGS_DIFFER, (), view.others_differ
        for field in self._fields:
            yield Metric.FIELD_MISSING, (field,), field in view.missing_fields
        for partition, lag in view.lags.items():
            yield Metric.CONSUMER_LAG_RECORDS, (str(partition),), lag
        if not math.isnan(self._last_event_time):
            yield Metric.LAST_EVENT_TIMESTAMP_SECONDS, (), self._last_event_time

    def _describe_silence(self, view: View) -> Iterator[Sample]:
        yield Metric.SILENT_KEYS, (), sum(shard.silent_count for shard in view.shards)
        heard = {
            key: shard.key_states[key].silent_since for shard in view.shards for key in shard.silent
        }
        for key in heapq.nlargest(self.settings.metrics.max_keys, heard, key=heard.__getitem__):
            yield Metric.SILENT_SINCE_TIMESTAMP_SECONDS, label_values(key), heard[key]


def _counters(settings: Settings) -> Iterator[tuple[Metric, Labels]]:
    """Each exists from the start, at 0, or Prometheus would miss its first increase."""
    outcomes, windowed = ["scored", "warming", "skipped"], bool(settings.input.window)
    values: dict[Metric, Iterable[str]] = {
        Metric.EVENTS_TOTAL: [*([WINDOWED, "skipped"] if windowed else outcomes), "rejected"],
        Metric.WINDOWS_TOTAL: outcomes if windowed else [],
        Metric.REJECTED_TOTAL: Reason,
        Metric.UNREADABLE_VALUES_TOTAL: dict.fromkeys(
            m.field for m in settings.measures if m.field
        ),
        Metric.ALERTS_TOTAL: Kind,
    }
    for metric in Metric:
        if metric in values:
            yield from ((metric, (value,)) for value in values[metric])
        elif metric.value.type == "counter":
            yield metric, ()
