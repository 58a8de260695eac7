"""What `tune` is asked for, and the pass over history that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_detector.config import Settings, Threshold
from stream_detector.errors import UserError
from stream_detector.history.history import History
from stream_detector.history.summary import warm_up_rule
from stream_detector.pipeline import Mode
from stream_detector.text import count
from stream_detector.tuning.by_labels import tune_by_labels
from stream_detector.tuning.by_rate import Period, tune_by_rate
from stream_detector.tuning.labels import UNLABELLED, Labels
from stream_detector.tuning.markers import FieldMarker, IdMarker, Marker
from stream_detector.tuning.matching import GroundTruth, match_field, match_labels
from stream_detector.tuning.selection import LabelledLevels, check_beta
from stream_detector.tuning.trace import Trace, TraceRecorder, scoring_threshold

DEFAULT_HOLDOUT = 0.3
ENOUGH_INCIDENTS = 10  # to know a rate within a factor of two


@dataclass(frozen=True, slots=True)
class Goal:
    """What to tune for. `target` is a field of labels, labels themselves, or incidents a day."""

    target: str | Labels | float
    holdout: float | None = None
    beta: float = 1.0
    unlabelled: Literal["normal", "ignore"] | None = None

    def __post_init__(self) -> None:
        check_beta(self.beta)
        if not 0 <= (self.holdout or 0) < 1:
            raise UserError("--holdout is the share that is held out: at least 0, and below 1.")


@dataclass(slots=True)
class Tuning:
    """The ε that was chosen, today's, and the parts of history on which to compare them."""

    chosen: Threshold
    current: Threshold
    fit: LabelledLevels | Period
    holdout: LabelledLevels | Period | None
    split_time: float  # NaN where events have no times
    notes: list[str]

    @property
    def test(self) -> LabelledLevels | Period:
        return self.holdout or self.fit

    @property
    def worse(self) -> bool:
        return self.test.rank(self.chosen) < self.test.rank(self.current)

    @property
    def changes_nothing(self) -> bool:
        return all(p.counts(self.chosen) == p.counts(self.current) for p in (self.fit, self.test))

    @property
    def rests_on_few_incidents(self) -> bool:
        """They have no labels, and so may all be real faults."""
        return isinstance(self.fit, Period) and self.fit.counts(self.chosen) < ENOUGH_INCIDENTS


def tune(history: History, goal: Goal, current: Threshold) -> Tuning:
    settings, target, notes = history.settings, goal.target, list[str]()
    if isinstance(target, str):
        in_field = FieldMarker(settings, target)
        trace = _record(history, notes, in_field, [target])
        if not in_field.labelled + in_field.unreadable:
            raise UserError(f'--label names "{target}", but no event has a value in such a field.')
        truth = match_field(trace, goal.unlabelled == "normal")
        labelled = trace.scored & (trace.marks != UNLABELLED)
        if unused := in_field.labelled - int(labelled.sum()):
            notes.append(f"{count(unused, 'label')} fell on events that were not scored.")
        unreadable = in_field.unreadable
        on_alerts = bool(np.all(trace.levels.alerts > -current.log10_epsilon, where=labelled))
    elif isinstance(target, Labels):
        _check_labels(target, settings, notes)
        by_id = IdMarker(settings, target, history.source)
        trace = _record(history, notes, by_id)
        if target.windows and np.isnan(trace.times).all():
            raise UserError("Labelled windows need the events' times: set input.time.")
        normal = goal.unlabelled == "normal" if goal.unlabelled else any(target.windows.values())
        truth = match_labels(trace, target, by_id.matched, -current.log10_epsilon, normal)
        notes.append(_matched(target, truth))
        unreadable, on_alerts = target.unreadable, bool(target.alerts)
    else:
        trace = _record(history, notes)
        chosen, earlier, later, split_time = tune_by_rate(
            trace, current.on, target, goal.holdout or 0
        )
        return Tuning(chosen, current, earlier, later, split_time, notes)
    if unreadable:
        notes.append(f"{count(unreadable, 'label')} could not be read as true or false.")
    if truth.unlabelled:
        fate = "counted as normal" if truth.unlabelled_are_normal else "left out"
        notes.append(f"Unlabelled events were {fate}: {truth.unlabelled:,}.")
    chosen, fit, holdout, split_time = tune_by_labels(
        truth,
        current,
        holdout=DEFAULT_HOLDOUT if goal.holdout is None else goal.holdout,
        beta=goal.beta,
        alerts_only=on_alerts and bool(truth.unlabelled) and not truth.unlabelled_are_normal,
        notes=notes,
    )
    return Tuning(chosen, current, fit, holdout, split_time, notes)


def _check_labels(labels: Labels, settings: Settings, notes: list[str]) -> None:
    if not labels:
        unreadable = " that can be read as true or false" if labels.unreadable else ""
        raise UserError(
            f"No ε was chosen: there are no labels{unreadable}. Give them with `label`, --label "
            "or --labels, or choose ε by how often it would alert, with --alert-rate 5/d."
        )
    if not settings.input.key and any(window.key for window in labels.windows):
        raise UserError("The labelled windows name keys, but input.key is not set.")
    if settings.input.key and (keyless := sum(not window.key for window in labels.windows)):
        notes.append(f"{count(keyless, 'window')} named no key, and so covered every key.")


def _record(
    history: History, notes: list[str], marker: Marker | None = None, fields: Sequence[str] = ()
) -> Trace:
    settings = history.settings
    recorder = TraceRecorder(settings, marker)
    shards = history.shards(settings, scoring_threshold(settings))
    history.replay(shards, [recorder], Mode.QUIET, fields)
    trace = recorder.finish()
    if not trace.scored.any():
        raise UserError(
            f"No ε was chosen, because nothing was scored: {warm_up_rule(settings)}. "
            "Give more history, or earlier events with --train."
        )
    if recorder.rejected:
        notes.append(f"{count(recorder.rejected, 'event')} could not be used; `replay` says why.")
    return trace


def _matched(labels: Labels, truth: GroundTruth) -> str:
    outcome = "each matched a scored event"
    if missed := truth.unmatched:
        outcome = f"{len(missed):,} matched no scored event, such as {missed[0]:.200}"
    return f"Of {count(len(labels), 'label')}, {outcome}."
