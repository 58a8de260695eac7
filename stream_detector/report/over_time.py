"""Features and scores against time."""

from collections.abc import Sequence

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config import Threshold, show_epsilon
from stream_detector.report import axes
from stream_detector.report.axes import Axis, extent
from stream_detector.report.chart import Chart
from stream_detector.report.tracks import KeyEvents, Outline

WIDE, HALF = 1080, 520


def close_up(rows: KeyEvents, name: str, j: int, alone: bool) -> Chart:
    xs, x = _time_axis(rows.times, rows.numbers.astype(float), 6)
    values, lows, highs = rows.values[:, j], rows.lows[:, j], rows.highs[:, j]
    chart = Chart(name, x, _value_axis(values, values, lows, highs), WIDE if alone else HALF, 150)
    chart.area(xs, lows, highs, "band")
    chart.line(xs, values, "value")
    chart.dots(xs[rows.flagged], values[rows.flagged], "alert")
    return chart


def key_charts(
    outline: Outline,
    features: dict[int, str],
    threshold: Threshold,
    windows: Sequence[tuple[float, float]],
) -> list[Chart]:
    """The score, and then each feature. `windows` are the labelled faults."""
    numbers = np.arange(len(outline.times), dtype=float) * outline.width
    xs, x = _time_axis(outline.times, numbers, 12)

    def start(title: str, y: Axis) -> Chart:
        chart = Chart(title, x, y, WIDE, 130)
        if not x.title:  # the axis is of times, not of event numbers
            for start, end in windows:
                chart.area([start, end], [y.low] * 2, [y.high] * 2, "labelled")
        return chart

    bar, (levels, flagged) = -threshold.log10_epsilon, outline.levels()
    by_density = threshold.on == "density"
    low, high = extent(levels, [bar] if by_density else [0, bar])
    y = axes.levels(low, high + (high - low) / 10, 4)
    charts = [start("−log₁₀ density" if by_density else "score", y)]
    charts[0].line(xs, levels, "score")
    charts[0].dots(xs, flagged, "alert")
    charts[0].level(bar, f"ε = {show_epsilon(threshold)}", "epsilon")
    for j, name in features.items():
        least, most, lows, highs, *strays = outline.feature(j)
        charts.append(chart := start(name, _value_axis(least, most, lows, highs)))
        chart.area(xs, lows, highs, "band")
        if outline.width > 1:
            chart.area(xs, least, most, "values")
        else:
            chart.line(xs, most, "value")
        chart.dots(np.tile(xs, 2), np.concatenate(strays), "alert")
    return charts


def _time_axis(times: Floats, numbers: Floats, most: int) -> tuple[Floats, Axis]:
    """Events go by their number where their times are missing, all alike or far out of order."""
    ascending = np.maximum.accumulate(times)
    span = ascending[-1] - ascending[0]
    if span > 0 and (ascending - times).max() < span / 20:
        return ascending, axes.times(float(ascending[0]), float(ascending[-1]), most)
    low, high = extent(numbers)
    return numbers, axes.linear(low, high, min(most, max(1, round(high - low))), "event number")


def _value_axis(least: Floats, most: Floats, lows: Floats, highs: Floats) -> Axis:
    """A band that is briefly far wider than the values must not flatten them."""
    low, high = extent(least, most)
    edges = [np.nanquantile(e, q) for e, q in ((lows, 0.1), (highs, 0.9)) if not np.isnan(e).all()]
    near = np.clip(edges, low - 2 * (high - low), high + 2 * (high - low))
    return axes.linear(*extent([low, high], near, margin=0.07))
