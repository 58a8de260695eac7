"""The incidents of a replay, each with its worst alert."""

import math
from dataclasses import dataclass
from operator import attrgetter

from stream_detector.config import Settings
from stream_detector.engine import Kind
from stream_detector.events.table import Records
from stream_detector.pipeline import Alert, StepResult
from stream_detector.text import show_score

_SPARE = 1000  # entries over the limit, so that pruning is rare
_ROWS_IN_A_FILE = 2**40


@dataclass(slots=True)
class LoggedIncident:
    """One incident of a replay, with its worst alert and how long it lasted."""

    id: str
    alert: Alert  # the worst that was published
    severity: float
    opened: float  # NaN without times
    start: float  # its time, or without times its place in the files
    end: float
    events: int = 1

    def lines(self) -> list[str]:
        fields = self.alert.fields
        facts = f"score {show_score(fields['score'])}", fields["time"], self.alert.key, fields["id"]
        return ["  " + "  ".join(filter(None, facts)), f"    {fields['summary']}"]


class IncidentLog:
    """A sink that lists incidents. With `keep`, it holds only about that many, the worst."""

    def __init__(self, settings: Settings, keep: int | None = None) -> None:
        self.settings, self._keep = settings, keep
        self._entries: dict[str, LoggedIncident] = {}

    def add(self, records: Records | None, result: StepResult) -> None:
        for alert in result.alerts:
            self._note(alert)
        if self._keep and len(self._entries) > self._keep + _SPARE:
            self._entries = {entry.id: entry for entry in self.worst(self._keep)}

    def worst(self, most: int | None = None) -> list[LoggedIncident]:
        return sorted(self._entries.values(), key=attrgetter("severity"), reverse=True)[:most]

    def _note(self, alert: Alert) -> None:
        notice, incident, name = alert.notice, alert.notice.incident, alert.incident_id
        if not (incident and name):
            return
        entry = self._entries.get(name)
        by_density = self.settings.threshold.on == "density"
        if notice.kind is Kind.ANOMALY:
            severity = -(notice.log_density or 0.0) if by_density else notice.score or 0.0
            if entry is None:
                start = _place(incident.opened, incident.partition, incident.offset)
                entry = LoggedIncident(name, alert, severity, incident.opened, start, start)
                self._entries[name] = entry
            elif severity > entry.severity:
                entry.alert, entry.severity = alert, severity
        if entry:
            entry.events = incident.events
            entry.severity = entry.severity if by_density else max(entry.severity, incident.peak)
            # Where only an incident's two ends are published, it lasts until it is resolved.
            unresolved = self.settings.alerts.mode == "incidents" and notice.kind != Kind.RESOLVED
            end = _place(notice.time, *notice.origin) + (self.settings.input.window or 0)
            entry.end = math.inf if unresolved else max(end, entry.start)


def _place(time: float, file: int, row: int) -> float:
    return float(file * _ROWS_IN_A_FILE + row) if math.isnan(time) else time
