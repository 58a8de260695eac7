"""Measures that judge each row by itself."""

import numpy as np
from scipy.stats import rankdata

from stream_detector.arrays import Flags, Floats


def f1(flagged: Flags, labels: Flags) -> float:
    return 2 * np.sum(flagged & labels) / (flagged.sum() + labels.sum())


def auc(scores: Floats, labels: Flags) -> float:
    """The chance that an outlier scores above an ordinary row. A tie counts as half."""
    outliers, ordinary = labels.sum(), np.sum(~labels)
    wins = rankdata(scores)[labels].sum() - outliers * (outliers + 1) / 2
    return wins / (outliers * ordinary)


def average_precision(scores: Floats, labels: Flags) -> float:
    """The mean, over the outliers, of the precision of a threshold at that outlier's score."""
    rows_as_high = rankdata(-scores, "max")[labels]
    outliers_as_high = rankdata(-scores[labels], "max")
    return np.mean(outliers_as_high / rows_as_high)
