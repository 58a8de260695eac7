"""With no labels: the ε that would have opened a given number of incidents."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_detector.arrays import Flags
from stream_detector.config import Threshold
from stream_detector.config.values import parse_duration
from stream_detector.errors import UserError
from stream_detector.history.coverage import DAY, Coverage, show_days, show_rate
from stream_detector.text import count
from stream_detector.tuning.cautions import is_drastic, too_loose, too_strict
from stream_detector.tuning.selection import AlarmCurve, lowest_cutoff, middle
from stream_detector.tuning.trace import Trace

_ENOUGH = 10  # incidents, to know a rate within a factor of two
_PIECE = 1 << 16
_UNITS = {
    "sec": "s",
    "second": "s",
    "min": "m",
    "minute": "m",
    "hour": "h",
    "day": "d",
    "week": "w",
}


def parse_rate(text: str) -> float:
    """Incidents a day, from "5/d", "1/week" or "2/12h"."""
    found = re.fullmatch(r"(\d+\.?\d*)/(\d*\.?\d*)([a-z]+)", text.lower().replace(" ", ""))
    try:
        if found and float(found[1]):
            period = parse_duration(f"{found[2] or 1}{_UNITS.get(found[3], found[3])}")
            return float(found[1]) * DAY / period
    except (ValueError, ZeroDivisionError):
        pass
    raise UserError(f'--alert-rate is incidents in a period, such as 5/d or 1/12h, not "{text}".')


class Period(NamedTuple):
    incidents: AlarmCurve
    events: int
    days: float

    def opened(self, threshold: Threshold) -> int:
        return int(self.incidents.at(-threshold.log10_epsilon))

    def figures(self, threshold: Threshold) -> dict[str, Any]:
        unknown = dict.fromkeys(["precision", "recall", "f1", "positives"])
        opened = self.opened(threshold)
        known = {"events": self.events, "days": self.days, "incidents": opened}
        return unknown | known | {"incidents_a_day": opened / self.days}


@dataclass(slots=True)
class RateTuning:
    chosen: Threshold
    current: Threshold
    rate: float  # wanted, a day
    fit: Period
    holdout: Period | None
    split_time: float
    notes: list[str]

    @property
    def test(self) -> Period:
        return self.holdout or self.fit

    @property
    def worse(self) -> bool:
        """Whether today's ε keeps to the rate better."""
        wanted = self.rate * self.test.days
        new, old = (self.test.opened(t) - wanted for t in (self.chosen, self.current))
        return (new > 0, abs(new)) > (old > 0, abs(old))

    @property
    def changes_nothing(self) -> bool:
        return all(p.opened(self.chosen) == p.opened(self.current) for p in (self.fit, self.test))

    @property
    def drastic_on_few_incidents(self) -> bool:
        """Far stricter than today's ε, on the word of a few incidents that may all be faults."""
        return self.fit.opened(self.chosen) < _ENOUGH and is_drastic(self.chosen, self.current)

    def cautions(self) -> list[str]:
        found = [too_loose(self.chosen), too_strict(self.chosen, self.current)]
        if (opened := self.fit.opened(self.chosen)) < _ENOUGH:
            found.append(
                f"This ε rests on {count(opened, 'incident')}. If the worst in this history were "
                "real faults, it is too strict: look at them with `replay`. "
                f"This rate needs {show_days(_ENOUGH / self.rate)} of history."
            )
        return list(filter(None, found))

    def figures(self) -> dict[str, Any]:
        return {
            "alert_rate_a_day": self.rate,
            "fit": self.fit.figures(self.chosen),
            "holdout": self.holdout and self.holdout.figures(self.chosen),
            "current": self.test.figures(self.current),
        }


def tune_by_rate(
    trace: Trace, current: Threshold, rate: float, holdout: float, notes: list[str]
) -> RateTuning:
    """The loosest ε that keeps to `rate`, as does every stricter one."""
    coverage = _coverage(trace)
    days, cut = coverage.days, coverage.time_at(1 - holdout)
    later = trace.scored & (trace.times >= cut if holdout else False)
    fit = _period(trace, trace.scored & ~later, days * (1 - holdout))
    allowed = math.floor(rate * fit.days * (1 + 1e-9))
    if not allowed:
        raise UserError(
            f"No ε was chosen: at that rate, the {show_days(fit.days)} of scored history would "
            f"have no incident. It takes at least {show_days(1 / rate)}."
        )
    rises, floor = fit.incidents.rises, lowest_cutoff(current.on)
    rises = rises[rises > floor]
    if not len(rises):
        raise UserError("No ε was chosen: none would have opened an incident in this history.")
    too_many = np.flatnonzero(fit.incidents.at(np.nextafter(rises, -np.inf)) > allowed)
    if not len(too_many):
        most = int(fit.incidents.at(np.nextafter(rises, -np.inf)).max())
        raise UserError(
            f"No ε was chosen: none opens more than {show_rate(most, fit.days)} incidents a day, "
            "because alerts within alerts.quiet of each other are one incident. "
            "Ask for a lower rate."
        )
    bottom = float(rises[too_many[-1]])
    steps = np.concatenate([rises[too_many[-1] :], fit.incidents.merges])
    top = float(np.min(steps, where=steps > bottom, initial=bottom + 2))
    test = _period(trace, later, days * holdout) if holdout else None
    chosen = Threshold(-middle(bottom, top), current.on)
    return RateTuning(chosen, current, rate, fit, test, cut if holdout else math.nan, notes)


def _period(trace: Trace, events: Flags, days: float) -> Period:
    return Period(trace.levels.incidents(events), int(events.sum()), days)


def _coverage(trace: Trace) -> Coverage:
    coverage = Coverage()
    for start in range(0, len(trace), _PIECE):  # so that the trace is never copied whole
        piece = slice(start, start + _PIECE)
        coverage.add(trace.times[piece][trace.scored[piece]])
    if not coverage.days:
        raise UserError("--alert-rate needs scored events at different times: set input.time.")
    return coverage
