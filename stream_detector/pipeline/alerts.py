"""The engine's notices, as the JSON that is published."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from stream_detector.config import Settings, Threshold
from stream_detector.engine.outcome import Blame, Kind, Notice
from stream_detector.events.texts import SEPARATOR, show_key, split_key
from stream_detector.events.times import format_time
from stream_detector.pipeline import wording
from stream_detector.pipeline.sources import Source

# Well under a broker's default limit of 1 MB a record.
MAX_INCLUDED_EVENT_BYTES = 100_000


class Alert(NamedTuple):
    notice: Notice
    fields: dict[str, Any]

    @property
    def key(self) -> str:
        return show_key(self.notice.key)

    def json(self) -> bytes:
        return orjson.dumps(self.fields)


class AlertWriter:
    def __init__(self, settings: Settings, source: Source, partition: int | None = None) -> None:
        """`partition` is given when the shard is one partition."""
        self._source = source
        self._detector = settings.group
        self._key_fields, self._features = settings.input.key, settings.input.features
        self._window = settings.input.window
        self._partition = partition
        self._includes_events = settings.alerts.include_event and not self._window

    def wants_event(self, notice: Notice) -> bool:
        return self._includes_events and notice.kind is Kind.ANOMALY

    def write(self, notice: Notice, threshold: Threshold, event: bytes | None) -> Alert:
        kind, key, incident = notice.kind, notice.key, notice.incident
        fields: dict[str, Any] = {
            "id": None,
            "detector": self._detector,
            "kind": kind,
            "key": split_key(key, self._key_fields),
            "time": format_time(notice.time),
        }
        if self._window and incident:
            end = format_time(notice.time + self._window)
            fields["source"] = {"window": {"start": fields["time"], "end": end}}
        else:
            fields["source"] = self._source.describe(*notice.origin)
        fields["score"], fields["log_density"] = notice.score, notice.log_density
        fields["epsilon"], fields["log10_epsilon"] = threshold.epsilon, threshold.log10_epsilon
        fields["threshold_version"] = threshold.version
        fields["incident"], fields["summary"], fields["features"] = None, None, []
        if incident is None:
            assert notice.silent_since is not None
            fields["id"] = f"{self._source.id(*notice.origin)}:{kind}"
            fields["summary"] = wording.silence_summary(notice.time - notice.silent_since)
            return Alert(notice, fields)
        own_id = self._id(key, notice.time, *notice.origin)
        incident_id = self._id(key, incident.opened, incident.partition, incident.offset)
        fields["id"] = own_id if kind is Kind.ANOMALY else f"{own_id}:{kind}"
        fields["incident"] = {"id": incident_id, "opens": notice.opens}
        if notice.blame:
            fields["features"] = self._report(notice.blame, notice.averages or ())
            fields["summary"] = wording.anomaly_summary(fields["features"])
        elif kind is Kind.REBASELINE:
            fields["summary"] = wording.rebaseline_summary(incident)
        else:
            fields["id"] = f"{incident_id}:{kind}"
            fields["summary"] = wording.resolved_summary(incident)
        if event is not None and len(event) > MAX_INCLUDED_EVENT_BYTES:
            fields["event_omitted"] = f"it is larger than {MAX_INCLUDED_EVENT_BYTES:,} bytes"
        elif event is not None:
            fields["event"] = orjson.Fragment(event)
        return Alert(notice, fields)

    def _id(self, key: str, time: float, partition: int, offset: int) -> str:
        if not self._window:
            return self._source.id(partition, offset)
        name = "|".join(quote(part) for part in key.split(SEPARATOR))
        if not self._key_fields and self._partition is not None:
            name = str(self._partition)
        return f"window:{name}:{format_time(time)}"

    def _report(self, blame: Blame, averages: Sequence[float]) -> list[wording.FeatureReport]:
        reports: list[wording.FeatureReport] = [
            {"name": n, "value": v, "expected": e, "low": low, "high": high, "share": share}
            for n, v, e, low, high, share in zip(self._features, *blame, strict=True)
            if v == v and e == e  # neither missing nor still warming up
        ]
        means = {n: mean for n, mean in zip(self._features, averages, strict=False) if mean == mean}
        for report in reports if means else ():
            if report["name"] in means:
                report["average"] = means[report["name"]]
        reports.sort(key=itemgetter("share"), reverse=True)
        return reports
