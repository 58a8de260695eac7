"""Follows one key through history, to say why it is or is not alerting."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings, show_epsilon
from stream_detector.config.values import format_duration
from stream_detector.engine import Engine, ScoredEvents, Status
from stream_detector.engine.results import Incident, IncidentStep
from stream_detector.errors import did_you_mean
from stream_detector.events.extract import Events, Extractor
from stream_detector.events.table import Records
from stream_detector.events.texts import SEPARATOR, show_key, to_text
from stream_detector.events.times.iso import format_time
from stream_detector.history.shards import Shards
from stream_detector.history.summary import place_of, unit_of
from stream_detector.inspection.belief import Belief, belief_of
from stream_detector.models.scores import Explained, Pattern
from stream_detector.pipeline import Mode, Pipeline, Step
from stream_detector.pipeline.time_warnings import SkewedKeys
from stream_detector.text import columns, count, printable, show_number, show_score

_KEYS_COMPARED = 20_000  # for a suggestion


class _Seen(NamedTuple):
    """One event that a model took, or one window."""

    time: float
    level: float  # NaN while warming up
    flagged: bool
    features: Explained


class Inspector:
    """Notes what becomes of one key's records, and then says how the key stands."""

    def __init__(self, settings: Settings, key: str, until: float | None = None) -> None:
        """Events after `until` are left out."""
        self._settings, self._until = settings, math.inf if until is None else until
        parts = key.split("|", max(0, len(settings.input.key) - 1))
        self.key = SEPARATOR.join(map(to_text, parts))
        self._unit = unit_of(settings)
        self._extractor = Extractor(settings)
        self._fates: Counter[str] = Counter()
        self._unreadable: Counter[str] = Counter()  # by field
        self._fate = self._reject = self._keyless_reject = ""
        self._records, self._time = 0, math.nan
        self._measures: Floats | None = None
        self._latest: _Seen | None = None
        self._peak: _Seen | None = None
        self._further: _Seen | None = None  # the latest to open an incident beside another
        self._scored = self._flagged = self._warming = 0
        self._evicted = False
        self._ahead = 0.0  # seconds by which its clock was last found to be

    def in_time(self, events: Events) -> Flags:
        """The events that may reach the models."""
        return ~(events.times > self._until)

    def add_learned(self, records: Records) -> None:
        """Note records that the models' snapshot already includes."""
        self._note_records(records, self._extractor.extract(records))

    def _note_records(self, records: Records, events: Events) -> None:
        in_time = self.in_time(events)
        self._records += int(in_time.sum())
        own = self._own(events.keys, in_time)
        rejected = own[np.isin(own, list(events.rejections))]
        used = own[events.used[own]]
        self._fates.update(used=len(used), rejected=len(rejected))
        self._fates["filtered"] += len(own) - len(used) - len(rejected)
        for position, fault in events.rejections.items():
            if position in rejected[-1:]:
                self._reject = f"{place_of(records, position)}: {fault.detail}"
            elif not self._keyless_reject and not all(events.keys[position].split(SEPARATOR)):
                self._keyless_reject = f"{place_of(records, position)}: {fault.detail}"
        for each in events.unreadable:
            if len(own_texts := np.intersect1d(used, each.positions)):
                self._unreadable[each.field] += len(own_texts)
        if len(own):
            self._fate = "used" if own[-1] in used[-1:] else "filtered"
            self._fate = "rejected" if own[-1] in rejected[-1:] else self._fate
        if len(used):
            self._time, self._measures = float(events.times[used[-1]]), events.values[used[-1]]

    def take(self, pipeline: Pipeline | Shards, step: Step, mode: Mode) -> None:
        """Apply a step, and note what it did to the key."""
        result = pipeline.apply(step, mode)
        if isinstance(step, Records) and result.events:
            self._note_records(step, result.events)
        scored = result.scored
        self._evicted |= self.key in result.evicted
        self._ahead = result.skewed.get(self.key, self._ahead)
        own = self._own(scored.keys, scored.codes <= Status.WARMING)
        if not len(own):
            return
        levels = scored.levels(self._settings.threshold.on)[own]
        self._flagged += int(scored.flagged[own].sum())
        warm = np.flatnonzero(~np.isnan(levels))
        self._scored += len(warm)
        self._warming = len(own) - int(warm[-1]) - 1 if len(warm) else self._warming + len(own)
        self._latest = self._seen(scored, int(own[-1]))
        if len(opening := own[scored.opens[own]]):
            is_further = scored.did(IncidentStep.OPENS_ANOTHER)[opening[-1]]
            self._further = self._seen(scored, int(opening[-1])) if is_further else None
        if len(warm) and not (self._peak and self._peak.level > levels[warm].max()):
            self._peak = self._seen(scored, int(own[np.nanargmax(levels)]))

    def knows(self, engine: Engine) -> bool:
        return self.key in engine.keys

    def text(self, engine: Engine, remarks: Sequence[str] = (), resumed: bool = False) -> str:
        """If the engine was `resumed` from a snapshot, earlier scores are unknown."""
        belief = None
        if self.knows(engine):
            latest = self._latest = self._latest or self._score_again(engine)
            unknown = np.full(len(self._settings.input.features), np.nan)
            values = latest.features["value"] if latest else unknown
            belief = belief_of(engine, self._settings, self.key, self._time, values)
        name = show_key(self.key) or "The model"
        lines = [f"{name}: {self._verdict(engine, belief)}"]
        if self.knows(engine) and (incident := engine.key_states([self.key])[0].incident):
            lines += self._about(incident)
        lines += [*self._past_limits(), *remarks]
        lines += ["", *self._table(belief)] if belief else []
        return "\n".join(map(printable, [*lines, "", *self._facts(engine, resumed)])).rstrip()

    def _own(self, keys: Sequence[str], among: Flags) -> Ints:
        return np.flatnonzero(among & np.fromiter(map(self.key.__eq__, keys), np.bool_, len(keys)))

    def _seen(self, scored: ScoredEvents, i: int) -> _Seen:
        level = scored.levels(self._settings.threshold.on)[i]
        time, flagged = float(scored.times[i]), bool(scored.flagged[i])
        return _Seen(time, float(level), flagged, scored.explained(np.array([i]))[0])

    def _score_again(self, engine: Engine) -> _Seen | None:
        """The latest event, where a snapshot already includes it and its values stand alone."""
        features = self._settings.features.values()
        derived = any(f.divide_by or f.transform in ("diff", "rate") for f in features)
        derived |= self._settings.finds_counters
        if self._measures is None or derived or self._settings.input.window:
            return None
        return self._seen(engine.ask([self.key], np.array([self._time]), self._measures[None]), 0)

    def _verdict(self, engine: Engine, belief: Belief | None) -> str:
        latest, unit = self._latest, self._unit
        if self._fate == "rejected":
            return f"rejected. Its latest record could not be used, at {self._reject}."
        if self._fate == "filtered" and not self._fates["used"]:
            return "filtered. `where` leaves out all its records."
        if not self.knows(engine) and self._evicted:
            return f"forgotten. It was idle longest when the keys reached {engine.evicted_at}."
        if not self.knows(engine):
            known = list(map(show_key, islice(engine.keys, _KEYS_COMPARED)))
            hint = did_you_mean(show_key(self.key), known)
            if known and not hint:
                hint = f" Keys look like {', '.join(known[:3])}."
            return f"not seen. No model has this key.{hint}"
        (state,) = engine.key_states([self.key])
        if not math.isnan(state.silent_since):
            return f"silent. Nothing has been heard since {format_time(state.silent_since)}."
        if incident := state.incident:
            since = "" if math.isnan(incident.opened) else f" since {format_time(incident.opened)}"
            flagged = count(incident.events, f"flagged {unit}")
            peak = f"peak {show_score(incident.peak)}"
            return f"alerting. An incident is open{since}: {flagged}, {peak}."
        if belief is None:
            return self._warming_up()
        if self._fate == "filtered":
            return "filtered. `where` leaves out its latest record."
        epsilon = show_epsilon(engine.threshold)
        if not latest or math.isnan(latest.level):
            return f"normal. No incident is open at ε = {epsilon}."
        p = f"{engine.threshold.on} of {_power(latest.level)}"
        if latest.flagged and (persist := self._settings.alerts.persist) > 1:
            return f"flagged. Its latest {unit} has a {p}, but alerts.persist needs {persist}."
        if latest.flagged:
            return f"flagged. Its latest {unit} has a {p}, under ε = {epsilon}."
        return f"normal. Its latest {unit} has a {p}, and an alert takes one under ε = {epsilon}."

    def _about(self, incident: Incident) -> Iterator[str]:
        """What the key's oldest open incident is about, and what keeps it open."""
        names, alerts = self._settings.input.features, self._settings.alerts
        step = (incident.high - incident.low) / 20
        # A stuck value, or one in a slow trend, may well be within its range.
        if not (math.isnan(step) or incident.low <= incident.value <= incident.high):
            value, low, high = (
                show_number(x, step) for x in (incident.value, incident.low, incident.high)
            )
            name = names[incident.feature]
            yield f"At its worst, {name} was {value}, and {low} to {high} was expected."
        if (further := self._further) and further.time != incident.opened:
            name = names[np.nan_to_num(further.features["share"]).argmax()]
            when = "" if math.isnan(further.time) else f" at {format_time(further.time)}"
            yield f"A further fault, in {name}, opened an incident of its own{when}."
        if self._latest and not self._latest.flagged:
            expiry = f"alerts.accept_after ({format_duration(alerts.accept_after)})"
            if math.isnan(self._latest.time):
                expiry = "model.hold"
            yield (
                f"The model does not flag its latest {self._unit}. The incident lasts until the "
                f"key has spent alerts.quiet in the range that it left, or expires after {expiry}."
            )

    def _past_limits(self) -> Iterator[str]:
        latest = self._latest.features if self._latest else ()
        for name, own in zip(self._settings.input.features, latest, strict=False):
            if own["pattern"] == Pattern.LIMIT:
                limit = own["expected"]
                side = "above its max" if own["value"] > limit else "below its min"
                yield f"{name} is {side} of {limit:,.12g}, which always alerts."

    def _warming_up(self) -> str:
        model, unit = self._settings.model, self._unit
        if self._scored > self._flagged:  # an event past a limit is flagged even in warm-up
            ago = count(self._warming, unit)
            return f"warming up again, since a lasting change became its new normal {ago} ago."
        needed = model.warmup_events(len(self._settings.input.features))
        had = self._warming if self._settings.input.window else self._fates["used"]
        rule = f"Scoring starts after {count(needed, unit)} (model.warmup)"
        if model.season:
            return f"warming up. {rule} and a whole season of {model.season}."
        if had > needed:
            return "warming up again, as a key does after a lasting change or a fresh start."
        return f"warming up. {rule}, and it has had {had:,}."

    def _table(self, belief: Belief) -> list[str]:
        latest = self._latest
        rows = [["Feature", "Latest", "Expected", "Usual range", "Fires below", "Fires above"]]
        for j, name in enumerate(self._settings.input.features):
            own, band = latest.features[j] if latest else None, belief.usual[j]
            if (
                own is not None
                and own["pattern"] != Pattern.LIMIT
                and not np.isnan(own["expected"])
            ):
                band = own
            numbers = [math.nan if own is None else own["value"], band["expected"]]
            numbers += [band["low"], band["high"], belief.fires_below[j], belief.fires_above[j]]
            step = (band["high"] - band["low"]) / 20
            shown = ["-" if math.isnan(x) else show_number(x, step) for x in numbers]
            rows.append([name, *shown[:2], f"{shown[2]} to {shown[3]}", *shown[4:]])
        fired = latest is not None and latest.flagged
        lines = columns([row[:4] for row in rows] if fired else rows)
        if fired and self._settings.model.smooth:
            lines += [
                "After a lasting shift, the ranges are for the recent average (model.smooth)."
            ]
        if not fired and len(rows) > 2:
            held = "latest" if belief.from_latest else "usual"
            lines += [f"Each feature fires with the others at their {held} values."]
        return lines

    def _facts(self, engine: Engine, resumed: bool) -> Iterator[str]:
        fates = ", ".join(f"{number:,} {fate}" for fate, number in self._fates.items() if number)
        among = f"the latest {self._records:,}" if resumed else f"the {self._records:,} read"
        yield f"Its records, among {among}: {fates or 'none'}."
        if not math.isnan(self._time):
            yield f"The latest that was used is from {format_time(self._time)}."
        if self._reject and self._fate != "rejected":
            yield f"The latest that was rejected is at {self._reject}."
        for field, number in self._unreadable.items():
            yield f'"{field}" was not a number, and so was missing, in {count(number, "record")}.'
        if dropped := engine.key_states([self.key])[0].dropped:
            events = count(dropped, "event")
            yield f"Left out of its windows: {events} that came too late, or with a wrong time."
        if self._ahead:
            skewed = SkewedKeys()
            skewed.add({self.key: self._ahead})
            yield skewed.warning()
        if engine.stats().stalled:
            yield "Its whole input has stopped, so no key is taken as absent."
        if self._keyless_reject and not self.knows(engine):
            yield f"Records with no key were rejected, as at {self._keyless_reject}."
        if resumed:
            yield "For its earlier scores and incidents, use --at or `replay`."
        elif peak := self._peak:
            when = "" if math.isnan(peak.time) else f", at {format_time(peak.time)}"
            yield f"Flagged: {self._flagged:,} of {count(self._scored, f'scored {self._unit}')}."
            yield f"The most unusual had a {engine.threshold.on} of {_power(peak.level)}{when}."


def _power(level: float) -> str:
    return f"{10**-level:.2g}" if abs(level) < 300 else f"1e{-level:.0f}"
