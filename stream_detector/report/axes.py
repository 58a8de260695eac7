"""Ranges and ticks."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_detector.arrays import Floats

LARGEST = 1e150  # so that ranges and squares stay finite
_DAY = 86_400
_TIME_STEPS = [0.01, 0.1, 1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600]
_TIME_STEPS += [43_200, *(days * _DAY for days in (1, 2, 4, 7, 14, 28, 56, 91, 182))]
_SUFFIXES = {1e12: "T", 1e9: "G", 1e6: "M", 1e3: "k"}


class Axis(NamedTuple):
    """A range of values, the ticks on it, and how it is spread along a chart's side."""

    low: float
    high: float
    ticks: list[tuple[float, str]]
    warp: Callable[[Floats], Floats] = np.positive
    title: str = ""

    def share(self, values: ArrayLike) -> Floats:
        """From 0 at `low` to 1 at `high`. What lies outside goes to the edge."""
        low, high = self.warp(np.array([self.low, self.high]))
        inside = np.clip(np.asarray(values, float), self.low, self.high)
        shares: Floats = (self.warp(inside) - low) / (high - low)
        return shares


def extent(*arrays: ArrayLike, margin: float = 0.0) -> tuple[float, float]:
    """Never empty, and never infinite."""
    values = np.concatenate([np.ravel(array) for array in arrays])
    values = np.clip(values[np.isfinite(values)], -LARGEST, LARGEST)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if high - low <= max(abs(high) * 1e-13, 1 / LARGEST):
        spare = abs(high) / 100 if abs(high) > 1 / LARGEST else 1.0
        return low - spare, high + spare
    return low - margin * (high - low), high + margin * (high - low)


def linear(low: float, high: float, most: int = 5, title: str = "") -> Axis:
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * m for m in (1, 2, 5, 10, 20) if (high - low) / (power * m) <= most)
    size = max(abs(low), abs(high))
    unit = next((u for u in _SUFFIXES if max(u, 10_000) <= size < 1e15 and step >= u / 10), 1)
    digits = max(6, math.ceil(math.log10(size / step)) + 1)
    ticks = [
        (x, f"{x / unit:,.{digits}g}{_SUFFIXES.get(unit, '')}" if x else "0")
        for x in _multiples(low, high, step)
    ]
    return Axis(low, high, ticks, title=title)


def times(low: float, high: float, most: int) -> Axis:
    step = next((s for s in _TIME_STEPS if (high - low) / s <= most), (high - low) / most)
    form = "%Y-%m-%d" if step >= 28 * _DAY else "%d %b" if step >= _DAY else "%H:%M"
    if step < 60:
        form += ":%S.%f" if step < 1 else ":%S"
    ticks = []
    for at in _multiples(low, high, step):
        text = datetime.fromtimestamp(at, UTC).strftime(
            "%d %b" if step < _DAY and not at % _DAY else form
        )
        ticks.append((at, text[:-4] if step < 1 and at % _DAY else text))
    return Axis(low, high, ticks)


def levels(low: float, high: float, most: int = 5, as_epsilon: bool = False) -> Axis:
    """Scores run from 0 to the thousands, and the ones that matter are small."""
    axis = linear(low, high, most)
    if high - low > 30 and high > 4 * max(low, 1):
        axis = Axis(low, high, [], lambda x: np.arcsinh(x / 4))
        marks = [m * 10.0**e for e in range(16) for m in (1, 2, 5)]
        for mark in [*(-m for m in reversed(marks[2:])), 0, *marks[2:]]:
            clear = not axis.ticks or axis.share(mark) - axis.share(axis.ticks[-1][0]) > 0.8 / most
            if low <= mark <= high and clear:
                axis.ticks.append((mark, f"{mark:g}"))
    if as_epsilon:
        ticks = [(x, f"1e{-x:g}" if x and not x % 1 else f"{10**-x:.2g}") for x, _ in axis.ticks]
        axis = axis._replace(ticks=ticks, title="ε, stricter to the right")
    return axis


def logarithmic(low: float, high: float) -> Axis:
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    ticks = [(10.0**p, f"{10.0**p:,g}" if p < 5 else f"1e{p}") for p in powers]
    return Axis(low, high, ticks[:: 1 + len(ticks) // 8], np.log)


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
