"""The engine's notices, as the JSON that is published."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import orjson
from msgspec import UNSET, Raw, Struct, UnsetType

from stream_detector.arrays import Ints
from stream_detector.config import Settings, Threshold
from stream_detector.config.input import METRIC
from stream_detector.engine import Kind, Notice
from stream_detector.engine.results import Resolution
from stream_detector.events.table import Column, Table
from stream_detector.events.texts import SEPARATOR, show_key, split_key, to_text
from stream_detector.events.times.iso import format_time, format_times
from stream_detector.models.scores import EXPLANATION_FIELDS, Explained, Pattern
from stream_detector.pipeline.ids import Source, alert_id, window_id
from stream_detector.pipeline.wording import FeatureReport, Wording, silence_summary, stall_summary

# Well under a broker's default limit of 1 MB a record.
MAX_INCLUDED_EVENT_BYTES = 100_000

_SHARE = attrgetter("share")
_REPORTED = itemgetter(
    *map(EXPLANATION_FIELDS.index, (*FeatureReport.__struct_fields__[1:], "pattern", "slope"))
)
_PATTERNS = [pattern.name.lower().replace("_", " ") for pattern in Pattern]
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
    reason: Resolution | UnsetType = UNSET
    pattern: str | UnsetType = UNSET
    summary: str = ""
    features: Sequence[FeatureReport] = ()
    event_id: str | UnsetType | None = UNSET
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


class Originals(NamedTuple):
    """The records that some notices are about."""

    table: Table
    ids: Column | None  # the values of input.id
    used: Ints | None  # those that the engine was given, if not all

    def position(self, notice: Notice) -> int:
        return notice.position if self.used is None else int(self.used[notice.position])


class AlertBuilder:
    """Gives one shard's notices their ids and their words."""

    def __init__(self, settings: Settings, source: Source, partition: int | None = None) -> None:
        """`partition` is given when the shard is one partition."""
        self._source = source
        self._detector = settings.group
        self._key_fields, self._features = settings.input.key, settings.input.features
        self._wording = lru_cache(maxsize=1024)(partial(Wording, settings))
        self._metric_at = self._key_fields.index(METRIC) if settings.input.values else None
        self._window = settings.input.window
        self._partition = partition
        self._includes_events = settings.alerts.include_event and not self._window

    def build(
        self,
        notices: Sequence[Notice],
        threshold: Threshold,
        originals: Originals | None,
    ) -> list[Alert]:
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
                {} if notice.kind is Kind.STALLED else keys[notice.key],
                time or None,
                self._describe_source(notice, time),
                notice.score,
                notice.log_density,
                epsilon,
                log10_epsilon,
                version,
            )
            incident_id = self._explain(notice, document)
            if notice.explanation is not None and originals:
                self._quote(originals, notice, document)
            _encode_into(document, buffer)
            alerts.append(Alert(notice, bytes(buffer), incident_id))
        return alerts

    def _quote(self, originals: Originals, notice: Notice, document: _Document) -> None:
        if originals.ids is not None and not self._window:
            document.event_id = to_text(originals.ids[originals.position(notice)]) or None
        if self._includes_events:
            _include(originals.table.event(originals.position(notice)), document)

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
            seconds = notice.time - notice.silent_since
            is_stall = kind is Kind.STALLED
            document.summary = (
                stall_summary(seconds, self._partition) if is_stall else silence_summary(seconds)
            )
            return None
        metric = "" if self._metric_at is None else key.split(SEPARATOR)[self._metric_at]
        wording = self._wording(metric, notice.of_counter)
        own_id = self._id(key, notice.time, *notice.origin)
        incident_id = self._id(key, incident.opened, incident.partition, incident.offset)
        document.incident = {"id": incident_id, "opens": notice.opens}
        if notice.explanation is not None:
            document.id = own_id
            document.features, pattern, slope = self._report(notice.explanation)
            if pattern:
                document.pattern = _PATTERNS[pattern]
            document.summary = wording.anomaly(document.features, pattern, slope)
        elif notice.reason:
            document.id, document.reason = alert_id(incident_id, kind), notice.reason
            document.summary = wording.resolved(
                incident, notice.reason, notice.levels, notice.bound
            )
        else:
            document.id = alert_id(own_id, kind)
            document.summary = wording.rebaseline(incident, notice.levels)
        return incident_id

    def _id(self, key: str, time: float, partition: int, offset: int) -> str:
        if not self._window:
            return self._source.id(partition, offset)
        if self._partition is not None and not self._key_fields:
            return window_id(str(self._partition), time, era=offset)
        # An incident from format 1 has the partition -1, and keeps the id that it was told by.
        return window_id(key, time, self._partition if partition >= 0 else None, era=offset)

    def _report(self, explanation: Explained) -> tuple[list[FeatureReport], int, float]:
        """The features in order of share, and the pattern and the slope of the first."""
        columns = _REPORTED(tuple(zip(*explanation.tolist(), strict=True)))
        *published, shares, averages, patterns, slopes = columns
        reports = list(map(FeatureReport, self._features, *published, shares))
        for j in compress(range(len(reports)), map(math.isfinite, averages)):
            reports[j].average = averages[j]
        # A feature that is missing, or still warming up, has no expected value.
        reports = [report for report in reports if report.expected == report.expected]
        reports.sort(key=_SHARE, reverse=True)
        first = shares.index(max(shares))
        return reports, int(patterns[first]), slopes[first]


def shorten_alert(json: bytes, excess: int) -> bytes:
    """Smaller by `excess` bytes, if it can be: without its event, and then its last features."""
    most, members = len(json) - excess, msgspec.json.decode(json, type=dict[str, Raw])
    document: dict[str, object] = dict(members)
    if document.pop("event", None) is not None:
        document["event_omitted"] = "the alerts topic's max.message.bytes has no room for it"
    document["features"] = features = msgspec.json.decode(members["features"], type=list[Raw])
    over = len(msgspec.json.encode(document)) - most
    while over > 0 and len(features) > 1:
        over -= len(features.pop()) + len(",")
    return msgspec.json.encode(document)


def _include(event: bytes, document: _Document) -> None:
    if len(event) > MAX_INCLUDED_EVENT_BYTES:
        document.event_omitted = f"it is larger than {MAX_INCLUDED_EVENT_BYTES:,} bytes"
    else:
        document.event = Raw(event)
