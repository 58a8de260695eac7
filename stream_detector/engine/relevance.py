"""`direction` and `min_change`: deviations that the user has said do not matter."""

import numpy as np

from stream_detector.arrays import Flags, Ints
from stream_detector.config import Settings
from stream_detector.models.scores import Scores

_SIGNS = {"both": 0.0, "up": 1.0, "down": -1.0}


class Relevance:
    """When the feature most to blame is excused, rescores by the highest marginal score.

    Conditional scores would mislead: a fall in one of two correlated features makes the other
    look too high.
    """

    # Lower scores are left as they are, because explaining an event takes time.
    SCORE_FLOOR = 2.0

    def __init__(self, settings: Settings) -> None:
        features = settings.features.values()
        self._signs = np.array([_SIGNS[feature.direction] for feature in features])
        self._absolute, self._relative = np.array([feature.min_change for feature in features]).T
        self.applies = settings.excuses_deviations

    def revise(self, scores: Scores, among: Flags) -> Ints:
        """Lower scores and move blame, by explanations in users' units. Returns where."""
        why = scores.explanations
        values = np.where(np.isnan(why["average"]), why["value"], why["average"])
        with np.errstate(over="ignore", invalid="ignore"):
            change = values - why["expected"]
            least = self._absolute + self._relative * np.abs(why["expected"])
            excused = (change * self._signs < 0) | (np.abs(change) < least)
        culprit_excused = excused[np.arange(len(values)), why["share"].argmax(axis=1)]
        revised = np.flatnonzero(culprit_excused & among[why.positions])
        reasons = np.where(excused, 0.0, why["alone"])[revised]
        positions = why.positions[revised]
        scores.score[positions] = np.minimum(scores.score[positions], reasons.max(axis=1))
        why["share"][revised] = reasons / np.maximum(reasons.sum(axis=1, keepdims=True), 1e-300)
        return positions
