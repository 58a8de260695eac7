"""`label`: records a verdict on an alert."""

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.kafka.control.labels import find_alert, write_label
from stream_detector.terminal import warn
from stream_detector.tuning.control import connect
from stream_detector.tuning.labels import FAULT, UNLABELLED, parse_label


def record_label(settings: Settings, alert_id: str, verdict: str) -> str:
    """Returns what was done, in words."""
    label = parse_label(verdict) if verdict.strip() else None
    if label is None or not alert_id:
        raise UserError("Give an alert's id, and then true, false or none.")
    fault, cluster = None if label == UNLABELLED else label == FAULT, connect(settings)
    alert = find_alert(cluster, settings, alert_id)
    if not alert and fault is not None:
        warn(f'None of the latest alerts in "{settings.alerts_topic}" has the id {alert_id}.')
    write_label(cluster, settings, alert_id, fault, alert)
    if fault is None:
        return "Label removed."
    return "Recorded as a real anomaly." if fault else "Recorded as a false alarm."
