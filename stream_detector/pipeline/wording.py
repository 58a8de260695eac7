"""The sentence in an alert that a person reads first."""

from collections.abc import Mapping, Sequence

from msgspec import UNSET, Struct, UnsetType

from stream_detector.config import Settings
from stream_detector.config.values import format_duration
from stream_detector.engine.results import Incident
from stream_detector.text import count, show_number

_NOTHING = 1e-90  # a feature that has always been 0 is given a width less than this
_CHANGES: dict[str | None, str] = {"diff": "the change in {}", "rate": "the rate of {}"}


class FeatureReport(Struct, gc=False):
    """One of an alert's `features`: the fields of its explanation that are published."""

    name: str
    value: float
    expected: float
    low: float
    high: float
    share: float
    average: float | UnsetType = UNSET  # of recent events, when the range is for that


def subjects(settings: Settings) -> dict[str, str]:
    """What to call each feature. One that bears its field's name may not be that field's value."""
    return {
        name: _CHANGES.get(feature.transform, "{}").format(name)
        if feature.field in (None, name)
        else name
        for name, feature in settings.features.items()
    }


def anomaly_summary(features: Sequence[FeatureReport], subjects: Mapping[str, str]) -> str:
    """`features` come in order of share."""
    top = features[0]
    name, low, high = subjects[top.name], top.low, top.high
    verb, value = (
        ("is", top.value) if top.average is UNSET else ("has lately averaged", top.average)
    )
    outside = max(low - value, value - high)
    if outside <= 0 and len(features) > 1:
        shown = ", ".join(f"{subjects[f.name]} is {f.value:.4g}" for f in features[:3])
        return f"no one feature is out of range, but together they are unusual: {shown}"
    # Enough digits to tell the three numbers apart.
    gap = outside if outside > 0 else high - low
    step = min(gap, high - low)
    shown_value = show_number(value, step if step > gap / 100 else gap)
    shown_low = show_number(low, step) if abs(low) > _NOTHING else "0"
    shown_high = show_number(high, step) if abs(high) > _NOTHING else "0"
    expected = shown_low if shown_low == shown_high else f"{shown_low} to {shown_high}"
    if outside <= 0:
        return f"{name} {verb} {shown_value}, which is rare although within {expected}"
    given = "given the other features, " if len(features) > 1 else ""
    return f"{name} {verb} {shown_value}; {given}{expected} was expected"


def silence_summary(seconds: float) -> str:
    whole = round(seconds) if seconds < 600 else round(seconds / 60) * 60
    return f"nothing has been heard for {format_duration(whole or seconds)}"


def rebaseline_summary(incident: Incident) -> str:
    return f"the change has lasted, and is now the new normal, after {_events(incident)}"


def resolved_summary(incident: Incident) -> str:
    return f"quiet again after {_events(incident)}"


def _events(incident: Incident) -> str:
    return count(incident.events, "flagged event")


def eviction_warning(settings: Settings) -> str:
    return (
        f"There are more than model.max_keys = {settings.model.max_keys:,} keys, so those idle "
        f"longest are being forgotten. If input.key ({', '.join(settings.input.key)}) has a field "
        "that differs in every event, such as an id, take it out; otherwise raise the limit."
    )
