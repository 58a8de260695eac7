"""The engine's notices, as the JSON that is published."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
import orjson
from msgspec import UNSET, Raw, Struct, UnsetType

from stream_detector.config import Settings, Threshold
from stream_detector.engine import Kind, Notice
from stream_detector.events.texts import show_key, split_key
from stream_detector.events.times.iso import format_time, format_times
from stream_detector.models.scores import EXPLANATION_FIELDS, Explained
from stream_detector.pipeline import wording
from stream_detector.pipeline.ids import Source, alert_id, window_id
from stream_detector.pipeline.wording import FeatureReport

# Well under a broker's default limit of 1 MB a record.
MAX_INCLUDED_EVENT_BYTES = 100_000

_SHARE = attrgetter("share")
_REPORTED = itemgetter(*map(EXPLANATION_FIELDS.index, FeatureReport.__struct_fields__[1:]))
_encode_into = msgspec.json.Encoder().encode_into


class _Document(Struct, gc=False):
    """An alert's JSON, as docs/outputs.md describes it."""

    id: str
    detector: str
    kind: Kind
    key: dict[str, str]
    time: str | None
    source: dict[str, object]
    score: float | None
    log_density: float | None
    epsilon: float
    log10_epsilon: float
    threshold_version: int
    incident: dict[str, object] | None = None
    summary: str = ""
    features: Sequence[FeatureReport] = ()
    event: Raw | UnsetType = UNSET
    event_omitted: str | UnsetType = UNSET


class Alert(Struct, gc=False):
    """A notice and its JSON. Kept as bytes, because a storm holds many thousands."""

    notice: Notice
    json: bytes
    incident_id: str | None

    @property
    def key(self) -> str:
        return show_key(self.notice.key)

    @property
    def fields(self) -> dict[str, Any]:
        """All but the event, which may hold numbers that Python cannot."""
        members = msgspec.json.decode(self.json, type=dict[str, Raw])
        return {name: orjson.loads(bytes(raw)) for name, raw in members.items() if name != "event"}


class AlertBuilder:
    """Gives one shard's notices their ids and their words."""

    def __init__(self, settings: Settings, source: Source, partition: int | None = None) -> None:
        """`partition` is given when the shard is one partition."""
        self._source = source
        self._detector = settings.group
        self._key_fields, self._features = settings.input.key, settings.input.features
        self._subjects = wording.subjects(settings)
        self._window = settings.input.window
        self._partition = partition
        self._includes_events = settings.alerts.include_event and not self._window

    def build(
        self,
        notices: Sequence[Notice],
        threshold: Threshold,
        event_at: Callable[[int], bytes] | None,
    ) -> list[Alert]:
        """`event_at` gives the JSON of the event at a notice's `position`."""
        if not notices:
            return []
        times = format_times(np.array([notice.time for notice in notices])).astype(str).tolist()
        keys = {key: split_key(key, self._key_fields) for key in {each.key for each in notices}}
        (log10_epsilon, _, version), epsilon, alerts = threshold, threshold.epsilon, []
        buffer = bytearray()  # growing a new one for each alert would scatter the heap
        for notice, time in zip(notices, times, strict=True):
            document = _Document(
                "",
                self._detector,
                notice.kind,
                keys[notice.key],
                time or None,
                self._describe_source(notice, time),
                notice.score,
                notice.log_density,
                epsilon,
                log10_epsilon,
                version,
            )
            incident_id = self._explain(notice, document)
            if notice.explanation is not None and self._includes_events and event_at:
                _include(event_at(notice.position), document)
            _encode_into(document, buffer)
            alerts.append(Alert(notice, bytes(buffer), incident_id))
        return alerts

    def _describe_source(self, notice: Notice, start: str) -> dict[str, object]:
        if self._window and notice.incident:
            return {"window": {"start": start, "end": format_time(notice.time + self._window)}}
        return self._source.describe(*notice.origin)

    def _explain(self, notice: Notice, document: _Document) -> str | None:
        """Fill in what depends on the kind of alert. Returns the incident's id."""
        kind, key, incident = notice.kind, notice.key, notice.incident
        if incident is None:
            assert notice.silent_since is not None
            document.id = alert_id(self._source.id(*notice.origin), kind)
            document.summary = wording.silence_summary(notice.time - notice.silent_since)
            return None
        own_id = self._id(key, notice.time, *notice.origin)
        incident_id = self._id(key, incident.opened, incident.partition, incident.offset)
        document.incident = {"id": incident_id, "opens": notice.opens}
        if notice.explanation is not None:
            document.id, document.features = own_id, self._report(notice.explanation)
            document.summary = wording.anomaly_summary(document.features, self._subjects)
        elif kind is Kind.REBASELINE:
            document.id = alert_id(own_id, kind)
            document.summary = wording.rebaseline_summary(incident)
        else:
            document.id = alert_id(incident_id, kind)
            document.summary = wording.resolved_summary(incident)
        return incident_id

    def _id(self, key: str, time: float, partition: int, offset: int) -> str:
        if not self._window:
            return self._source.id(partition, offset)
        by_partition = not self._key_fields and self._partition is not None
        return window_id(str(self._partition) if by_partition else key, time)

    def _report(self, explanation: Explained) -> list[FeatureReport]:
        *columns, averages = _REPORTED(tuple(zip(*explanation.tolist(), strict=True)))
        reports = list(map(FeatureReport, self._features, *columns))
        for j in compress(range(len(reports)), map(math.isfinite, averages)):
            reports[j].average = averages[j]
        # A feature that is missing, or still warming up, has no expected value.
        reports = [report for report in reports if report.expected == report.expected]
        reports.sort(key=_SHARE, reverse=True)
        return reports


def _include(event: bytes, document: _Document) -> None:
    if len(event) > MAX_INCLUDED_EVENT_BYTES:
        document.event_omitted = f"it is larger than {MAX_INCLUDED_EVENT_BYTES:,} bytes"
    else:
        document.event = Raw(event)
