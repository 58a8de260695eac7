"""Finds the field that holds the time, or the two that do."""

from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import MOSTLY, Field, ranks
from stream_detector.drafting.zones import propose_zone
from stream_detector.errors import UserError
from stream_detector.events.texts import to_texts
from stream_detector.events.times.dates import (
    needs_order,
    orders_shown,
    reads_two_ways,
    time_of_day_to_iso,
)
from stream_detector.events.times.reader import TimeReader
from stream_detector.files.time_spelling import MEANINGS, disguised_unit

_NAMES = "t ts time timestamp datetime date epoch stamp at"
_UNITS = "s sec seconds ms millis us ns nano nanos utc unix"
_PLAUSIBLE_EPOCH = 631_152_000, 4_102_444_800  # 1990 to 2100


class _TimeField(NamedTuple):
    """A field whose values can be read as times."""

    field: Field
    spelling: dict[str, str]  # settings of [input] that it needs
    seconds: Floats
    time_of_day: Field | None = None  # if `field` has only the date

    @property
    def steps_forward(self) -> float:
        """Of the steps from one time to another, the share that go forward."""
        steps = np.diff(self.seconds[~np.isnan(self.seconds)])
        return float((steps > 0).sum() / max(1, np.count_nonzero(steps)))

    @property
    def forward(self) -> float:
        """From -1 to 1: by the steps, or else by how well the times follow the rows."""
        seconds = self.seconds[~np.isnan(self.seconds)]
        if len(seconds) < 3 or seconds.min() == seconds.max():
            return 0.0
        trend = np.corrcoef(ranks(seconds), np.arange(len(seconds)))[0, 1]
        return max(float(trend), 2 * self.steps_forward - 1)


def choose_time(fields: list[Field], draft: Draft) -> list[Field]:
    """Proposes input.time. Returns every field that holds times, since none is a feature."""
    given = draft.get("input", "time")
    found = [c for field in fields if (c := _as_time(field, draft, field.name == given))]
    clocks = [field for field in fields if _holds_times_of_day(field, draft)]
    found = [_with_time_of_day(candidate, clocks, draft) for candidate in found]
    usable = [c for c in found if (c.field.name == given if given is not None else c.forward > 0.4)]
    if usable:
        best = max(usable, key=_merit)
        draft.propose(("input", "time"), best.field.name, "It holds times that run forward.")
        if best.time_of_day:
            reason = f'"{best.field.name}" has only the date.'
            draft.propose(("input", "time_of_day"), best.time_of_day.name, reason)
        _propose_spelling(best, draft)
        propose_zone(best.time_of_day or best.field, best.seconds, draft)
    elif found and given is None:
        name, backward = found[0].field.name, found[0].forward < -0.4
        how = "run backward. Sort the events oldest first" if backward else "are in no order"
        draft.notes.append(f'"{name}" is not used as the time, because its values {how}.')
    elif clocks and not found:
        draft.notes.append(f'"{clocks[0].name}" is not used as the time, because it has no date.')
    return [*(candidate.field for candidate in found), *clocks]


def _holds_times_of_day(field: Field, draft: Draft) -> bool:
    if given := draft.get("input", "time_of_day"):
        return bool(field.name == given)
    if field.is_number and field.words not in (["hour"], ["hr"]):
        return False
    readable = [time_of_day_to_iso(text) is not None for text in to_texts(field.examples)]
    return bool(readable and np.mean(readable) >= MOSTLY)


def _with_time_of_day(date: _TimeField, clocks: list[Field], draft: Draft) -> _TimeField:
    """Joined to the time of day that goes with it, if it holds only dates."""
    reader = TimeReader(draft.settings(**date.spelling))
    dates_repeat = len(np.unique(date.seconds)) < MOSTLY * len(date.seconds)
    joined = []
    for clock in clocks:
        both = date._replace(
            seconds=reader.read(date.field.column, clock.column), time_of_day=clock
        )
        # A duration is written as a time of day is, but does not run forward within a date.
        named = clock.words == ["time"] or draft.get("input", "time_of_day")
        fits = named or (dates_repeat and both.steps_forward > 0.75)
        if fits and np.isfinite(both.seconds).mean() >= MOSTLY:
            joined.append(both)
    return max(joined, key=lambda both: both.steps_forward, default=date)


def _merit(candidate: _TimeField) -> tuple[bool, float, int, bool]:
    seconds = candidate.seconds
    complete = bool(np.isfinite(seconds).mean() >= MOSTLY)
    detail = round(np.log10(len(np.unique(seconds))))
    return complete, round(candidate.forward, 1), detail, candidate.field.ends_in(_NAMES)


def _as_time(field: Field, draft: Draft, given: bool) -> _TimeField | None:
    words = [word for word in field.words if word not in _UNITS.split()]
    spelling: dict[str, str] = {}
    if field.is_number:
        if not (given or set(words) & {*_NAMES.split(), "created", "updated"}):
            return None
        if not draft.get("input", "time_unit") and (unit := disguised_unit(field.column)):
            spelling["time_unit"] = unit
    elif any(map(needs_order, field.examples)):
        shown = min(orders_shown(field.column), default="day-first")
        spelling["date_order"] = draft.get("input", "date_order") or shown
    reader = TimeReader(draft.settings(**spelling))
    if not len(field.examples) or np.isnan(reader.read(field.examples)).mean() > 1 - MOSTLY:
        return None
    candidate = _TimeField(field, spelling, reader.read(field.column))
    if given or not field.is_number:
        return candidate
    # `time` may count from the start of a run, but `response_time` is a measurement.
    dated = _PLAUSIBLE_EPOCH[0] < np.nanmedian(candidate.seconds) < _PLAUSIBLE_EPOCH[1]
    elapsed = len(words) == 1 and not spelling and candidate.forward > MOSTLY
    return candidate if (dated and (not spelling or candidate.forward > 0.4)) or elapsed else None


def _propose_spelling(time: _TimeField, draft: Draft) -> None:
    field = time.field
    if unit := time.spelling.get("time_unit"):
        draft.propose(("input", "time_unit"), unit, f"The times look like {MEANINGS[unit]}.")
    elif field.ends_in("ms millis") and np.nanmedian(time.seconds) < _PLAUSIBLE_EPOCH[0]:
        draft.propose(("input", "time_unit"), "milliseconds", "The field's name says so.")
    if "date_order" in time.spelling and not draft.get("input", "date_order"):
        if len(orders_shown(field.column)) != 1:
            texts = [text for text in field.examples if isinstance(text, str)]
            unsure = filter(reads_two_ways, texts)
            raise UserError(
                f'"{field.name}" has dates such as {next(unsure, texts[0])!r:.60}, which could be '
                "read two ways. Add --set input.date_order=day-first, or month-first."
            )
        reason = "Some of the dates can be read only this way."
        draft.propose(("input", "date_order"), time.spelling["date_order"], reason)
