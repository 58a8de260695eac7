"""Chooses ε on the earlier labels, and tries it on the later ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_detector.arrays import Flags
from stream_detector.config import Threshold, show_epsilon
from stream_detector.errors import UserError
from stream_detector.text import count
from stream_detector.tuning.matching import GroundTruth
from stream_detector.tuning.selection import AlarmCurve, Confusion, LabelledLevels, lowest_cutoff
from stream_detector.tuning.trace import Trace

FEWEST_LABELS = 5  # of each kind


@dataclass(slots=True)
class LabelTuning:
    chosen: Threshold
    current: Threshold
    beta: float
    fit: LabelledLevels
    holdout: LabelledLevels | None
    split_time: float  # NaN where events have no times
    by_incident: bool
    notes: list[str]

    @property
    def test(self) -> LabelledLevels:
        """Where the two ε are compared."""
        return self.holdout or self.fit

    @property
    def worse(self) -> bool:
        new, old = (counts_at(self.test, t) for t in (self.chosen, self.current))
        return (new.f(self.beta), -new.false) < (old.f(self.beta), -old.false)

    @property
    def changes_nothing(self) -> bool:
        return all(
            counts_at(part, self.chosen) == counts_at(part, self.current)
            for part in (self.fit, self.test)
        )

    def figures(self) -> dict[str, Any]:
        return {
            "beta": self.beta,
            "false_alarms_by": "incident" if self.by_incident else "event",
            "fit": self._figures(self.fit, self.chosen),
            "holdout": self.holdout and self._figures(self.holdout, self.chosen),
            "current": self._figures(self.test, self.current),
        }

    def _figures(self, part: LabelledLevels, threshold: Threshold) -> dict[str, Any]:
        counts = counts_at(part, threshold)
        return {
            "precision": counts.precision,
            "recall": counts.recall,
            "f1": counts.f(),
            "f_beta": counts.f(self.beta),
            "events": part.events,
            "positives": len(part.faults),
            "found": counts.found,
            "false_alarms": counts.false,
            "intervals": counts.intervals(),
        }


def counts_at(evidence: LabelledLevels, threshold: Threshold) -> Confusion:
    return evidence.counts(-threshold.log10_epsilon)


def tune_by_labels(
    trace: Trace,
    truth: GroundTruth,
    current: Threshold,
    *,
    holdout: float,
    beta: float,
    alerts_only: bool,
    notes: list[str],
) -> LabelTuning:
    """With `alerts_only`, nothing is known of the events that did not alert."""
    _require_both_kinds(trace, truth, notes)
    later, held, split_time = _split(trace, truth, holdout)
    if not (truth.normal & ~later).any():
        raise UserError(
            "Every event labelled as normal comes after the faults that ε would be chosen on. "
            "Put the events in time order, or choose on all of them with --holdout 0."
        )
    fit = _evidence(trace, truth, ~later, ~held)
    floor = -current.log10_epsilon if alerts_only else lowest_cutoff(current.on)
    cutoff = fit.best_cutoff(beta, floor)
    if alerts_only:
        notes.append("Labels on alerts say nothing of what was missed, so ε can only be tightened.")
    if cutoff is None:
        which = "no ε stricter than today's" if alerts_only else "no ε"
        raise UserError(" ".join([f"No ε was chosen: {which} finds an earlier fault.", *notes]))
    chosen = Threshold(-cutoff, current.on)
    if alerts_only and counts_at(fit, chosen) == counts_at(fit, current):
        chosen = current._replace(version=0)
    test = _evidence(trace, truth, later, held) if holdout else None
    return LabelTuning(chosen, current, beta, fit, test, split_time, truth.by_incident, notes)


def _require_both_kinds(trace: Trace, truth: GroundTruth, notes: list[str]) -> None:
    faults, normal = len(truth.faults.levels), int(truth.normal.sum())
    if min(faults, normal) >= FEWEST_LABELS:
        return
    problem = (
        f"No ε was chosen: that takes at least {FEWEST_LABELS} labels of each kind, and the "
        f"scored events have {count(faults, 'fault')} and {count(normal, 'normal event')}."
    )
    advice = "With no labels, --alert-rate 5/d chooses ε by how often it would alert."
    if faults >= FEWEST_LABELS and truth.unlabelled:
        advice = "If every fault is labelled, --unlabelled normal counts the rest as normal."
    elif normal and not faults and truth.unlabelled:
        peak = float(trace.levels.alerts[truth.normal].max())
        quiet = show_epsilon(Threshold(-np.floor(peak + 1))) if peak > -np.inf else "any"
        advice = f"ε = {quiet} would silence all that are labelled, and perhaps real faults too."
    raise UserError(" ".join([problem, *notes, advice]))


def _split(trace: Trace, truth: GroundTruth, holdout: float) -> tuple[Flags, Flags, float]:
    """Which events and which faults are held out, and from what time."""
    faults = truth.faults
    if not holdout:
        return np.zeros(len(trace), np.bool_), np.zeros(len(faults.levels), np.bool_), np.nan
    kept = len(faults.levels) - max(
        1, min(len(faults.levels) - 1, round(holdout * len(faults.levels)))
    )
    timed = not np.isnan(trace.times).any()
    for by_time in (True, False) if timed else (False,):
        axis = trace.times if by_time else np.arange(len(trace), dtype=np.int32)
        starts = axis[faults.firsts]
        held = starts >= np.sort(starts)[kept]
        if held.all():  # faults that start together stay together
            held = starts > starts.min()
        if held.any():
            first_held = float(starts[held].min())
            cut = min(first_held, (float(axis[faults.lasts[~held]].max()) + first_held) / 2)
            return axis >= cut, held, cut if by_time else np.nan
    raise UserError("All the faults start together, so none can be held out. Use --holdout 0.")


def _evidence(trace: Trace, truth: GroundTruth, events: Flags, faults: Flags) -> LabelledLevels:
    normal, levels = truth.normal & events, trace.levels
    alarms = levels.incidents(normal) if truth.by_incident else AlarmCurve(levels.alerts[normal])
    return LabelledLevels(truth.faults.levels[faults], alarms, int((truth.labelled & events).sum()))
