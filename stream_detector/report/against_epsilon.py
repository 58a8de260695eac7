"""What other values of ε would do."""

import numpy as np

from stream_detector.config import Threshold, show_epsilon
from stream_detector.config.alerts import Reading
from stream_detector.engine import Status
from stream_detector.events.table import Records
from stream_detector.pipeline import StepResult
from stream_detector.report import axes
from stream_detector.report.axes import extent
from stream_detector.report.chart import Chart
from stream_detector.report.over_time import HALF, WIDE
from stream_detector.tuning.by_rate import Period
from stream_detector.tuning.selection import LabelledLevels, f_beta, lowest_cutoff
from stream_detector.tuning.tune import Tuning

_REACH, _BINS_IN_ONE = 16, 256  # in asinh of a level
_HEIGHT = 260


class LevelCounts:
    """A sink: a fine histogram of all the scores."""

    def __init__(self, on: Reading) -> None:
        self._on = on
        self._counts = np.zeros(2 * _REACH * _BINS_IN_ONE + 1, np.int64)

    def add(self, records: Records | None, result: StepResult) -> None:
        scored = result.scored
        levels = scored.levels(self._on)[scored.codes == Status.SCORED]
        bins = (np.clip(np.arcsinh(levels), -_REACH, _REACH) + _REACH) * _BINS_IN_ONE
        self._counts += np.bincount(bins.astype(np.int64), minlength=len(self._counts))

    def chart(self, threshold: Threshold, alone: bool, by_chance: bool) -> Chart | None:
        """With `by_chance`, a line shows how many would be flagged if ε were a false-alarm rate."""
        if not len(used := np.flatnonzero(self._counts)):
            return None
        bars = np.sinh(np.append(used, used[-1] + 1) / _BINS_IN_ONE - _REACH)
        above = np.append(self._counts[used][::-1].cumsum()[::-1], 0)
        low, high = extent(bars, [-threshold.log10_epsilon])
        x = axes.levels(low, high + (high - low) / 20, 6, as_epsilon=True)
        y, size = axes.logarithmic(0.5, 2.0 * above[0]), (WIDE, _HEIGHT) if alone else (HALF, 400)
        chart = Chart("Events flagged at each ε", x, y, *size)
        chart.line(np.repeat(bars, 2)[:-1], np.repeat(above, 2)[1:], "value bold")
        if by_chance:
            chance = np.linspace(0, np.log10(2.0 * above[0]), 30)
            chart.line(chance, above[0] * 10**-chance, "ideal")
        chart.mark(-threshold.log10_epsilon, f"ε = {show_epsilon(threshold)}", "epsilon")
        return chart


def tuning_charts(tuning: Tuning) -> list[Chart]:
    parts = {"the earlier part" if tuning.holdout else "all history": tuning.fit}
    parts |= {"the held-out part": tuning.holdout} if tuning.holdout else {}
    marked = [-tuning.chosen.log10_epsilon, -tuning.current.log10_epsilon]
    fit = tuning.fit
    steps = fit.incidents.rises if isinstance(fit, Period) else fit.faults
    steps = steps[np.isfinite(steps)]
    low, high = extent(marked, [steps[0], steps[int(0.9 * len(steps))]], margin=0.1)
    low = max(low, lowest_cutoff(tuning.chosen.on), min(marked) - 10)
    x = axes.levels(low, high, 6, as_epsilon=True)
    fine = np.concatenate(
        [np.linspace(low, high, 300), np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), 300))]
    )
    bars, charts = np.unique(np.append(fine, marked)), []
    width = HALF if tuning.holdout else WIDE
    for name, part in parts.items():
        if isinstance(part, LabelledLevels):
            y = axes.linear(0, 1)._replace(low=-0.02, high=1.2)
            chart = Chart(f"Precision and recall on {name}", x, y, width, _HEIGHT)
            found, false, faults = part.found(bars), part.false_alarms.at(bars), len(part.faults)
            chart.line(bars, found / np.where(found + false, found + false, np.nan), "precision")
            chart.line(bars, found / faults, "recall")
            chart.line(bars, f_beta(found, faults - found, false, part.beta), "merit")
        else:
            rates = part.incidents.at(bars) / part.days
            y = axes.logarithmic(0.5 / part.days, 4 * max(1 / part.days, rates.max()))
            chart = Chart(f"Incidents a day on {name}", x, y, width, _HEIGHT)
            chart.line(bars, rates, "value bold")
        chart.mark(marked[1], f"today {show_epsilon(tuning.current)}", "today", row=1)
        chart.mark(marked[0], f"new {show_epsilon(tuning.chosen)}", "epsilon")
        charts.append(chart)
    return charts
