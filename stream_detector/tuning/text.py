"""What `tune` found, for people and for programs."""

import math
from collections.abc import Iterator
from typing import Any

from stream_detector.config import Threshold, show_epsilon
from stream_detector.events.times.iso import format_time
from stream_detector.history.coverage import show_days, show_rate
from stream_detector.text import columns, count, printable
from stream_detector.tuning.by_rate import Period
from stream_detector.tuning.planting import PLAIN_DEVIATIONS
from stream_detector.tuning.safety import Safety
from stream_detector.tuning.selection import LabelledLevels
from stream_detector.tuning.tune import Tuning

_ENOUGH_INCIDENTS = 10  # to know a rate within a factor of two


def as_json(tuning: Tuning) -> dict[str, Any]:
    fit, chosen, current = tuning.fit, tuning.chosen, tuning.current
    safety, unlimited = tuning.safety, tuning.unlimited
    today = _epsilon(current) | {"version": current.version, "safety": safety_json(safety, current)}
    goal: dict[str, object]
    if isinstance(fit, Period):
        goal = {"alert_rate_a_day": fit.rate}
    else:
        goal = {"beta": fit.beta, "false_alarms_by": "incident" if fit.by_incident else "event"}
    return {
        **_epsilon(chosen),
        "on": chosen.on,
        **goal,
        "fit": fit.figures(chosen),
        "holdout": tuning.holdout and tuning.holdout.figures(chosen),
        "safety": safety_json(safety, chosen),
        "current": tuning.test.figures(current) | today,
        "unlimited": unlimited and fit.figures(unlimited) | _epsilon(unlimited),
        "cautions": cautions(tuning),
        "notes": tuning.notes,
    }


def safety_json(safety: Safety, threshold: Threshold) -> dict[str, Any]:
    return safety.evidence(threshold)._asdict() | {"safe": not safety.objection(threshold)}


def safety_summary(safety: Safety, threshold: Threshold) -> str:
    found = safety.evidence(threshold)
    return (
        f"catches {found.caught:,} of {count(found.planted, 'planted fault')} of "
        f"{PLAIN_DEVIATIONS}σ, and {found.noise}"
    )


def as_text(tuning: Tuning) -> str:
    lines = [verdict(tuning), *(f"Caution: {caution}" for caution in cautions(tuning))]
    lines += ["", *columns(table(tuning)), "", *remarks(tuning)]
    return "\n".join(map(printable, lines))


def evidence(tuning: Tuning) -> str:
    """One line for the history of ε."""
    return f"{_gain(tuning)}; {safety_summary(tuning.safety, tuning.chosen)}"


def _gain(tuning: Tuning) -> str:
    part, test = "held-out " if tuning.holdout else "", tuning.test
    both = tuning.current, tuning.chosen
    if isinstance(test, Period):
        rates = " → ".join(show_rate(test.counts(threshold), test.days) for threshold in both)
        return f"{part}incidents a day {rates}, over {show_days(test.days)}"
    scores = " → ".join(f"{test.counts(threshold).f(test.beta):.2f}" for threshold in both)
    return f"{part}F{test.beta:g} {scores}, on {count(len(test.faults), 'fault')}"


def cautions(tuning: Tuning) -> list[str]:
    fit, chosen, safety, found = tuning.fit, tuning.chosen, tuning.safety, []
    if objection := safety.objection(chosen):
        found.append(f"This ε {objection}.")
        if safety.evidence(chosen).is_blind and safety.cutoffs(chosen).ceiling == math.inf:
            found[-1] += (
                " Any that catches them is noisy, so the model does not fit these events. "
                "Try another model.kind, or a transform."
            )
    if failure := safety.evidence(tuning.current).failure:
        found.append(f"Today's ε {failure}.")
    if unlimited := tuning.unlimited:
        found.append(_limitation(tuning, unlimited))
    if isinstance(fit, Period) and fit.plain and unlimited:
        found.append(
            f"Incidents as strong as the planted faults exceed the rate by themselves, at "
            f"{fit.plain:,}, so it applies to the others."
        )
    elif isinstance(fit, Period) and not unlimited and fit.counts(chosen) < _ENOUGH_INCIDENTS:
        found.append(
            f"This ε rests on {count(fit.counts(chosen), 'incident')}. If the worst in this "
            "history were real faults, it is too strict: look at them with `replay`. "
            f"This rate needs {show_days(_ENOUGH_INCIDENTS / fit.rate)} of history."
        )
    return found


def _limitation(tuning: Tuning, unlimited: Threshold) -> str:
    fit, found = tuning.fit, tuning.safety.evidence(unlimited)
    if isinstance(fit, Period):
        gain = f"open {show_rate(fit.counts(unlimited), fit.days)} incidents a day"
    else:
        gain = f"have an F{fit.beta:g} of {fit.counts(unlimited).f(fit.beta):.3f}"
    is_looser = unlimited.log10_epsilon > tuning.chosen.log10_epsilon
    return (
        f"ε was limited. {show_epsilon(unlimited)} would {gain}, but it "
        f"{found.noise if is_looser else found.misses}. --force chooses it."
    )


def verdict(tuning: Tuning) -> str:
    is_limited = tuning.unlimited and not tuning.safety.objection(tuning.chosen)
    best = f"Best {'safe ' if is_limited else ''}ε: {show_epsilon(tuning.chosen)}."
    today = f"today's {show_epsilon(tuning.current)}"
    if tuning.mends:
        return f"{best} It replaces {today}, which is not safe."
    if tuning.changes_nothing:
        return f"{best} It does just as {today} does on this history."
    if tuning.worse:
        where = " on the held-out part" if tuning.holdout else ""
        return f"{best} But {today} does better{where}."
    direction = "stricter" if tuning.chosen < tuning.current else "looser"
    return f"{best} That is {direction} than {today}."


def table(tuning: Tuning) -> list[list[str]]:
    """A header, and a row for each ε on each part."""
    trials = [("earlier" if tuning.holdout else "all", "new", tuning.fit, tuning.chosen)]
    if tuning.holdout:
        trials.append(("held out", "new", tuning.holdout, tuning.chosen))
    trials.append((trials[-1][0], "today", tuning.test, tuning.current))
    rows = [
        {"Part": name, "ε": f"{show_epsilon(threshold)} ({age})"} | _cells(part, threshold)
        for name, age, part, threshold in trials
    ]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def remarks(tuning: Tuning) -> Iterator[str]:
    yield f"The new ε {safety_summary(tuning.safety, tuning.chosen)}."
    if not tuning.holdout:
        yield "Nothing was held out, so new events may do worse."
    elif not math.isnan(tuning.split_time):
        yield f"The held-out part begins at {format_time(tuning.split_time)}."
    if isinstance(tuning.fit, LabelledLevels):
        yield "Ranges are 95% intervals."
        if tuning.fit.by_incident:
            yield "A window is found if any event in it alerts. False alarms are incidents."
    yield from tuning.notes


def _cells(part: LabelledLevels | Period, threshold: Threshold) -> dict[str, str]:
    """By the names of their columns."""
    if isinstance(part, Period):
        opened = part.counts(threshold)
        cells = {"Scored": f"{part.events:,}", "Over": show_days(part.days)}
        return cells | {"Incidents": f"{opened:,}", "A day": show_rate(opened, part.days)}
    counts, figures = part.counts(threshold), part.figures(threshold)
    cells = {"Found": f"{counts.found:,} of {len(part.faults):,}", "False": f"{counts.false:,}"}
    for name, (low, high) in counts.intervals().items():
        cells[name.title()] = f"{figures[name]:.3f} ({low:.2f}–{high:.2f})"
    cells.setdefault(f"F{part.beta:g}", f"{counts.f(part.beta):.3f}")  # F1 is there already
    return cells


def _epsilon(threshold: Threshold) -> dict[str, Any]:
    return {"epsilon": threshold.epsilon, "log10_epsilon": threshold.log10_epsilon}
