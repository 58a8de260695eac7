"""The sentence in an alert that a person reads first."""

import math
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from stream_detector.config import Settings
from stream_detector.config.values import format_duration
from stream_detector.engine.incidents import Incident

_NOTHING = 1e-90  # a feature that has always been 0 is given a width less than this


class FeatureReport(TypedDict):
    name: str
    value: float
    expected: float
    low: float
    high: float
    share: float
    average: NotRequired[float]  # of recent events, when the range is for that and not the value


def anomaly_summary(features: Sequence[FeatureReport]) -> str:
    """`features` come in order of share."""
    top = features[0]
    value, low, high = top.get("average", top["value"]), top["low"], top["high"]
    verb = "has lately averaged" if "average" in top else "is"
    outside = max(low - value, value - high)
    if outside <= 0 and len(features) > 1:
        shown = ", ".join(f"{f['name']} is {f['value']:.4g}" for f in features[:3])
        return f"no one feature is out of range, but together they are unusual: {shown}"
    # Enough digits to tell the three numbers apart.
    gap = outside if outside > 0 else high - low
    step = min(gap, high - low)
    shown_value = show_number(value, step if step > gap / 100 else gap)
    shown_low, shown_high = (
        show_number(bound, step) if abs(bound) > _NOTHING else "0" for bound in (low, high)
    )
    expected = shown_low if shown_low == shown_high else f"{shown_low} to {shown_high}"
    if outside <= 0:
        return f"{top['name']} {verb} {shown_value}, which is rare although within {expected}"
    given = "given the other features, " if len(features) > 1 else ""
    return f"{top['name']} {verb} {shown_value}; {given}{expected} was expected"


def show_number(value: float, step: float) -> str:
    """Three significant digits, or more where a change of `step` would not show."""
    if value == 0 or not 0 < step < math.inf or not math.isfinite(value):
        return f"{value:.3g}"
    magnitude = math.floor(math.log10(abs(value)))
    digits = min(17, max(3, magnitude - math.floor(math.log10(step)) + 1))
    return f"{value:,.{max(digits, magnitude + 1) if magnitude < 12 else digits}g}"


def silence_summary(seconds: float) -> str:
    whole = round(seconds) if seconds < 600 else round(seconds / 60) * 60
    return f"nothing has been heard for {format_duration(whole or seconds)}"


def rebaseline_summary(incident: Incident) -> str:
    return f"the change has lasted, and is now the new normal, after {_events(incident)}"


def resolved_summary(incident: Incident) -> str:
    return f"quiet again after {_events(incident)}"


def _events(incident: Incident) -> str:
    return f"{incident.events:,} flagged event{'s' * (incident.events != 1)}"


def eviction_warning(settings: Settings) -> str:
    return (
        f"There are more than model.max_keys = {settings.model.max_keys:,} keys, so those idle "
        f"longest are being forgotten. If input.key ({', '.join(settings.input.key)}) has a field "
        "that differs in every event, such as an id, take it out; otherwise raise the limit."
    )
