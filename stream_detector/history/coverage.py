"""How much time the scored events cover. Every figure of incidents a day divides by this."""

import numpy as np

from stream_detector.arrays import Floats
from stream_detector.config.values import format_duration

DAY = 86_400.0
_MOST_RUNS = 4096
_LONGEST_GAP = 7 * DAY


class Coverage:
    """Keeps the times as a bounded number of runs, which do not depend on the batches.

    A few stray times at either end do not count, nor does a gap of over a week among events
    that usually come more often.
    """

    def __init__(self) -> None:
        self._width = 2.0**-10  # of a run, at most, in seconds
        self._firsts = self._lasts = self._sizes = np.empty(0)

    def add(self, times: Floats) -> None:
        if not len(times := np.sort(times[np.isfinite(times)])):
            return
        new = self._joined(times, times, np.ones(len(times)))
        runs = np.hstack([[self._firsts, self._lasts, self._sizes], new])
        self._firsts, self._lasts, self._sizes = self._joined(*runs[:, runs[0].argsort()])

    @property
    def days(self) -> float:
        return float(self._clock()[1].max(initial=0)) / DAY

    def time_at(self, share: float) -> float:
        """The moment by which this share of the time has passed."""
        times, elapsed = self._clock()
        return float(np.interp(share * elapsed[-1], elapsed, times))

    def _joined(self, firsts: Floats, lasts: Floats, sizes: Floats) -> tuple[Floats, ...]:
        while True:
            slots = np.floor(firsts / self._width)
            starts = np.flatnonzero(np.append(True, slots[1:] != slots[:-1]))
            firsts, lasts = firsts[starts], np.maximum.reduceat(lasts, starts)
            sizes = np.add.reduceat(sizes, starts)
            if len(starts) <= _MOST_RUNS:
                return firsts, lasts, sizes
            self._width *= 2

    def _clock(self) -> tuple[Floats, Floats]:
        """The ends of the runs, and the seconds that have counted by each."""
        times = np.column_stack([self._firsts, self._lasts])
        if len(times) > 1:
            ranks = self._sizes.cumsum()
            few = min(1 + ranks[-1] // 1000, (ranks[-1] - 2) // 2)
            first, last = ranks.searchsorted([few + 1, ranks[-1] - few])
            low, high = times[first, 0], times[last, 1]
            margin = (high - low) / 10 or np.inf
            times = times[(times[:, 1] >= low - margin) & (times[:, 0] <= high + margin)]
        times = times.ravel()
        steps = np.diff(times, prepend=times[:1])
        if len(gaps := steps[2::2]):
            gaps[gaps > max(_LONGEST_GAP, 2 * float(np.median(gaps)))] = 0
        return times, steps.cumsum()


def show_rate(incidents: float, days: float) -> str:
    """Incidents a day."""
    rate = incidents / days
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def show_days(days: float) -> str:
    if days >= 2:
        return f"{days:,.0f} days" if days >= 100 else f"{days:.3g} days"
    seconds = days * DAY
    unit = next((unit for unit in (3600, 60) if seconds >= 10 * unit), 1)
    return format_duration(round(seconds / unit) * unit or seconds)
