"""The labels topic: whether alerts were right. Any producer may write to it.

A record's key is the alert's id. Its value is `true`, `false`, or an object with a "label".
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from stream_detector.config import Settings
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.client.topics import COMPACTED, Topics, ensure_topics

FORMAT_VERSION = 1
ALERTS_SEARCHED = 100_000


class LabelRecord(NamedTuple):
    """A verdict on an alert, with the alert's key and time if the writer gave them."""

    id: str
    label: object  # as it was written; None takes a label back
    key: str | None = None
    time: float = math.nan


def write_label(
    cluster: Cluster, settings: Settings, alert_id: str, right: bool | None, alert: Any
) -> None:
    """The `alert`'s key and time are kept too: they outlast the offset that its id names."""
    topic = Topics.of(settings).labels
    ensure_topics(cluster, {topic: (1, COMPACTED)})
    value = {"format": FORMAT_VERSION, "label": right}
    value |= {"key": alert["key"], "time": alert["time"]} if alert else {}
    cluster.write([ProducerRecord(topic, alert_id, None if right is None else orjson.dumps(value))])


def read_labels(cluster: Cluster, settings: Settings) -> Iterator[LabelRecord]:
    """Oldest first."""
    for message in cluster.read_all(Topics.of(settings).labels):
        alert_id = (message.key() or b"").decode(errors="replace").strip().strip('"')
        text = (message.value() or b"null").decode(errors="replace")
        try:
            value = orjson.loads(text)
        except orjson.JSONDecodeError:
            value = text
        if not isinstance(value, dict):
            yield LabelRecord(alert_id, value)
            continue
        record = LabelRecord(alert_id, value.get("label", text))
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            time = datetime.fromisoformat(value["time"]).timestamp()
            record = record._replace(key="|".join(value["key"].values()), time=time)
        yield record


def find_alert(cluster: Cluster, settings: Settings, alert_id: str) -> Any:
    """The alert with this id, if it is among the latest."""
    quoted = orjson.dumps(alert_id)
    for message in cluster.read_all(settings.alerts_topic, ALERTS_SEARCHED):
        if quoted in (value := message.value() or b""):
            with suppress(orjson.JSONDecodeError, KeyError, TypeError):
                if (alert := orjson.loads(value))["id"] == alert_id:
                    return alert
    return None
