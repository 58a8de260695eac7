"""What people have said about alerts, events and windows of time. The latest label wins."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_detector.engine import Kind
from stream_detector.events.numbers import to_number
from stream_detector.pipeline.ids import parse_id

UNLABELLED, NORMAL, FAULT = -1, 0, 1
_WORDS = dict.fromkeys(("t", "y", "anomaly", "anomalous", "outlier", "fault", "right"), FAULT)
_WORDS |= dict.fromkeys(("fraud", "fraudulent"), FAULT)
NORMAL_WORDS = "normal", "inlier", "legit", "legitimate", "genuine"
_WORDS |= dict.fromkeys(("f", "n", "wrong", *NORMAL_WORDS), NORMAL)
SPELLINGS = "write true or 1 for an anomaly, and false or 0 for a normal event"


def parse_label(value: object) -> int | None:
    """FAULT, NORMAL or UNLABELLED. None for a value that is no spelling of these."""
    number = to_number(value)
    if number is None:
        return _WORDS.get(str(value).strip().lower())
    return UNLABELLED if math.isnan(number) else {0.0: NORMAL, 1.0: FAULT}.get(number)


class AlertLabel(NamedTuple):
    """Whether an alert was right. Its key and time outrank its id, which may have gone stale."""

    fault: bool
    key: str | None = None
    time: float = math.nan


class TimeWindow(NamedTuple):
    """A span of time that was labelled as a whole."""

    key: str | None  # as users see it; None for every key
    start: float
    end: float  # included


@dataclass(slots=True)
class Labels:
    """The labels of alerts, events and windows. A later one replaces an earlier one."""

    alerts: dict[str, AlertLabel] = field(default_factory=dict)  # by its id, or by `input.id`
    windows: dict[TimeWindow, bool] = field(default_factory=dict)  # latest last
    unreadable: int = 0

    def __len__(self) -> int:
        return len(self.alerts) + len(self.windows)

    def add_alert(
        self, alert_id: str, label: int, key: str | None = None, time: float = math.nan
    ) -> None:
        """UNLABELLED takes a label back."""
        subject, kind, window = parse_id(alert_id)
        if kind in (Kind.SILENCE, Kind.STALLED):
            subject, key, time = alert_id, None, math.nan  # ε has no say, so it matches no event
        elif window:
            key, time = window
        elif kind is Kind.RESOLVED:
            key, time = None, math.nan  # the id is the opening event's, but the time is not
        self.alerts.pop(subject, None)
        if label != UNLABELLED:
            self.alerts[subject] = AlertLabel(label == FAULT, key, time)

    def add_records(self, records: Iterable[tuple[str, object, str | None, float]]) -> None:
        """Take ids with labels as they were written, and the alerts' keys and times."""
        for alert_id, written, key, time in records:
            if (label := parse_label(written)) is None:
                self.unreadable += 1
            else:
                self.add_alert(alert_id, label, key, time)

    def add_window(self, window: TimeWindow, fault: bool) -> None:
        self.windows.pop(window, None)
        self.windows[window] = fault
