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
from stream_detector.tuning.by_labels import LabelTuning, tune_by_labels
from stream_detector.tuning.by_rate import RateTuning, tune_by_rate
from stream_detector.tuning.labels import Labels
from stream_detector.tuning.markers import FieldMarker, IdMarker
from stream_detector.tuning.matching import GroundTruth, match_field, match_labels
from stream_detector.tuning.selection import check_beta
from stream_detector.tuning.trace import UNLABELLED, Marker, Trace, TraceRecorder, scoring_threshold

Tuning = LabelTuning | RateTuning
DEFAULT_HOLDOUT = 0.3


@dataclass(frozen=True, slots=True)
class Goal:
    """Labels in a field, labels by id or window, or incidents a day."""

    aim: str | Labels | float
    holdout: float | None = None
    beta: float = 1.0
    unlabelled: Literal["normal", "ignore"] | None = None

    def __post_init__(self) -> None:
        check_beta(self.beta)
        if not 0 <= (self.holdout or 0) < 1:
            raise UserError("--holdout is the share that is held out: at least 0, and below 1.")


def tune(history: History, goal: Goal, current: Threshold) -> Tuning:
    settings, aim, notes = history.settings, goal.aim, list[str]()
    if isinstance(aim, str):
        in_field = FieldMarker(settings, aim)
        trace = _record(history, notes, in_field, [aim])
        if not in_field.labelled + in_field.unreadable:
            raise UserError(f'--label names "{aim}", but no event has a value in such a field.')
        truth = match_field(trace, goal.unlabelled == "normal")
        labelled = trace.scored & (trace.marks != UNLABELLED)
        if unused := in_field.labelled - int(labelled.sum()):
            notes.append(f"{count(unused, 'label')} fell on events that were not scored.")
        unreadable = in_field.unreadable
        on_alerts = bool(np.all(trace.levels.alerts > -current.log10_epsilon, where=labelled))
    elif isinstance(aim, Labels):
        _check_labels(aim, settings, notes)
        by_id = IdMarker(settings, aim, history.source)
        trace = _record(history, notes, by_id)
        if aim.windows and np.isnan(trace.times).all():
            raise UserError("Labelled windows need the events' times: set input.time.")
        normal = goal.unlabelled == "normal" if goal.unlabelled else any(aim.windows.values())
        truth = match_labels(trace, aim, by_id.matched, -current.log10_epsilon, normal)
        notes.append(_matched(aim, truth))
        unreadable, on_alerts = aim.unreadable, bool(aim.alerts)
    else:
        trace = _record(history, notes)
        return tune_by_rate(trace, current, aim, goal.holdout or 0, notes)
    if unreadable:
        notes.append(f"{count(unreadable, 'label')} could not be read as true or false.")
    if truth.unlabelled:
        fate = "counted as normal" if truth.unlabelled_are_normal else "left out"
        notes.append(f"Unlabelled events were {fate}: {truth.unlabelled:,}.")
    return tune_by_labels(
        *(trace, truth, current),
        holdout=DEFAULT_HOLDOUT if goal.holdout is None else goal.holdout,
        beta=goal.beta,
        alerts_only=on_alerts and bool(truth.unlabelled) and not truth.unlabelled_are_normal,
        notes=notes,
    )


def _check_labels(labels: Labels, settings: Settings, notes: list[str]) -> None:
    if not labels:
        unreadable = " that can be read as true or false" * bool(labels.unreadable)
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
    if not truth.unmatched:
        return f"Of {count(len(labels), 'label')}, each matched a scored event."
    return (
        f"Of {count(len(labels), 'label')}, {len(truth.unmatched):,} matched no scored event, "
        f"such as {truth.unmatched[0]:.200}."
    )
