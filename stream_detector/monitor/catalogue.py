"""Every metric, once, and keys as labels. A test holds the table in docs/monitoring.md to this."""

import math
import re
from collections.abc import Sequence
from enum import Enum
from typing import Literal, NamedTuple

from stream_detector.config.input import RECORD_KEY
from stream_detector.events.texts import SEPARATOR, show_key

PREFIX = "stream_detector_"
KEY = "key"  # among a metric's labels, it also stands for a label for each of the key's fields

SCORE_BUCKETS = (0.5, 1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 50, 100, math.inf)
SECONDS_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600, math.inf)
# Ours, and those to which Prometheus, Alertmanager or the alerting rules give a meaning.
_TAKEN = (KEY, "feature", "job", "instance", "le", "quantile", "alertname", "severity")


class MetricSpec(NamedTuple):
    """What Prometheus is told of a metric."""

    type: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...]


def _counter(text: str, *labels: str) -> MetricSpec:
    return MetricSpec("counter", text, labels)


def _gauge(text: str, *labels: str) -> MetricSpec:
    return MetricSpec("gauge", text, labels)


def _histogram(text: str) -> MetricSpec:
    return MetricSpec("histogram", text, ())


class Metric(Enum):
    """A member's name, in lower case and after the prefix, is the metric's name."""

    INFO = _gauge("Always 1.", "detector", "topic", "model", "version")
    STATE = _gauge("1 for the one of starting, restoring, running, standby and blocked.", "state")
    RESTORE_PROGRESS_RATIO = _gauge("How much of its state this copy has back, from 0 to 1.")
    HEARTBEAT_TIMESTAMP_SECONDS = _gauge("When the loop last came round.")
    SHARDS = _gauge("Shards that this copy is running.")
    CONSUMER_LAG_RECORDS = _gauge("Records in the input that are not yet scored.", "partition")
    LAST_EVENT_TIMESTAMP_SECONDS = _gauge("The event time of the last event used.")
    STALLED_SHARDS = _gauge("Shards whose input has stopped, with a window or a silence set.")
    COMMIT_DURATION_SECONDS = _histogram("The time that a commit takes.")
    FAILURES_TOTAL = _counter("Failed attempts to read or to commit. Each is tried again.")

    EVENTS_TOTAL = _counter(
        "Records committed: scored, warming, skipped, rejected or, with a window, windowed.",
        "status",
    )
    WINDOWS_TOTAL = _counter("Windows closed: scored, warming or skipped.", "status")
    REJECTED_TOTAL = _counter("Records sent to the dead letters.", "reason")
    UNREADABLE_VALUES_TOTAL = _counter(
        "Values that were not numbers, and so were missing from an event that was used.", "field"
    )
    FIELD_MISSING = _gauge("1 while events lack a field that the settings name.", "field")
    LATE_EVENTS_TOTAL = _counter("Events out of time order; with a window, those left out.")
    LOST_RECORDS_TOTAL = _counter("Records that retention removed before they were scored.")

    KEYS = _gauge("Keys with a model, warm or warming.", "state")
    EVICTED_KEYS_TOTAL = _counter("Keys dropped at model.max_memory or model.max_keys.")
    SCORE = _histogram("Scores, as -log10 p.")
    THRESHOLD_LOG10_EPSILON = _gauge("The logarithm of the epsilon in force.")
    THRESHOLD_VERSION = _gauge("Its version on the control topic; 0 is the settings' own.")
    SETTINGS_DIFFER = _gauge("1 while another copy runs a shard with another model or epsilon.")

    ALERTS_TOTAL = _counter("Alerts published.", "kind")
    ALERT_DELAY_SECONDS = _histogram(
        "From an event's time, or a window's end, to the commit of its alert. "
        "Events from before this copy started are left out."
    )
    INCIDENTS_TOTAL = _counter("Incidents opened.")
    OPEN_INCIDENTS = _gauge("Incidents that are open, even if their key has stopped sending.")
    OMITTED_ANOMALIES_TOTAL = _counter("Times that a flagged key found metrics.max_keys reached.")

    ANOMALY_SCORE = _gauge("An anomalous key's worst recent score.", KEY, "feature")
    ANOMALY_VALUE = _gauge(
        "The value of the feature to blame, in that event or else in its incident's worst.",
        KEY,
        "feature",
    )
    ANOMALY_EXPECTED_LOW = _gauge("The least that was expected of it.", KEY, "feature")
    ANOMALY_EXPECTED_HIGH = _gauge("The most that was expected of it.", KEY, "feature")
    SPELL_DURATION_SECONDS = _gauge("The length of the key's spell in event time, or 0.", KEY)
    SPELL_FLAGGED_EVENTS = _gauge(
        "The events in that spell that were flagged or out of range.", KEY
    )

    SILENT_KEYS = _gauge("Keys that have raised a silence alert and sent nothing since.")
    SILENT_SINCE_TIMESTAMP_SECONDS = _gauge("When a silent key was last heard, in event time.", KEY)

    KEY_VALUE = _gauge("The latest value of a listed or anomalous key.", KEY, "feature")
    KEY_EXPECTED = _gauge("What its model now expects of that feature.", KEY, "feature")
    KEY_EXPECTED_LOW = _gauge("The low end of the expected range.", KEY, "feature")
    KEY_EXPECTED_HIGH = _gauge("The high end of the expected range.", KEY, "feature")

    @property
    def full_name(self) -> str:
        return PREFIX + self.name.lower()


Labels = tuple[str, ...]
Sample = tuple[Metric, Labels, float]


def label_names(fields: Sequence[str]) -> Labels:
    """`key`, then a distinct snake_case name for each of the key's fields."""
    names = [KEY]
    for position, field in enumerate(fields, 1):
        words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+", field, re.ASCII)
        name = "record_key" if field == RECORD_KEY else "_".join(words).lower() or str(position)
        while name in _TAKEN or name in names or name[0].isdigit():
            name = f"key_{name}"
        names.append(name)
    return tuple(names)


def label_values(key: str) -> Labels:
    return (show_key(key), *key.split(SEPARATOR)) if key else ("",)
