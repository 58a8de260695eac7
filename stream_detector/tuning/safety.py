"""The rule for an ε: it must show that it catches plain faults, and is quiet on normal events.

Neither test depends on today's ε, so no series of changes can wear them down.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats
from stream_detector.config import Threshold
from stream_detector.config.alerts import DEFAULT_LOG10_EPSILON, Reading
from stream_detector.errors import UserError
from stream_detector.text import count
from stream_detector.tuning.planting import PLAIN_DEVIATIONS, Planted
from stream_detector.tuning.selection import Cutoffs, lowest_cutoff, middle
from stream_detector.tuning.trace import Trace

MOST_MISSED = 0.05  # of the planted faults
MOST_FLAGGED = 0.01  # of normal events
_MOST_WANTED = MOST_FLAGGED / 2  # which leaves room for the events to come
_SLICES = 20
_OUTAGE = 3  # times the unusual events of the median slice


class NoChoiceError(UserError):
    """The history does not tell which ε is best. It may still show that today's is unsafe."""

    safety: "Safety | None" = None


class Evidence(NamedTuple):
    """How one ε does in the two tests. The faults are of the group in which it does worst."""

    planted: int
    caught: int
    normal: int
    flagged: int

    @property
    def flagged_share(self) -> float:
        return self.flagged / max(1, self.normal)

    @property
    def is_blind(self) -> bool:
        return self.planted - self.caught > MOST_MISSED * self.planted

    @property
    def is_noisy(self) -> bool:
        return self.flagged_share > MOST_FLAGGED

    @property
    def misses(self) -> str:
        missed = f"{self.planted - self.caught:,} of {count(self.planted, 'planted fault')}"
        return f"misses {missed} of {PLAIN_DEVIATIONS}σ"

    @property
    def noise(self) -> str:
        return f"flags {float(f'{100 * self.flagged_share:.2g}'):g}% of normal events"

    @property
    def failure(self) -> str | None:
        """What the ε is shown to do wrong."""
        if self.is_blind:
            return self.misses
        return self.noise if self.is_noisy else None


@dataclass(frozen=True, slots=True)
class Safety:
    """The levels of planted faults and of normal events, by which any ε can be judged."""

    planted: Planted
    normal: Floats
    doubted: Floats  # labelled as faults, though the model finds nothing unusual in them

    @classmethod
    def of(cls, trace: Trace, faults: Flags | None = None) -> "Safety":
        """An event is normal unless it is among the labelled `faults`, or part of an outage."""
        positions, levels, unusual = trace.sample
        labelled = np.zeros_like(unusual) if faults is None else faults[positions]
        normal = ~labelled & ~_in_outages(unusual)
        return cls(trace.planted, np.sort(levels[normal]), levels[labelled & ~unusual])

    @property
    def ceiling(self) -> float:
        """Any cutoff under this catches the planted faults of each group."""
        groups = [np.sort(group) for group in self.planted if len(group)]
        return min((float(each[int(MOST_MISSED * len(each))]) for each in groups), default=math.inf)

    def cutoffs(self, current: Threshold) -> Cutoffs:
        """Those to choose from. If none passes both tests, those that are quiet."""
        floors = [self._floor(share, current.on) for share in (_MOST_WANTED, MOST_FLAGGED)]
        passing = (Cutoffs(floor, self.ceiling) for floor in floors if floor < self.ceiling)
        return next(passing, Cutoffs(floors[-1]))

    def evidence(self, threshold: Threshold) -> Evidence:
        return self._evidence(threshold, self.normal)

    def objection(self, threshold: Threshold) -> str | None:
        """Why nobody should be given this ε unseen. It must pass even if the labels are wrong."""
        if not len(self.planted.replayed):
            return "could not be tested, as no key was calm and warm enough to plant a fault in"
        if failure := self.evidence(threshold).failure:
            return failure
        distrusted = self._evidence(threshold, np.append(self.normal, self.doubted))
        rests_on_labels = distrusted.flagged > self.evidence(threshold).flagged
        if rests_on_labels and distrusted.flagged_share > _MOST_WANTED:
            return f"{distrusted.noise}, if the faults that look ordinary were wrongly labelled"
        return None

    def fallback(self, own: Threshold) -> Threshold | None:
        """A safe ε that needs no goal: the settings' `own`, the default, or a quiet one."""
        floor, ceiling = self.cutoffs(own)
        cutoffs = [-own.log10_epsilon]
        cutoffs += [-DEFAULT_LOG10_EPSILON] if own.on == "probability" else []
        cutoffs += [middle(floor, min(ceiling, floor + 4))] if math.isfinite(floor) else []
        thresholds = (Threshold(-cutoff, own.on) for cutoff in cutoffs if cutoff >= floor)
        return next((each for each in thresholds if not self.objection(each)), None)

    def _floor(self, share: float, on: Reading) -> float:
        """The lowest cutoff that flags this share of normal events, less what chance may hide."""
        expected = share * len(self.normal)
        allowed = max(0, math.floor(expected - math.sqrt(expected)))
        return float(np.max(self.normal[-1 - allowed :][:1], initial=lowest_cutoff(on)))

    def _evidence(self, threshold: Threshold, normal: Floats) -> Evidence:
        cutoff = -threshold.log10_epsilon
        planted = max(self.planted, key=lambda group: (group <= cutoff).sum() / max(1, len(group)))
        caught, flagged = (int((levels > cutoff).sum()) for levels in (planted, normal))
        return Evidence(len(planted), caught, len(normal), flagged)


def _in_outages(unusual: Flags) -> Flags:
    """The unusual events of those slices of history that have far more of them than most."""
    slices = np.arange(len(unusual)) * _SLICES // max(1, len(unusual))
    counts = np.bincount(slices[unusual], minlength=_SLICES)
    found: Flags = unusual & (counts > _OUTAGE * np.median(counts))[slices]
    return found
