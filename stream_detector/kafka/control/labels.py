"""The labels topic: whether alerts were right. Any producer may write to it.

A record's key is the alert's id, or the event's `input.id`. Its value is `true`, `false`, or an
object with a "label".
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import orjson

from stream_detector.config import Settings
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.client.topics import COMPACTED, Topics, ensure_topics

FORMAT_VERSION = 1
SEARCHED_AT_ONCE = 100_000  # records of a partition


class LabelRecord(NamedTuple):
    """A verdict on an alert, with the alert's key and time if the writer gave them."""

    id: str
    label: object  # as it was written; None takes a label back
    key: str | None = None
    time: float = math.nan


class _Alert(msgspec.Struct):
    """What a label needs of an alert."""

    id: str
    key: dict[str, str]
    time: str | None
    event_id: str | None = None


def write_label(
    cluster: Cluster, settings: Settings, name: str, right: bool | None, subject: dict[str, Any]
) -> None:
    """The `subject`'s key and time are kept too: they outlast the offset that an id names."""
    topic = Topics.of(settings).labels
    ensure_topics(cluster, {topic: (1, COMPACTED)}, like=settings.topic)
    value = {"format": FORMAT_VERSION, "label": right}
    value |= {field: subject[field] for field in ("key", "time") if field in subject}
    cluster.write([ProducerRecord(topic, name, None if right is None else orjson.dumps(value))])


def read_labels(cluster: Cluster, settings: Settings) -> Iterator[LabelRecord]:
    """Oldest first."""
    for alert_id, value in _read(cluster, settings):
        if not isinstance(value, dict):
            yield LabelRecord(alert_id, value)
            continue
        record = LabelRecord(alert_id, value.get("label", str(value)))
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            time = datetime.fromisoformat(value["time"]).timestamp()
            record = record._replace(key="|".join(value["key"].values()), time=time)
        yield record


def find_label(cluster: Cluster, settings: Settings, name: str) -> dict[str, Any] | None:
    """The latest object under this id; empty for plain labels, and None if it has had none."""
    values = [value for key, value in _read(cluster, settings) if key == name]
    return next((v for v in reversed(values) if isinstance(v, dict)), {}) if values else None


def find_alert(cluster: Cluster, settings: Settings, name: str) -> dict[str, Any] | None:
    """An alert with this `id` or `event_id`."""
    quoted, topic = orjson.dumps(name), settings.alerts_topic
    for starts, ends in newest_first(cluster, topic):
        for message in cluster.read(topic, starts, ends):
            if quoted in (value := message.value() or b""):
                with suppress(msgspec.DecodeError):
                    alert = msgspec.json.decode(value, type=_Alert)
                    if name in (alert.id, alert.event_id):
                        return msgspec.structs.asdict(alert)
    return None


def newest_first(cluster: Cluster, topic: str) -> Iterator[tuple[Offsets, Offsets]]:
    """All that a topic holds, as ranges of offsets. None if it is missing."""
    if info := cluster.describe(topic):
        ends = cluster.end_offsets(topic, range(info.partitions))
        firsts = cluster.first_offsets(topic, ends)
        while any(end > firsts[p] for p, end in ends.items()):
            starts = {p: max(firsts[p], end - SEARCHED_AT_ONCE) for p, end in ends.items()}
            yield starts, ends
            ends = starts


def _read(cluster: Cluster, settings: Settings) -> Iterator[tuple[str, Any]]:
    """Each record's id, and its value: as JSON if it is that, or else as text."""
    for message in cluster.read_all(Topics.of(settings).labels):
        name = (message.key() or b"").decode(errors="replace").strip().strip('"')
        text = (message.value() or b"null").decode(errors="replace")
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            value = text
        yield name, value
