"""Turns what the loop reports into Prometheus metrics."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from stream_detector.config import Settings
from stream_detector.engine.outcome import Kind
from stream_detector.events.table import Reason
from stream_detector.metrics.tally import SCORE_BUCKETS, Tally
from stream_detector.metrics.view import Activity, View

PREFIX = "stream_detector_"
STUCK_SECONDS = 120.0


class Monitor:
    def __init__(self, settings: Settings, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry = registry or CollectorRegistry()
        self.activity, self.restored = Activity.STARTING, 0.0
        self._beat = time.monotonic()
        self._scores, self._score_sum = np.zeros(len(SCORE_BUCKETS), np.int64), 0.0

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(PREFIX + name, text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(PREFIX + name, text, labels, registry=registry)

        self._events = counter("events_total", "Records read, by outcome.", "status")
        self._windows = counter("windows_total", "Windows closed, by outcome.", "status")
        self._rejected = counter("rejected_total", "Records sent to the dead letters.", "reason")
        self._alerts = counter("alerts_total", "Alerts published.", "kind")
        self._incidents = counter("incidents_total", "Incidents opened.")
        self._late = counter("late_events_total", "Events that came out of time order.")
        self._evicted = counter("evicted_keys_total", "Keys dropped at model.max_keys.")
        self._lost = counter("lost_records_total", "Records that retention removed unscored.")
        self._failures = counter("failures_total", "Failed attempts to read or to commit.")
        self._open = gauge("open_incidents", "Incidents that are open.")
        self._keys = gauge("keys", "Keys with a model.", "state")
        self._epsilon = gauge("threshold_log10_epsilon", "The ε in force.")
        self._lag = gauge("consumer_lag_records", "Records not yet scored.", "partition")
        self._last_event = gauge("last_event_timestamp_seconds", "The time of the last event.")
        self._state = gauge("state", "1 for what this copy is doing.", "state")
        self._progress = gauge("restore_progress_ratio", "How much of its state is back.")
        self._delay = Histogram(
            PREFIX + "alert_delay_seconds", "From an event's time to its alert.", registry=registry
        )
        for reason in Reason:
            self._rejected.labels(reason)
        for kind in Kind:
            self._alerts.labels(kind)
        registry.register(self)

    @property
    def stuck(self) -> bool:
        return time.monotonic() - self._beat > STUCK_SECONDS

    def beat(self) -> None:
        """The loop is alive."""
        self._beat = time.monotonic()

    def failed(self) -> None:
        self._failures.inc()

    def lost(self, records: int) -> None:
        self._lost.inc(records)

    def committed(self, tallies: Iterable[Tally], seconds: float) -> None:
        now = time.time()
        for tally in tallies:
            for counter, counts in (
                (self._events, tally.events),
                (self._windows, tally.windows),
                (self._rejected, tally.rejected),
            ):
                for label, count in counts.items():
                    counter.labels(label).inc(count)
            for alert in tally.alerts:
                self._alerts.labels(alert.notice.kind).inc()
                if not math.isnan(alert.notice.time):
                    self._delay.observe(max(0.0, now - alert.notice.time))
            self._incidents.inc(tally.incidents)
            self._late.inc(tally.late)
            self._evicted.inc(tally.evicted)
            self._scores += tally.scores
            self._score_sum += tally.score_sum
            if not math.isnan(tally.last_event_time):
                self._last_event.set(tally.last_event_time)

    def show(self, view: View) -> None:
        engines = [shard.engine for shard in view.shards if shard.running]
        warm = sum(int(np.count_nonzero(engine.table["warm"])) for engine in engines)
        self._keys.labels("warm").set(warm)
        self._keys.labels("warming").set(sum(len(engine.table) for engine in engines) - warm)
        self._open.set(sum(len(engine.incidents.open_rows()) for engine in engines))
        self._epsilon.set(view.threshold.log10_epsilon)
        self._lag.clear()
        for partition, lag in view.lags.items():
            self._lag.labels(partition).set(lag)
        total = sum(shard.to_restore for shard in view.shards)
        left = sum(shard.unrestored for shard in view.shards)
        self.activity = view.activity
        self.restored = 1 - left / total if total else float(view.activity is Activity.RUNNING)
        self._progress.set(self.restored)
        for activity in Activity:
            self._state.labels(activity).set(activity is view.activity)

    def collect(self) -> Iterator[Metric]:
        buckets = list(
            zip(map(floatToGoString, SCORE_BUCKETS), self._scores.cumsum().tolist(), strict=True)
        )
        yield HistogramMetricFamily(
            PREFIX + "score", "Scores, as −log10 p.", buckets, self._score_sum
        )
