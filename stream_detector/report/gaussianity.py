"""How Gaussian each feature is, and which transform would help."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config import Settings
from stream_detector.report import axes
from stream_detector.report.chart import Chart
from stream_detector.report.tracks import KeyEvents

_LEAST_EVENTS = 30
_SHARES = np.linspace(0.005, 0.995, 199)
_NORMAL_QUANTILES = np.array(list(map(NormalDist().inv_cdf, _SHARES)))
_CLOSE, _CHANCE = 0.015, 2  # a misfit under _CLOSE + _CHANCE / events is slight
_LIGHT_TAILS = 0.997  # within three standard deviations
_EDGES = np.linspace(-5, 5, 41)


class Shape(NamedTuple):
    """One feature's histogram beside a Gaussian's, and what to do about the difference."""

    name: str
    chart: Chart | None
    coverage: list[float]  # within 1, 2 and 3 standard deviations
    close: bool
    advice: str
    setting: str = ""


def check_shape(settings: Settings, j: int, samples: Sequence[KeyEvents]) -> Shape:
    """Of the unflagged events, after the feature's own transform. Each key is scaled by itself."""
    name, feature = list(settings.features.items())[j]
    values = [rows.values[~rows.flagged, j] for rows in samples]
    steps = [rows.steps[~rows.flagged, j] for rows in samples]
    with np.errstate(all="ignore"):
        shapes = {
            "none": values,
            "log": [*map(np.log, values)],
            "asinh": [*map(np.arcsinh, values)],
        }
        now = feature.transform if feature.transform in shapes else "none"
        z = _standardised(shapes[now])
        if not len(z):
            return Shape(name, None, [], False, "Constant, or too few values to tell.")
        own = misfit(z)
        if any((part <= 0).any() for part in values):
            del shapes["log"]
        fits = {transform: misfit(_standardised(parts)) for transform, parts in shapes.items()}
    best = min(fits, key=lambda transform: fits[transform] + (1e-3 if transform == "asinh" else 0))
    coverage = [float(np.mean(np.abs(z) <= k)) for k in (1, 2, 3)]
    shape = Shape(name, _histogram(name, z), coverage, False, "")
    changes = np.concatenate(steps)
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    if feature.transform is None and rises > max(_LEAST_EVENTS, 100 * falls):
        advice = "It only rises, as a counter does. Model its increase:"
        return shape._replace(advice=advice, setting='transform = "rate"')
    if own < _CLOSE + _CHANCE / len(z):
        return shape._replace(close=True, advice="Close to Gaussian.")
    if fits[best] < own / 2 and feature.transform not in ("diff", "rate"):
        if best == "none":
            return shape._replace(advice=f"It would be closer to Gaussian without {now}.")
        advice = "It has a long tail, and would be closer to Gaussian with"
        return shape._replace(advice=advice, setting=f'transform = "{best}"')
    if settings.model.kind in ("mixture", "one-class"):
        advice = f"Not Gaussian, which the {settings.model.kind} model allows for."
        return shape._replace(advice=advice)
    if coverage[-1] >= _LIGHT_TAILS:
        return shape._replace(advice="Not Gaussian, but its tails are light: few false alarms.")
    if settings.model.smooth:  # which goes with the Gaussians only
        return shape._replace(advice="Not Gaussian, and its heavy tails call for a stricter ε.")
    advice = "Not Gaussian, and no transform makes it so. If it gives false alarms, try"
    return shape._replace(advice=advice, setting='model.kind = "mixture"')


def misfit(z: Floats) -> float:
    """The share of the quantiles' variance that a Gaussian's do not explain."""
    quantiles = np.quantile(z, _SHARES) if len(z) else _SHARES * 0
    correlation = np.corrcoef(quantiles, _NORMAL_QUANTILES)[0, 1] if np.ptp(quantiles) else 0
    return 1 - float(correlation) ** 2


def _standardised(parts: Iterable[Floats]) -> Floats:
    finite = (np.clip(part[np.isfinite(part)], -axes.LARGEST, axes.LARGEST) for part in parts)
    varied = (part for part in finite if len(part) >= _LEAST_EVENTS and np.ptp(part) and part.std())
    return np.concatenate([np.empty(0), *((part - part.mean()) / part.std() for part in varied)])


def _histogram(name: str, z: Floats) -> Chart:
    heights = np.histogram(np.clip(z, _EDGES[0], _EDGES[-1]), _EDGES, density=True)[0]
    x = axes.Axis(-5, 5, [(k, f"{k:+}σ" if k else "mean") for k in (-4, -2, 0, 2, 4)])
    chart = Chart(name, x, axes.linear(0, 1.08 * max(0.4, heights.max()), 3), 330, 130)
    chart.area(
        np.repeat(_EDGES, 2)[1:-1], np.zeros(2 * len(heights)), np.repeat(heights, 2), "bars"
    )
    curve = np.linspace(-5, 5, 80)
    chart.line(curve, list(map(NormalDist().pdf, curve)), "ideal")
    return chart
