"""One key's model over two of its features."""

from collections.abc import Sequence

import numpy as np
from contourpy import LineType, contour_generator

from stream_detector.config import Settings
from stream_detector.engine import Engine
from stream_detector.report import axes
from stream_detector.report.chart import Chart
from stream_detector.report.over_time import HALF
from stream_detector.report.tracks import Track

_GRID = 110
_VARIED = 50  # different values
_OUTSIDE = (0.32, 0.05, 0.003)


def shows_epsilon(settings: Settings) -> bool:
    """A density's ε is for all the features together, and `smooth` judges a run of events."""
    for_a_pair = settings.threshold.on == "probability" or len(settings.input.features) == 2
    return for_a_pair and not settings.model.smooth


def contour_chart(
    engine: Engine, key: str, track: Track, order: Sequence[int], settings: Settings
) -> Chart | None:
    """Of the first two features in `order` that vary enough. None if the model is warming up."""
    older, recent = track.sample, track.recent
    names, ranges = settings.input.features, []
    pair = sorted(sorted(order, key=lambda j: len(np.unique(older.values[:, j])) < _VARIED)[:2])
    for j in pair:
        low, high = axes.extent(
            older.values[~older.flagged, j], recent.values[~recent.flagged, j], margin=0.4
        )
        # Alerts are shown, but one far out must not shrink the rest to a dot.
        near = np.clip(older.then(recent).values[:, j], 1.5 * low - high / 2, 1.5 * high - low / 2)
        low, high = axes.extent([low, high], near, margin=0.03)
        if settings.features[names[j]].transform == "log" and (near > 0).any():
            # Zero and less count as half of the least value, which would draw false contours.
            low = max(low, float(near[near > 0].min()) / 2)
        ranges.append((low, high))
    xs, ys = (np.linspace(low, high, _GRID) for low, high in ranges)
    grid = np.full((_GRID**2, len(names)), np.nan)
    j, k = pair
    grid[:, j], grid[:, k] = (part.ravel() for part in np.meshgrid(xs, ys))
    scored = engine.ask(
        [key] * len(grid), np.full(len(grid), recent.times[-1]), grid, explain=False
    )
    if np.isnan(scored.score).all():
        return None
    x, y = (axes.linear(*range_, 6, names[j][:40]) for range_, j in zip(ranges, pair, strict=True))
    chart = Chart("Density contours", x, y, HALF, 400)
    for rows, style in ((older, "older"), (recent, "recent")):
        chart.dots(rows.values[~rows.flagged, j], rows.values[~rows.flagged, k], style)
    scores = scored.score
    if settings.model.smooth:  # its score is mostly the running average's, wherever the event is
        scores = (np.nanmax(scored.log_density) - scored.log_density) / np.log(10)
    curves = [(scores, -np.log10(p), "contour") for p in _OUTSIDE]
    if shows_epsilon(settings):
        levels = scored.levels(engine.threshold.on)
        curves.append((levels, -engine.threshold.log10_epsilon, "epsilon"))
    for heights, level, style in curves:
        tracer = contour_generator(
            xs, ys, heights.reshape(_GRID, _GRID), line_type=LineType.Separate
        )
        for line in map(np.asarray, tracer.lines(level)):
            chart.line(line[:, 0], line[:, 1], style)
    both = older.then(recent)
    chart.dots(both.values[both.flagged, j], both.values[both.flagged, k], "alert")
    return chart
