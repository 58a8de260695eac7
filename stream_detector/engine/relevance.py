"""`direction` and `min_change`: deviations that the user has said do not matter."""

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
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

    def revise(self, scores: Scores, among: Flags) -> tuple[Ints, Floats]:
        """Lower scores and move blame, by explanations in users' units.

        Returns the positions. And for each explanation whose leading feature went the right way,
        but not far enough, the value at which it would have been far enough; NaN for all else.
        """
        why = scores.explanations
        values = np.where(np.isnan(why["average"]), why["value"], why["average"])
        with np.errstate(over="ignore", invalid="ignore"):
            change = values - why["expected"]
            least = self._absolute + self._relative * np.abs(why["expected"])
            wrong_way, small = change * self._signs < 0, np.abs(change) < least
            enough = why["expected"] + np.copysign(least, change)
        excused = wrong_way | small
        leading = np.arange(values.shape[1]) == why["share"].argmax(axis=1)[:, None]
        revised = np.flatnonzero(excused[leading] & among[why.positions])
        reasons = np.where(excused, 0.0, why["alone"])
        positions = why.positions[revised]
        scores.score[positions] = np.minimum(scores.score[positions], reasons[revised].max(axis=1))
        totals = np.maximum(reasons.sum(axis=1, keepdims=True), 1e-300)
        why["share"][revised], why.rows["alone"] = (reasons / totals)[revised], reasons
        return positions, np.where(leading & small & ~wrong_way, enough, np.nan)
