"""Chooses ε from labelled scores, by trying every cut.

An event's *level* is -log10 of its probability or density, and the *cutoff* is -log10 ε.
An event is flagged when its level is above the cutoff.
"""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_detector.arrays import Floats, Ints
from stream_detector.config.alerts import Reading, Threshold
from stream_detector.errors import UserError

_Z = 1.959964  # for 95% intervals


class Cutoffs(NamedTuple):
    """The cutoffs to choose from: `floor`, and those above it that are under `ceiling`."""

    floor: float
    ceiling: float = math.inf

    def allow(self, threshold: Threshold) -> bool:
        return self.floor <= -threshold.log10_epsilon < self.ceiling


class Confusion(NamedTuple):
    """The true positives, false negatives and false positives of one ε."""

    found: int
    missed: int
    false: int

    @property
    def precision(self) -> float:
        return self.found / max(1, self.found + self.false)

    @property
    def recall(self) -> float:
        return self.found / max(1, self.found + self.missed)

    def f(self, beta: float = 1.0) -> float:
        return float(f_beta(self.found, self.missed, self.false, beta))

    def intervals(self) -> dict[str, tuple[float, float]]:
        """Wilson's, at 95%. F1 is 2J/(1 + J), where J is the share of all three that is found."""
        low, high = _wilson(self.found, sum(self))
        return {
            "precision": _wilson(self.found, self.found + self.false),
            "recall": _wilson(self.found, self.found + self.missed),
            "f1": (2 * low / (1 + low), 2 * high / (1 + high)),
        }


@dataclass(slots=True)
class AlarmCurve:
    """How many alarms there are at any cutoff. The arrays are sorted in place."""

    rises: Floats  # under each of these levels there is one alarm more
    merges: Floats = field(default_factory=lambda: np.empty(0))  # and under these, one fewer
    peak_cutoff: float = field(init=False, default=-math.inf)

    def __post_init__(self) -> None:
        self.rises.sort()
        self.merges.sort()
        if len(self.merges):
            self.peak_cutoff = float(self.merges[self.at(self.merges).argmax()])

    def at(self, cutoffs: ArrayLike) -> Ints:
        """Under `peak_cutoff`, incidents get fewer only by running together.

        The count stays at its peak there, or flagging everything would be one false alarm.
        """
        cutoffs = np.maximum(cutoffs, self.peak_cutoff)
        return _above(self.rises, cutoffs) - _above(self.merges, cutoffs)


@dataclass(slots=True)
class LabelledLevels:
    """A part of history, reduced to what any ε would find in it and falsely raise."""

    faults: Floats  # the level of each labelled fault; sorted in place
    false_alarms: AlarmCurve
    events: int  # how many labelled events it rests on
    beta: float  # of the F-score that ranks ε
    by_incident: bool = False  # a false alarm is an incident, and not an event

    def __post_init__(self) -> None:
        self.faults.sort()

    def found(self, cutoffs: ArrayLike) -> Ints:
        return _above(self.faults, cutoffs)

    def counts(self, threshold: Threshold) -> Confusion:
        cutoff = -threshold.log10_epsilon
        found = int(self.found(cutoff))
        return Confusion(found, len(self.faults) - found, int(self.false_alarms.at(cutoff)))

    def rank(self, threshold: Threshold) -> tuple[float, float]:
        """Higher for a better ε: by F-beta, and then by fewer false alarms."""
        counts = self.counts(threshold)
        return counts.f(self.beta), -counts.false

    def figures(self, threshold: Threshold) -> dict[str, Any]:
        counts = self.counts(threshold)
        return {
            "precision": counts.precision,
            "recall": counts.recall,
            "f1": counts.f(),
            "f_beta": counts.f(self.beta),
            "events": self.events,
            "positives": len(self.faults),
            "found": counts.found,
            "false_alarms": counts.false,
            "intervals": counts.intervals(),
        }

    def best_cutoff(self, among: Cutoffs) -> float | None:
        """The middle of the widest gap with the best F-beta. None if none of them finds a fault."""
        floor, ceiling = among
        # Lowering the cutoff helps only when it passes a fault.
        tops = np.unique(np.minimum(self.faults[self.faults > floor], ceiling))
        if not len(tops):
            return None
        cutoffs = np.nextafter(tops, -np.inf)
        found = self.found(cutoffs)
        f_scores = f_beta(found, len(self.faults) - found, self.false_alarms.at(cutoffs), self.beta)
        tops = tops[f_scores >= f_scores.max() * (1 - 1e-12)]
        bottoms = np.maximum(
            _next_below(self.faults, tops), _next_below(self.false_alarms.rises, tops)
        )
        bottoms = np.maximum(np.where(np.isinf(bottoms), tops - 2, bottoms), floor)
        best = (tops - bottoms).argmax()
        return middle(float(bottoms[best]), float(tops[best]))


class Selection(NamedTuple):
    """The chosen ε, and how it does on the labels that it was chosen from."""

    epsilon: float  # 0 where it is too small for a float
    log10_epsilon: float
    precision: float
    recall: float
    f1: float


def select_epsilon(
    scores: ArrayLike,
    labels: ArrayLike,
    *,
    beta: float = 1.0,
    on: Reading = "probability",
    max_flagged: float = 0.1,
) -> Selection:
    """The ε with the best F-beta. Events whose score or label is NaN are left out.

    `scores` is a result's `score`, or its `log_density` with `on="density"`.
    `labels` is 1 for an anomaly and 0 for a normal event.

    Where the scores cannot tell most anomalies apart, flagging nearly everything has the best
    F-beta. So ε flags at most the share `max_flagged` of the events that are not anomalies,
    rounded up, with a warning if that changed it. 1 allows any ε.

    >>> select_epsilon([0.3, 1.0, 2.0, 6.0, 9.0], [0, 0, 0, 1, 1]).epsilon
    0.0001
    """
    check_beta(beta)
    if on not in ("probability", "density"):
        raise UserError(f'on is "probability" or "density", not {on!r}.')
    if not 0 <= max_flagged <= 1:
        raise UserError(f"max_flagged is a share from 0 to 1, not {max_flagged!r}.")
    values, truth = np.asarray(scores, float), np.asarray(labels, float)
    if values.ndim != 1 or values.shape != truth.shape:
        shapes = f"{values.shape} and {truth.shape}"
        raise UserError(f"scores and labels need one entry for each event, not shapes {shapes}.")
    if not np.isin(truth[~np.isnan(truth)], (0, 1)).all():
        raise UserError("A label is 1 for an anomaly, 0 for a normal event, or NaN.")
    if np.isinf(values).any() or (on == "probability" and (values < 0).any()):
        raise UserError('A score is finite and not negative. For log_density, pass on="density".')
    levels = values / -math.log(10) if on == "density" else values
    faults, normal = (levels[(truth == label) & ~np.isnan(levels)] for label in (1, 0))
    if not len(faults) or not len(normal):
        raise UserError(
            f"Choosing ε needs both kinds of label, and the scored events have {len(faults):,} "
            f"anomalies and {len(normal):,} normal ones."
        )
    labelled = LabelledLevels(faults, AlarmCurve(normal), len(faults) + len(normal), beta)
    if (cutoff := labelled.best_cutoff(Cutoffs(lowest_cutoff(on)))) is None:
        raise UserError("Every anomaly has a score of 0, so no ε finds one.")
    others = np.sort(levels[(truth != 1) & ~np.isnan(levels)])
    allowed, flagged = math.ceil(max_flagged * len(others)), int(_above(others, cutoff))
    if flagged > allowed:
        problem = (
            f"The best F-score flags {flagged:,} of the {len(others):,} events that are not "
            "anomalies; max_flagged=1 allows that."
        )
        if (cutoff := labelled.best_cutoff(Cutoffs(float(others[-1 - allowed])))) is None:
            raise UserError(f"{problem} No ε that flags {allowed:,} or fewer finds an anomaly.")
        warnings.warn(f"{problem} This ε is the best that flags at most {allowed:,}.", stacklevel=2)
    chosen = Threshold(-cutoff)
    counts = labelled.counts(chosen)
    return Selection(chosen.epsilon, -cutoff, counts.precision, counts.recall, counts.f())


class Choice(NamedTuple):
    """The best ε among some cutoffs, and the best of all if that does otherwise."""

    chosen: Threshold
    unlimited: Threshold | None = None


def lowest_cutoff(on: Reading) -> float:
    """A probability is below 1, and a density may be anything."""
    return -math.inf if on == "density" else 0.0


def check_beta(beta: float) -> None:
    if not 1e-6 <= beta <= 1e6:
        raise UserError("beta is a positive number: 2 favours recall, and 0.5 precision.")


def f_beta(found: ArrayLike, missed: ArrayLike, false: ArrayLike, beta: float) -> Floats:
    hits = np.multiply(found, 1 + beta**2)
    f_scores: Floats = hits / np.maximum(hits + np.multiply(missed, beta**2) + false, 1e-300)
    return f_scores


def middle(bottom: float, top: float) -> float:
    """A cutoff near the middle of a gap, whose ε is short to write."""
    centre = (bottom + top) / 2
    for digits in range(1, 12):
        cutoff = -math.log10(float(f"{10**-centre:.{digits}e}")) if abs(centre) < 300 else None
        cutoff = round(centre, digits - 1) if cutoff is None else cutoff
        if abs(cutoff - centre) < (top - bottom) / 4 and cutoff < top:
            return cutoff
    return centre if centre < top else bottom


def _above(ascending: Floats, cutoffs: ArrayLike) -> Ints:
    return len(ascending) - np.asarray(ascending.searchsorted(np.asarray(cutoffs), "right"))


def _next_below(ascending: Floats, levels: Floats) -> Floats:
    before = ascending.searchsorted(levels) - 1
    below = np.full(len(levels), -np.inf)
    below[before >= 0] = ascending[before[before >= 0]]
    return below


def _wilson(successes: int, trials: int) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    centre = successes + _Z**2 / 2
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = (centre - reach) / (trials + _Z**2), (centre + reach) / (trials + _Z**2)
    return (low if successes else 0.0), (high if successes < trials else 1.0)
