"""What a Gaussian remembers of a key, and the rules and scratch space that its steps share."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, hot_step
from stream_detector.models.base import as_record
from stream_detector.models.pace import PACE_FIELDS, pace_rules

OUTLIER = math.log(1e-3)  # the log p under which an event is part of an episode
OUTLIERS_LEARNED = 3  # in one episode

KEY = np.dtype(
    [("weight", np.float64), ("squared_weight", np.float64), *PACE_FIELDS, ("turn", np.int32)]
)
FEATURE = np.dtype(
    [
        ("mean", np.float64),
        ("weight", np.float64),  # its own, since a feature can come late or seldom
        ("last", np.float64),
        ("step", np.float32),  # the smallest change seen
        ("changing", np.float32),  # the share of values that differ from the one before
        ("reach", np.float32),  # how far values have strayed, while it warms up
        ("count", np.int32),
        ("absent", np.int8),  # events in a row that lacked it
    ]
)


class Gaussian(NamedTuple):
    """One key. With M the factored matrix, the covariance is Mᵢⱼ / √(weightᵢ · weightⱼ)."""

    key: Record
    features: NDArray[Any]
    factor: Floats
    pending: Floats  # shrinkage not yet added to the diagonal; empty without shrinkage


class Workspace(NamedTuple):
    """Scratch space. The vectors have an entry for each feature."""

    root: Floats  # √weight where the feature is judged, and 0 where it is not
    floor: Floats  # the least pivot
    deviation: Floats  # from the mean; 0 where the feature is not judged
    innovation: Floats  # the deviation to learn; NaN for none
    vector: Floats
    spare: Floats
    marginal: Floats  # a factor of the judged features alone, with floors
    matrix: Floats


def scratch(features: int, full: bool) -> Floats:
    return np.zeros((6 + 2 * (features if full else 1), features))


@hot_step
def divide_scratch(space: Floats, factor_size: int) -> Workspace:
    half = 3 + len(space) // 2
    marginal = space[6:half].reshape(-1)[:factor_size]
    return Workspace(
        space[0], space[1], space[2], space[3], space[4], space[5], marginal, space[half:]
    )


def gaussian_rules(settings: ModelSettings, features: int) -> NDArray[Any]:
    warmup, robust = settings.warmup_events(features), settings.robust
    unlearned = min(10, warmup // 5) if robust else 0
    warmup = max(warmup, unlearned + features + 2)
    return as_record(
        full=settings.kind != "independent",
        robust=robust,
        unlearned=unlearned,  # a feature's first values only show how far it strays
        settled=min(warmup, 2 * features + 20),  # from here its covariance can judge an event
        warmup=warmup,
        log_clip=math.log(settings.clip),
        clip_boost=_clip_boost(settings.clip, features) if robust else 1.0,
        shrinkage=float(settings.shrinkage),
        # Rounding to steps of q adds a variance of q²/12. The textbook only avoids dividing by 0.
        step_variance=1 / 12 if robust else 1e-12,
        least_changes=2.5 if robust else 0.0,
        least_changing=0.006 if robust else 0.0,
        **pace_rules(settings, features, least_memory=features + 2),
    )


def _clip_boost(tail: float, d: int) -> float:
    """d / E[min(χ², c²)], which makes up for the variance that clipping at this tail removes."""
    squares = np.linspace(0, math.sqrt(d) + 7, 2001)[1:] ** 2
    log_mass = (d - 1) / 2 * np.log(squares) - squares / 2  # of χ, on an even grid
    mass = np.exp(log_mass - log_mass.max())
    limit = squares[np.searchsorted(np.cumsum(mass), (1 - tail) * mass.sum())]
    return float(mass @ squares / (mass @ np.minimum(squares, limit)))
