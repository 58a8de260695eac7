"""Keys as Prometheus labels."""

import re
from collections.abc import Sequence

from stream_detector.config.input import RECORD_KEY
from stream_detector.events.texts import SEPARATOR, show_key
from stream_detector.monitor.catalogue import KEY, Labels

# Ours, and those to which Prometheus, Alertmanager or the alerting rules give a meaning.
_TAKEN = (KEY, "feature", "job", "instance", "le", "quantile", "alertname", "severity")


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
