"""Labelled rows as faults, each with a first and a last row."""

import numpy as np

from stream_detector.arrays import Flags, Ints


def fault_bounds(labels: Flags) -> tuple[Ints, Ints]:
    """Where each unbroken stretch of labels begins, and where it ends."""
    steps = np.diff(labels.astype(int), prepend=0, append=0)
    return np.flatnonzero(steps == 1), np.flatnonzero(steps == -1) - 1
