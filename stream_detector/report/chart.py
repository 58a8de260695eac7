"""A chart as SVG geometry. The template turns it into markup, and escapes its text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_detector.arrays import Floats
from stream_detector.report.axes import Axis

_LEFT, _RIGHT, _TOP = 58, 16, 8


class Text(NamedTuple):
    """A label, placed in pixels."""

    x: float
    y: float
    text: str
    style: str


@dataclass(slots=True)
class Chart:
    """Takes lines, areas and dots in the units of its axes, and keeps them in pixels."""

    title: str
    x: Axis
    y: Axis
    width: int
    height: int
    paths: list[tuple[str, str]] = field(default_factory=list)  # a style and its path data
    texts: list[Text] = field(default_factory=list)

    def __post_init__(self) -> None:
        for at, text in self.y.ticks:
            self.line([self.x.low, self.x.high], [at, at], "grid")
            self.texts.append(Text(_LEFT - 6, float(self._ys(at)) + 4, text, "end"))
        for at, text in self.x.ticks:
            self.line([at, at], [self.y.low, self.y.high], "grid")
            self.texts.append(Text(float(self._xs(at)), self._floor + 15, text, "middle"))
        self.texts.append(Text((_LEFT + self.width) / 2, self.height - 3, self.x.title, "middle"))
        self.texts.append(Text(-self._floor / 2, 11, self.y.title, "middle upright"))

    def line(self, xs: ArrayLike, ys: ArrayLike, style: str) -> None:
        """NaN leaves a gap."""
        self.paths.append((style, "".join(f"M{_points(x, y)}h0" for x, y in self._runs(xs, ys))))

    def area(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike, style: str) -> None:
        outlines = (
            _points(np.append(x, x[::-1]), np.append(low, high[::-1]))
            for x, low, high in self._runs(xs, lows, highs)
        )
        self.paths.append((style, "".join(f"M{outline}z" for outline in outlines)))

    def dots(self, xs: ArrayLike, ys: ArrayLike, style: str) -> None:
        points = np.column_stack([self._xs(xs), self._ys(ys)]).round()
        distinct = np.unique(points[~np.isnan(points).any(axis=1)], axis=0).tolist()
        self.paths.append((f"dots {style}", "".join(f"M{x:g} {y:g}h0" for x, y in distinct)))

    def level(self, at: float, text: str, style: str) -> None:
        self.line([self.x.low, self.x.high], [at, at], style)
        y = max(_TOP + 10, float(self._ys(at)) - 4)
        self.texts.append(Text(_LEFT + 4, y, text, f"note {style}"))

    def mark(self, at: float, text: str, style: str, row: int = 0) -> None:
        self.line([at, at], [self.y.low, self.y.high], style)
        x = float(self._xs(at))
        x, side = (x - 5, "end") if x > self.width * 0.6 else (x + 5, "")
        self.texts.append(Text(x, _TOP + 12 + 14 * row, text, f"note {style} {side}"))

    @property
    def _floor(self) -> int:
        return self.height - (36 if self.x.title else 20)

    def _xs(self, values: ArrayLike) -> Floats:
        return (_LEFT + self.x.share(values) * (self.width - _LEFT - _RIGHT)).round(1)

    def _ys(self, values: ArrayLike) -> Floats:
        return (self._floor - self.y.share(values) * (self._floor - _TOP)).round(1)

    def _runs(self, xs: ArrayLike, *ys: ArrayLike) -> Iterator[Floats]:
        table = np.array([self._xs(xs), *map(self._ys, ys)])
        known = np.concatenate([[False], ~np.isnan(table).any(axis=0), [False]])
        for start, end in np.flatnonzero(np.diff(known)).reshape(-1, 2).tolist():
            yield table[:, start:end]


def _points(xs: Floats, ys: Floats) -> str:
    return " ".join(f"{x:g} {y:g}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
