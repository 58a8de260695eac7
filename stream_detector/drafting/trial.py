"""Tries a model without labels: how many planted faults it catches, and how often it alerts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.drafting.fields import by_key
from stream_detector.drafting.series import Series
from stream_detector.engine import Engine, ScoredEvents, Status

_FAULTS = 120
_MOST_EVENTS = 200_000  # in all the copies together
_SPACING = 800  # events of one key between two planted faults
_SHIFT_LENGTH = 40
# To weigh misses against false alarms, one real fault is assumed in this many events.
_EVENTS_FOR_A_FAULT = 3000
_FLAGS_LIKE_AN_INCIDENT = 100


class Planted(NamedTuple):
    """A copy of the sample's values with faults put in."""

    values: Floats
    faults: list[Ints]  # the positions of each


class TrialResult(NamedTuple):
    """How one model did on the planted faults."""

    caught: int
    planted: int
    merit: float  # the F1 that those and the alerts on the untouched sample would give


def run(settings: Settings, series: Series, values: Floats | None = None) -> ScoredEvents:
    size = len(series.keys)
    names = np.array([str(key) for key in range(series.keys.max() + 1)], object)
    origin = np.zeros(size, np.int64), np.arange(size)
    values = series.values if values is None else values
    keys = names[series.keys].tolist()
    return Engine(settings).update(keys, series.times, values, *origin, notify=False).scored


def plant(series: Series, scored: Flags) -> Iterator[Planted]:
    """Copies of the sample with faults where it is `scored`. A small one takes several copies."""
    random = np.random.default_rng(0)
    segments = [
        (positions, warm[start : start + _SPACING])
        for positions in by_key(series.keys)
        for warm in [positions[scored[positions]]]
        for start in range(0, len(warm) - 2 * _SHIFT_LENGTH, _SPACING)
    ]
    done, kinds = 0, 3 if series.is_ordered() else 2  # nothing lasts where there is no order
    for _ in range(min(_FAULTS, max(1, _MOST_EVENTS // len(scored)))):
        planted = Planted(series.values.copy(), [])
        for index in random.permutation(len(segments))[: _FAULTS - done]:
            positions, segment = segments[index]
            at = segment[random.integers(len(segment) - _SHIFT_LENGTH) :][:_SHIFT_LENGTH]
            usual = series.values[positions]
            varying = np.fmax.reduce(usual) > np.fmin.reduce(usual)
            if len(usable := np.flatnonzero(varying & ~np.isnan(series.values[at[0]]))):
                feature = random.choice(usable)
                fault = _add_fault(planted.values[:, feature], usual[:, feature], at, done % kinds)
                planted.faults.append(fault)
                done += 1
        if planted.faults:
            yield planted


def _add_fault(values: Floats, usual: Floats, at: Ints, kind: int) -> Ints:
    lowest, low, middle, high, highest = np.nanquantile(usual, [0.001, 0.05, 0.5, 0.95, 0.999])
    if kind == 0:  # a spike, past all that the key has shown
        values[at[0]] = highest + (highest - lowest) / 2
        return at[:1]
    if kind == 1:  # an ordinary value, but wrong for the moment or for the other features
        values[at[0]] = low if values[at[0]] > middle else high
        return at[:1]
    values[at] += (high - low) / 2  # a small shift that lasts
    return at


def judge(
    settings: Settings, series: Series, clean: ScoredEvents, compared: Flags, rounds: list[Planted]
) -> TrialResult:
    """`clean` is the run with no faults planted. Only the `compared` events count."""
    caught = planted = 0
    for values, faults in rounds:
        noticed = run(settings, series, values).flagged & ~clean.flagged
        caught += sum(bool(noticed[at].any()) for at in faults)
        planted += len(faults)
    incidents, flagged = int(clean.opens[compared].sum()), int(clean.flagged[compared].sum())
    alarms = incidents + flagged / _FLAGS_LIKE_AN_INCIDENT
    expected = max(1.0, compared.sum() / _EVENTS_FOR_A_FAULT)
    found = expected * caught / max(1, planted)
    return TrialResult(caught, planted, float(2 * found / (expected + found + alarms)))


def was_scored(scored: ScoredEvents) -> Flags:
    flags: Flags = scored.codes == Status.SCORED
    return flags
