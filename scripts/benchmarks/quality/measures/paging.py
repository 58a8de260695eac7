"""A detector as the person on call meets it: faults caught, faults missed and needless pages."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from scripts.benchmarks.quality.measures.faults import fault_bounds
from stream_detector.arrays import Flags

# All in rows.
_TOLERANCE = 5  # labels are not exact, so an alert this near to one counts
_QUIET = 30
_REMINDER = 120  # or else one endless incident would catch every fault for one false page


class PageCounts(NamedTuple):
    """Labelled faults with and without an alert, and pages for no labelled fault."""

    caught: int
    missed: int
    false: int


def count_pages(flagged: Flags, opens: Flags, labels: Flags) -> PageCounts:
    """`labels` may cover only the last rows. An incident may have opened before them."""
    alerts, pages = (rows[-len(labels) :] for rows in _alerts_and_pages(flagged, opens))
    tolerated = _widen(labels, _TOLERANCE)  # which also joins faults that are close together
    hits = [alerts[a : b + 1].any() for a, b in zip(*fault_bounds(tolerated), strict=True)]
    return PageCounts(sum(hits), len(hits) - sum(hits), np.sum(pages & ~tolerated))


def healthy_rows(labels: Flags) -> Flags:
    return ~_widen(labels, _QUIET)


def _widen(labels: Flags, rows: int) -> Flags:
    return maximum_filter1d(labels, 2 * rows + 1)


def _alerts_and_pages(flagged: Flags, opens: Flags) -> tuple[Flags, Flags]:
    """A flagged row alerts if it opens an incident, or comes soon after another alert."""
    alerts, pages = np.zeros_like(flagged), np.zeros_like(flagged)
    last_alert = last_page = -math.inf
    for at in np.flatnonzero(flagged).tolist():
        if not opens[at] and at > last_alert + _QUIET:
            continue
        alerts[at] = True
        last_alert = at
        if opens[at] or at >= last_page + _REMINDER:
            pages[at] = True
            last_page = at
    return alerts, pages
