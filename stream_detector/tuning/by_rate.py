"""With no labels: the ε that would have opened a given number of incidents."""

import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from stream_detector.arrays import Flags
from stream_detector.config import Threshold
from stream_detector.config.alerts import Reading
from stream_detector.config.values import parse_duration
from stream_detector.errors import UserError
from stream_detector.history.coverage import DAY, Coverage, show_days, show_rate
from stream_detector.tuning.safety import NoChoiceError
from stream_detector.tuning.selection import AlarmCurve, Choice, Cutoffs, lowest_cutoff, middle
from stream_detector.tuning.trace import Trace

_PIECE = 1 << 16
_UNIT_WORDS = ("sec", "second", "min", "minute", "hour", "day", "week")


def parse_rate(text: str) -> float:
    """Incidents a day, from "5/d", "1/week" or "2/12h"."""
    found = re.fullmatch(r"(\d+\.?\d*)/(\d*\.?\d*)([a-z]+)", text.lower().replace(" ", ""))
    with suppress(ValueError, ZeroDivisionError):
        if found and float(found[1]):
            unit = found[3][0] if found[3] in _UNIT_WORDS else found[3]
            return float(found[1]) * DAY / parse_duration(f"{found[2] or 1}{unit}")
    raise UserError(f'--alert-rate is incidents in a period, such as 5/d or 1/12h, not "{text}".')


class Period(NamedTuple):
    """A part of history without labels, reduced to how many incidents any ε would open in it."""

    incidents: AlarmCurve
    events: int
    days: float
    rate: float  # of incidents wanted, a day
    plain: int = 0  # incidents of plain faults, if they are allowed on top of the rate

    @property
    def allowed(self) -> int:
        return math.floor(self.rate * self.days * (1 + 1e-9))

    def counts(self, threshold: Threshold) -> int:
        return int(self.incidents.at(-threshold.log10_epsilon))

    def rank(self, threshold: Threshold) -> tuple[float, float]:
        """Higher for a better ε: one that keeps to the rate, and then one nearer to it."""
        excess = self.counts(threshold) - self.plain - self.rate * self.days
        return excess <= 0, -abs(excess)

    def figures(self, threshold: Threshold) -> dict[str, Any]:
        unknown = dict.fromkeys(["precision", "recall", "f1", "positives"])
        opened = self.counts(threshold)
        known = {"events": self.events, "days": self.days, "incidents": opened}
        return unknown | known | {"incidents_a_day": opened / self.days}


def tune_by_rate(
    trace: Trace, on: Reading, safe: Cutoffs, rate: float, holdout: float
) -> tuple[Choice, Period, Period | None, float]:
    """Finds the loosest ε that keeps to `rate`, as does every stricter one that is `safe`.

    Where plain faults alone exceed the rate, as in an outage, it applies to the other incidents.
    Returns ε, the earlier part, the held-out part, and the time between them.
    """

    def period(events: Flags, share: float) -> Period:
        whole = Period(trace.levels.incidents(events), int(events.sum()), days * share, rate)
        plain = int(whole.incidents.at(np.nextafter(safe.ceiling, -np.inf)))
        return whole._replace(plain=plain) if plain > whole.allowed else whole

    coverage = _coverage(trace)
    days, cut = coverage.days, coverage.time_at(1 - holdout)
    later = trace.scored & (trace.times >= cut if holdout else False)
    fit = period(trace.scored & ~later, 1 - holdout)
    if not fit.allowed:
        raise NoChoiceError(
            f"No ε was chosen: at that rate, the {show_days(fit.days)} of scored history would "
            f"have no incident. It takes at least {show_days(1 / rate)}."
        )
    _require_enough(fit, lowest_cutoff(on))
    chosen = best = Threshold(-_loosest(fit.incidents, fit.allowed, Cutoffs(lowest_cutoff(on))), on)
    if not safe.allow(best):
        chosen = Threshold(-_loosest(fit.incidents, fit.allowed + fit.plain, safe), on)
    choice = Choice(chosen, best if fit.counts(best) != fit.counts(chosen) else None)
    return (choice, fit, period(later, holdout), cut) if holdout else (choice, fit, None, math.nan)


def _require_enough(fit: Period, floor: float) -> None:
    rises = fit.incidents.rises[fit.incidents.rises > floor]
    if not len(rises):
        raise NoChoiceError("No ε was chosen: none would have opened an incident in this history.")
    if (most := int(fit.incidents.at(np.nextafter(rises, -np.inf)).max())) <= fit.allowed:
        raise NoChoiceError(
            f"No ε was chosen: none opens more than {show_rate(most, fit.days)} incidents a day, "
            "because alerts within alerts.quiet of each other are one incident. "
            "Ask for a lower rate."
        )


def _loosest(incidents: AlarmCurve, allowed: int, among: Cutoffs) -> float:
    """A cutoff just above the highest that opens more than `allowed`, or else above the floor."""
    rises = incidents.rises[(incidents.rises > among.floor) & (incidents.rises < among.ceiling)]
    too_many = incidents.at(np.nextafter(rises, -np.inf)) > allowed
    bottom = float(np.max(rises, where=too_many, initial=among.floor))
    steps = np.concatenate([rises[rises > bottom], incidents.merges])
    top = float(np.min(steps, where=steps > bottom, initial=bottom + 2))
    return middle(bottom, min(top, among.ceiling))


def _coverage(trace: Trace) -> Coverage:
    coverage = Coverage()
    for start in range(0, len(trace), _PIECE):  # so that the trace is never copied whole
        piece = slice(start, start + _PIECE)
        coverage.add(trace.times[piece][trace.scored[piece]])
    if not coverage.days:
        raise UserError("--alert-rate needs scored events at different times: set input.time.")
    return coverage
