"""VUS-PR (Paparrizos et al., 2022), in the form that the TSB-AD benchmark uses."""

import numpy as np

from scripts.benchmarks.quality.measures.faults import fault_bounds
from stream_detector.arrays import Flags, Floats, Ints

_THRESHOLDS = 250


def vus_pr(scores: Floats, labels: Flags, window: int) -> float:
    """The area under precision and recall, averaged over buffers of 0 to `window` rows.

    Half of a buffer lies on each side of a fault, and a flagged row there is partly right.
    Recall is multiplied by the share of faults that have any flagged row.
    """
    ranks = np.linspace(0, len(scores) - 1, _THRESHOLDS).astype(int)
    thresholds = -np.sort(-scores)[ranks]
    flagged = _count_reaching(scores, thresholds)
    firsts, lasts = fault_bounds(labels)
    fault, distance, second_distance = _nearest_faults(len(labels), firsts, lasts)

    # Only rows near a fault matter from here on. In order of score, a threshold takes a prefix.
    near = np.flatnonzero(distance <= window // 2)
    near = near[np.argsort(-scores[near])]
    scores, fault = scores[near], fault[near]
    distance, second_distance = distance[near], second_distance[near]
    taken = _count_reaching(scores, thresholds)
    labelled_hits = _prefix_sums(labels[near])[taken]

    areas = []
    for buffer in range(window + 1):
        side = buffer // 2
        hits = _prefix_sums(_credit(distance, second_distance, buffer))[taken]
        # What a buffer earns is added to what there was to find, at half its weight.
        recall = np.minimum(hits / (labels.sum() + (hits - labelled_hits) / 2), 1)
        # Faults whose buffers overlap are found as one.
        group = _prefix_sums(firsts[1:] - lasts[:-1] > 2 * side)
        peaks = np.full(group[-1] + 1, -np.inf)
        np.maximum.at(peaks, group[fault[distance <= side]], scores[distance <= side])
        recall *= _count_reaching(peaks, thresholds) / len(peaks)
        areas.append(np.sum(np.diff(recall, prepend=0) * hits / flagged))
    return float(np.mean(areas))


def _nearest_faults(size: int, firsts: Ints, lasts: Ints) -> tuple[Ints, Floats, Floats]:
    """For each row: its nearest fault, how far that is, and how far the next nearest is."""
    rows = np.arange(size)[:, None]
    around = np.searchsorted(firsts, rows) + np.arange(-2, 2)
    exists = (around >= 0) & (around < len(firsts))
    around = around.clip(0, len(firsts) - 1)
    gaps = np.maximum(firsts[around] - rows, rows - lasts[around]).clip(min=0)
    gaps = np.where(exists, gaps, np.inf)
    nearest = around[np.arange(size), gaps.argmin(axis=1)]
    gaps.sort(axis=1)
    return nearest, gaps[:, 0], gaps[:, 1]


def _credit(distance: Floats, second_distance: Floats, buffer: int) -> Floats:
    """Credits add up to at most 1. Each is at least √½, so any two make that."""
    inside = distance <= buffer // 2
    credit = np.zeros(len(distance))
    credit[inside] = np.sqrt(1 - distance[inside] / max(buffer, 1))
    credit[second_distance <= buffer // 2] = 1
    return credit


def _count_reaching(scores: Floats, thresholds: Floats) -> Ints:
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)


def _prefix_sums(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])
