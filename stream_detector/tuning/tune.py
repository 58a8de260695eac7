"""What `tune` is asked for, and the pass over history that answers it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from stream_detector.config import Settings, Threshold
from stream_detector.errors import UserError
from stream_detector.history.history import History
from stream_detector.history.summary import warm_up_rule
from stream_detector.pipeline import Mode
from stream_detector.text import count
from stream_detector.tuning.by_labels import tune_by_labels
from stream_detector.tuning.by_rate import Period, tune_by_rate
from stream_detector.tuning.labels import FAULT, UNLABELLED, Labels
from stream_detector.tuning.markers import FieldMarker, IdMarker, Marker, Places
from stream_detector.tuning.matching import GroundTruth, match_field, match_labels
from stream_detector.tuning.safety import NoChoiceError, Safety
from stream_detector.tuning.selection import Cutoffs, LabelledLevels, check_beta, lowest_cutoff
from stream_detector.tuning.trace import Trace, TraceRecorder, scoring_threshold

DEFAULT_HOLDOUT = 0.3


@dataclass(frozen=True, slots=True)
class Goal:
    """What to tune for. `target` is a field of labels, labels themselves, or incidents a day."""

    target: str | Labels | float
    holdout: float | None = None
    beta: float = 1.0
    unlabelled: Literal["normal", "ignore"] | None = None
    safe_only: bool = True  # or else the best ε of all, whatever it would miss or flag

    def __post_init__(self) -> None:
        check_beta(self.beta)
        if not 0 <= (self.holdout or 0) < 1:
            raise UserError("--holdout is the share that is held out: at least 0, and below 1.")

    def cutoffs(self, safety: Safety, current: Threshold) -> Cutoffs:
        return safety.cutoffs(current) if self.safe_only else Cutoffs(lowest_cutoff(current.on))


@dataclass(slots=True)
class Tuning:
    """The ε that was chosen, today's, and the parts of history on which to compare them."""

    chosen: Threshold
    unlimited: Threshold | None  # the best for the goal alone, where safety has cost something
    current: Threshold
    fit: LabelledLevels | Period
    holdout: LabelledLevels | Period | None
    split_time: float  # NaN where events have no times
    safety: Safety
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
    def mends(self) -> bool:
        """Whether a safe ε would replace an unsafe one, which matters more than the goal."""
        unsafe = self.safety.evidence(self.current).failure
        return bool(unsafe) and not self.safety.objection(self.chosen)


def tune(history: History, goal: Goal, current: Threshold) -> Tuning:
    target, notes = goal.target, list[str]()
    if not isinstance(target, str | Labels):
        trace = _record(history, notes)
        with _judging(Safety.of(trace)) as safety:
            choice, earlier, later, split_time = tune_by_rate(
                trace, current.on, goal.cutoffs(safety, current), target, goal.holdout or 0
            )
        return Tuning(*choice, current, earlier, later, split_time, safety, notes)
    if isinstance(target, str):
        truth, basis, on_alerts = _label_by_field(history, goal, target, current, notes)
    else:
        truth, basis, on_alerts = _label_by_list(history, goal, target, current, notes)
    if truth.unlabelled:
        fate = "counted as normal" if truth.unlabelled_are_normal else "left out"
        notes.append(f"Unlabelled events were {fate}: {truth.unlabelled:,}.")
    with _judging(Safety.of(truth.trace, truth.trace.marks == FAULT)) as safety:
        choice, fit, holdout, split_time = tune_by_labels(
            truth,
            basis,
            goal.cutoffs(safety, current),
            holdout=DEFAULT_HOLDOUT if goal.holdout is None else goal.holdout,
            beta=goal.beta,
            alerts_only=on_alerts and bool(truth.unlabelled) and not truth.unlabelled_are_normal,
            notes=notes,
        )
    return Tuning(*choice, current, fit, holdout, split_time, safety, notes)


@contextmanager
def _judging(safety: Safety) -> Iterator[Safety]:
    """If no ε can be chosen, the error carries what is known of safety."""
    try:
        yield safety
    except NoChoiceError as error:
        error.safety = safety
        raise


class _Labelled(NamedTuple):
    """History with its labels."""

    truth: GroundTruth
    basis: Threshold  # the ε whose alerts people are taken to have seen
    on_alerts: bool  # whether those are all that they labelled


def _label_by_field(
    history: History, goal: Goal, field: str, current: Threshold, notes: list[str]
) -> _Labelled:
    marker = FieldMarker(history.settings, field)
    trace = _record(history, notes, marker, [field])
    if not marker.labelled + marker.unreadable:
        raise UserError(f'--label names "{field}", but no event has a value in such a field.')
    labelled = trace.scored & (trace.marks != UNLABELLED)
    if unused := marker.labelled - int(labelled.sum()):
        notes.append(f"{count(unused, 'label')} fell on events that were not scored.")
    _note_unreadable(marker.unreadable, notes)
    basis = _basis(trace, history.settings, goal, current)
    on_alerts = bool(np.all(trace.levels.alerts > -basis.log10_epsilon, where=labelled))
    return _Labelled(match_field(trace, goal.unlabelled == "normal"), basis, on_alerts)


def _label_by_list(
    history: History, goal: Goal, labels: Labels, current: Threshold, notes: list[str]
) -> _Labelled:
    settings = history.settings
    _check_labels(labels, settings, notes)
    marker = IdMarker(settings, labels, history.source)
    trace = _record(history, notes, marker)
    if labels.windows and np.isnan(trace.times).all():
        raise UserError("Labelled windows need the events' times: set input.time.")
    places, basis = marker.places(trace.marks), _basis(trace, settings, goal, current)
    said, said_of_quiet = _verdicts(trace, labels, places, basis)
    # Nobody lists the good transactions: a false one is at most an alert that was dismissed.
    lists_faults = said == {True} or said_of_quiet == {True}
    by_default = lists_faults or any(labels.windows.values())
    normal = goal.unlabelled == "normal" if goal.unlabelled else by_default
    truth = match_labels(trace, labels, places, -basis.log10_epsilon, normal)
    notes.append(_matched(labels, truth))
    _note_unreadable(labels.unreadable, notes)
    return _Labelled(truth, basis, bool(labels.alerts) and not said_of_quiet)


def _verdicts(
    trace: Trace, labels: Labels, places: Places, basis: Threshold
) -> tuple[set[bool], set[bool]]:
    """Which labels were given by `input.id`: to any event, and to one that raised no alert."""
    said, said_of_quiet = set(), set()
    for name, at in places.events.items():
        said.add(fault := labels.alerts[name].fault)
        if trace.levels.alerts[at].max() <= -basis.log10_epsilon:
            said_of_quiet.add(fault)
    return said, said_of_quiet


def _basis(trace: Trace, settings: Settings, goal: Goal, current: Threshold) -> Threshold:
    """Labels on alerts cannot loosen today's ε, but nor may they keep a blind one."""
    safety = Safety.of(trace)
    if goal.safe_only and safety.evidence(current).is_blind:
        return safety.fallback(settings.threshold.initial) or current
    return current


def _note_unreadable(labels: int, notes: list[str]) -> None:
    if labels:
        notes.append(f"{count(labels, 'label')} could not be read as true or false.")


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
    shards = history.shards(settings, scoring_threshold(settings))
    recorder = TraceRecorder(shards, marker)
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
