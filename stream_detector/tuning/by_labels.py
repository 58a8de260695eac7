"""Chooses ε on the earlier labels, and tries it on the later ones."""

import numpy as np

from stream_detector.arrays import Flags
from stream_detector.config import Threshold, show_epsilon
from stream_detector.text import count
from stream_detector.tuning.matching import GroundTruth
from stream_detector.tuning.safety import NoChoiceError
from stream_detector.tuning.selection import Choice, Cutoffs, LabelledLevels, lowest_cutoff

FEWEST_LABELS = 5  # of each kind


def tune_by_labels(
    truth: GroundTruth,
    current: Threshold,
    safe: Cutoffs,
    *,
    holdout: float,
    beta: float,
    alerts_only: bool,
    notes: list[str],
) -> tuple[Choice, LabelledLevels, LabelledLevels | None, float]:
    """Returns ε, the earlier part, the held-out part, and the time between them.

    With `alerts_only`, nothing is known of the events that did not alert.
    """
    _require_both_kinds(truth, notes)
    later, held, split_time = _split(truth, holdout)
    if not (truth.normal & ~later).any():
        raise NoChoiceError(
            "Every event labelled as normal comes after the faults that ε would be chosen on. "
            "Put the events in time order, or choose on all of them with --holdout 0."
        )
    fit = truth.part(~later, ~held, beta)
    floor = -current.log10_epsilon if alerts_only else lowest_cutoff(current.on)
    best = cutoff = fit.best_cutoff(Cutoffs(floor))
    if best is not None and not safe.allow(Threshold(-best)):
        cutoff = fit.best_cutoff(safe._replace(floor=max(floor, safe.floor)))
    if alerts_only:
        notes.append("Labels on alerts say nothing of what was missed, so ε can only be tightened.")
    if best is None or cutoff is None:
        which = "no ε stricter than today's" if alerts_only else "no ε"
        which = which if best is None else "no ε that is quiet on normal events"
        raise NoChoiceError(" ".join([f"No ε was chosen: {which} finds an earlier fault.", *notes]))
    chosen, unlimited = Threshold(-cutoff, current.on), Threshold(-best, current.on)
    if alerts_only and safe.allow(current) and fit.counts(chosen) == fit.counts(current):
        chosen = current._replace(version=0)
    choice = Choice(chosen, unlimited if fit.rank(unlimited) > fit.rank(chosen) else None)
    return choice, fit, truth.part(later, held, beta) if holdout else None, split_time


def _require_both_kinds(truth: GroundTruth, notes: list[str]) -> None:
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
        peak = float(truth.trace.levels.alerts[truth.normal].max())
        quiet = show_epsilon(Threshold(-np.floor(peak + 1))) if peak > -np.inf else "any"
        advice = f"ε = {quiet} would silence all that are labelled, and perhaps real faults too."
    raise NoChoiceError(" ".join([problem, *notes, advice]))


def _split(truth: GroundTruth, holdout: float) -> tuple[Flags, Flags, float]:
    """Which events and which faults are held out, and from what time."""
    faults, total = truth.faults, len(truth.faults.levels)
    if not holdout:
        return np.zeros(len(truth.trace), np.bool_), np.zeros(total, np.bool_), np.nan
    kept = total - max(1, min(total - 1, round(holdout * total)))
    times = truth.trace.times
    for by_time in (False,) if np.isnan(times).any() else (True, False):
        axis = times if by_time else np.arange(len(times), dtype=np.int32)
        starts = axis[faults.firsts]
        held = starts >= np.sort(starts)[kept]
        if held.all():  # faults that start together stay together
            held = starts > starts.min()
        if held.any():
            first_held = float(starts[held].min())
            cut = min(first_held, (float(axis[faults.lasts[~held]].max()) + first_held) / 2)
            return axis >= cut, held, cut if by_time else np.nan
    raise NoChoiceError("All the faults start together, so none can be held out. Use --holdout 0.")
