"""The sentence in an alert that a person reads first."""

import math
from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType

from stream_detector.config import Settings
from stream_detector.config.values import format_duration, format_size
from stream_detector.engine.results import Incident, Levels, Resolution
from stream_detector.models.scores import Pattern
from stream_detector.state.table import Bound
from stream_detector.text import count, show_number

_NOTHING = 1e-25  # a feature that has always been 0 is given a width less than this
_CHANGES: dict[str | None, str] = {"diff": "the change in {}", "rate": "the rate of {}"}
_PATTERNS: dict[int, str] = {
    Pattern.SPIKE: "a spike {}",
    Pattern.SHIFT: "a shift {}",
    Pattern.TREND: "a trend {}",
    Pattern.BROKEN_RELATION: "a broken relation",
}
# As plain numbers, since an enum's member is slow to look up.
_LIMIT, _STUCK, _BROKEN_RELATION = map(int, (Pattern.LIMIT, Pattern.STUCK, Pattern.BROKEN_RELATION))
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_FURTHEST_FORECAST = 365 * 86_400


class FeatureReport(Struct, gc=False):
    """One of an alert's `features`: the fields of its explanation that are published."""

    name: str
    value: float
    expected: float
    low: float
    high: float
    share: float
    average: float | UnsetType = UNSET  # of recent events, when the range is for that


class Wording:
    """Puts one detector's anomalies, rebaselines and resolutions into words."""

    def __init__(self, settings: Settings, metric: str = "", is_counter: bool = False) -> None:
        """With input.values, it speaks of the series of one `metric`."""
        self._features, self._names = settings.features, settings.input.features
        self._subjects = {}
        for name, feature in self._features.items():
            # One that bears its field's name may not be that field's value.
            transform = feature.transform if feature.field in (None, name) else None
            phrase = _CHANGES.get("rate" if is_counter else transform, "{}")
            self._subjects[name] = phrase.format(metric or name)

    def anomaly(self, features: Sequence[FeatureReport], pattern: int, slope: float) -> str:
        """`features` come in order of share. `pattern` and `slope` are those of the first."""
        top = features[0]
        name, low, high = self._subjects[top.name], top.low, top.high
        if pattern == _LIMIT:
            side = "above its max" if top.value > top.expected else "below its min"
            shown = show_number(top.value, abs(top.value - top.expected))
            return f"{name} is {shown}, {side} of {top.expected:,.12g}"
        if pattern == _STUCK:
            return (
                f"{name} is stuck at {top.value:,.10g}; it does not usually stay the same so long"
            )
        value = top.value if top.average is UNSET else top.average
        verb = "is" if top.average is UNSET else "has lately averaged"
        outside = max(low - value, value - high)
        if outside <= 0 and len(features) > 1 and not pattern:
            shown = ", ".join(f"{self._subjects[f.name]} is {f.value:.4g}" for f in features[:3])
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
        conditional = pattern == _BROKEN_RELATION or (len(features) > 1 and not pattern)
        given = "given the other features, " if conditional else ""
        if not pattern:
            return f"{name} {verb} {shown_value}; {given}{expected} was expected"
        kind = _PATTERNS[pattern].format("up" if value > high else "down")
        summary = f"{name} {verb} {shown_value}, {kind}; {given}{expected} was expected"
        return summary + self._time_to_limit(top.name, value, slope) if slope else summary

    def rebaseline(self, incident: Incident, levels: Levels | None) -> str:
        return f"{self._change(incident, levels)}, and the model now takes that as normal"

    def resolved(
        self, incident: Incident, reason: Resolution, levels: Levels | None, bound: Bound | None
    ) -> str:
        events = count(incident.events, "flagged event")
        if reason is Resolution.FORGOTTEN:
            where = f", at {bound}," if bound else " from this shard"
            return f"the key was dropped{where} after {events}; it may not have recovered"
        if reason is Resolution.EXPIRED:
            return (
                f"{self._change(incident, levels)}, and has not come back; the incident has expired"
            )
        return f"back in its usual range, after {events}"

    def _change(self, incident: Incident, levels: Levels | None) -> str:
        if levels is None:
            known = not math.isnan(incident.value)
            return f"{self._subject(incident) if known else 'the key'} has changed"
        change = abs(levels.now - levels.before)
        before, now = (show_number(level, change / 2) for level in levels)
        if change < (incident.high - incident.low) / 4:  # its average is where it was
            return (
                f"{self._subject(incident)} varies differently, about {show_number(levels.now, 0)}"
            )
        return f"{self._subject(incident)} has gone from about {before} to about {now}"

    def _subject(self, incident: Incident) -> str:
        return self._subjects[self._names[incident.feature]]

    def _time_to_limit(self, name: str, value: float, slope: float) -> str:
        feature = self._features[name]
        limit, setting = (feature.max, "max") if slope > 0 else (feature.min, "min")
        if limit is None or not 0 < (seconds := (limit - value) / slope) < _FURTHEST_FORECAST:
            return ""
        unit, size = next((u, s) for u, s in _UNITS.items() if seconds >= 2 * s or s == 1)
        when = count(max(1, round(seconds / size)), unit)
        return f"; at this rate it reaches its {setting} of {limit:,.12g} in about {when}"


def silence_summary(seconds: float) -> str:
    return f"nothing has been heard for {roughly(seconds)}"


def stall_summary(seconds: float, partition: int | None) -> str:
    source = "the input" if partition is None else f"partition {partition} of the input"
    return f"{source} has had no event for {roughly(seconds)}"


def roughly(seconds: float) -> str:
    whole = round(seconds) if seconds < 240 else round(seconds / 60) * 60
    return format_duration(whole or seconds)


def eviction_warning(settings: Settings, bound: Bound | None) -> str:
    model = settings.model
    problem = f"The keys need more than model.max_memory = {format_size(model.max_memory)}"
    if bound is Bound.KEYS:
        problem = f"There are more than model.max_keys = {model.max_keys:,} keys"
    return (
        f"{problem}, so those idle longest are being forgotten. If input.key "
        f"({', '.join(settings.input.key)}) has a field that differs in every event, such as an "
        "id, take it out; otherwise raise the limit."
    )
