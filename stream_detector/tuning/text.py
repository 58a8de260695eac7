"""What `tune` found, for people and for programs."""

import math
from collections.abc import Iterator
from typing import Any

from stream_detector.config import Threshold, show_epsilon
from stream_detector.events.times.iso import format_time
from stream_detector.history.coverage import show_days, show_rate
from stream_detector.text import columns, count, printable
from stream_detector.tuning.by_labels import LabelTuning, counts_at
from stream_detector.tuning.by_rate import Period, RateTuning
from stream_detector.tuning.selection import LabelledLevels
from stream_detector.tuning.tune import Tuning


def as_json(tuning: Tuning) -> dict[str, Any]:
    figures = tuning.figures()
    figures["current"] |= _epsilon(tuning.current) | {"version": tuning.current.version}
    words = {"cautions": cautions(tuning), "notes": tuning.notes}
    return _epsilon(tuning.chosen) | {"on": tuning.chosen.on} | figures | words


def as_text(tuning: Tuning) -> str:
    lines = [verdict(tuning), *(f"Caution: {caution}" for caution in cautions(tuning))]
    lines += ["", *columns(table(tuning)), "", *remarks(tuning)]
    return "\n".join(map(printable, lines))


def evidence(tuning: Tuning) -> str:
    """One line for the history of ε."""
    part = "held-out " * bool(tuning.holdout)
    if isinstance(tuning, LabelTuning):
        old, new = (
            counts_at(tuning.test, t).f(tuning.beta) for t in (tuning.current, tuning.chosen)
        )
        faults = count(len(tuning.test.faults), "fault")
        return f"{part}F{tuning.beta:g} {old:.2f} → {new:.2f}, on {faults}"
    days = tuning.test.days
    before, after = (
        show_rate(tuning.test.opened(t), days) for t in (tuning.current, tuning.chosen)
    )
    return f"{part}incidents a day {before} → {after}, over {show_days(days)}"


def cautions(tuning: Tuning) -> list[str]:
    """With labels, the table itself shows what an ε would miss."""
    return tuning.cautions() if isinstance(tuning, RateTuning) else []


def verdict(tuning: Tuning) -> str:
    best = f"Best ε: {show_epsilon(tuning.chosen)}."
    today = f"today's {show_epsilon(tuning.current)}"
    if tuning.changes_nothing:
        return f"{best} It does just as {today} does on this history."
    if tuning.worse:
        return f"{best} But {today} does better{' on the held-out part' * bool(tuning.holdout)}."
    direction = "stricter" if tuning.chosen < tuning.current else "looser"
    return f"{best} That is {direction} than {today}."


def table(tuning: Tuning) -> list[list[str]]:
    """A header, and a row for each ε on each part."""
    trials = [("earlier" if tuning.holdout else "all", "new", tuning.fit, tuning.chosen)]
    if tuning.holdout:
        trials.append(("held out", "new", tuning.holdout, tuning.chosen))
    trials.append((trials[-1][0], "today", tuning.test, tuning.current))
    header, beta = ["Scored", "Over", "Incidents", "A day"], 1.0
    if isinstance(tuning, LabelTuning):
        header, beta = ["Found", "False", "Precision", "Recall", "F1"], tuning.beta
        header += [f"F{beta:g}"] * (beta != 1)
    return [
        ["Part", "ε", *header],
        *(
            [name, f"{show_epsilon(at)} ({age})", *_cells(part, at, beta)]
            for name, age, part, at in trials
        ),
    ]


def remarks(tuning: Tuning) -> Iterator[str]:
    if not tuning.holdout:
        yield "Nothing was held out, so new events may do worse."
    elif not math.isnan(tuning.split_time):
        yield f"The held-out part begins at {format_time(tuning.split_time)}."
    if isinstance(tuning, LabelTuning):
        yield "Ranges are 95% intervals."
        if tuning.by_incident:
            yield "A window is found if any event in it alerts. False alarms are incidents."
    yield from tuning.notes


def _cells(part: LabelledLevels | Period, threshold: Threshold, beta: float) -> list[str]:
    if isinstance(part, Period):
        opened = part.opened(threshold)
        return [
            f"{part.events:,}",
            show_days(part.days),
            f"{opened:,}",
            show_rate(opened, part.days),
        ]
    counts = counts_at(part, threshold)
    shares = zip(
        (counts.precision, counts.recall, counts.f()), counts.intervals().values(), strict=True
    )
    return [
        f"{counts.found:,} of {len(part.faults):,}",
        f"{counts.false:,}",
        *(f"{share:.3f} ({low:.2f}–{high:.2f})" for share, (low, high) in shares),
        *[f"{counts.f(beta):.3f}"] * (beta != 1),
    ]


def _epsilon(threshold: Threshold) -> dict[str, Any]:
    return {"epsilon": threshold.epsilon, "log10_epsilon": threshold.log10_epsilon}
