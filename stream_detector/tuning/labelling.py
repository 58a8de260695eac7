"""`label`: records a verdict on an alert, or on an event that raised none."""

from typing import Any

from stream_detector.config import Settings
from stream_detector.engine import Kind
from stream_detector.errors import UserError
from stream_detector.events.columns import Columns
from stream_detector.events.table import split_place
from stream_detector.events.texts import to_text
from stream_detector.history.topic_range import TopicRange
from stream_detector.kafka.control.labels import find_alert, find_label, newest_first, write_label
from stream_detector.pipeline.ids import parse_id, split_event_id
from stream_detector.terminal import progress_bar
from stream_detector.tuning.control import connect
from stream_detector.tuning.labels import FAULT, UNLABELLED, parse_label


def record_label(settings: Settings, name: str, verdict: str) -> str:
    """`name` is an alert's id, an event's, or a value of `input.id`. Returns what was done."""
    label = parse_label(verdict) if verdict.strip() else None
    if label is None or not name:
        raise UserError("Give an alert's id, and then true, false or none.")
    fault, cluster = None if label == UNLABELLED else label == FAULT, connect(settings)
    subject = find_alert(cluster, settings, name)
    if subject is None:  # a label outlasts its alert, and can still be changed
        subject = find_label(cluster, settings, name)
    if subject is None and not _names_an_event(settings, name):
        raise UserError(_unknown(settings, name))
    write_label(cluster, settings, name, fault, subject or {})
    if fault is None:
        for other in _other_ids(name, subject or {}):
            write_label(cluster, settings, other, None, {})
        return "Label removed."
    return "Recorded as a real anomaly." if fault else "Recorded as a false alarm."


def _other_ids(name: str, alert: dict[str, Any]) -> set[str]:
    """An alert and its event are one thing, which may have been labelled by either id."""
    if not alert.get("event_id") or parse_id(str(alert.get("id"))).kind is Kind.RESOLVED:
        return set()  # a resolved alert has the id of one event and the fields of another
    return {str(alert[field]) for field in ("id", "event_id") if field in alert} - {name}


def _names_an_event(settings: Settings, name: str) -> bool:
    """One that the input topic still holds."""
    topic = TopicRange(settings, None, None)
    if place := split_event_id(name):
        for partition, first in topic.firsts.items():
            if topic.source.id(partition, place[1]) == name:
                return first <= split_place(place[1])[0] < topic.ends[partition]
    if not (field := settings.input.id):
        return False
    with progress_bar("Searching", topic.size) as advance:
        for starts, ends in newest_first(topic.cluster, settings.topic):
            for records in topic.read(settings, starts, ends, by_partition=False):
                if to_text(name) in Columns(records).texts(field):
                    return True
                advance(len(records.table))
    return False


def _unknown(settings: Settings, name: str) -> str:
    problem = f'Nothing was recorded: no alert in "{settings.alerts_topic}" has the id {name:.200}'
    if parse_id(name).window:
        return f"{problem}. For a fault that raised none, give `tune --labels` its key and times."
    problem += f', and nor has an event in "{settings.topic}".'
    if settings.input.id:
        return f"{problem} For one that is only in files, give its id to `tune --labels`."
    return f"{problem} If it is the value of a field, name that field in input.id."
