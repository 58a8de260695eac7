"""History has to run forward: within each key, and for windows and silence across all keys."""

from array import array

import numpy as np

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.pipeline import StepResult

_STRAGGLERS = 10
_STRAGGLING_SHARE = 0.2
_ENOUGH_TO_TELL = 10_000
_ALLOWED_SECONDS = 60.0
_SAMPLED = 16  # one time in this many is kept


class OrderCheck:
    """Lets late senders and wrong clocks pass, but not events in another order than time's."""

    def __init__(self, settings: Settings) -> None:
        self._input = settings.input
        self._across_keys = settings.minds_absence
        self._allowed = max(_ALLOWED_SECONDS, settings.input.grace_seconds)
        self._used = self._behind = self._backward = 0
        self._sample = array("d")

    def add(self, result: StepResult) -> None:
        if not self._input.window:
            self._backward += result.late
        if self._across_keys and (events := result.events) and result.used:
            # In time order, no event is older than the one half as far into the input.
            times = events.times[events.used]
            self._sample.extend(times[-self._used % _SAMPLED :: _SAMPLED].tolist())
            halfway = (self._used + np.arange(len(times))) // (2 * _SAMPLED)
            # The earliest of three, since one may be from a clock that is ahead.
            then = np.asarray(self._sample)[np.maximum(halfway - [[0], [1], [2]], 0)].min(axis=0)
            self._behind += int((times < then - self._allowed).sum())
        self._used += result.used
        if self._behind >= _ENOUGH_TO_TELL:
            self._refuse_if_behind()

    def conclude(self) -> None:
        if self._backward > max(_STRAGGLERS, self._used / 2):
            raise UserError(
                f"The events are not in time order: {self._backward:,} of {self._used:,} are older "
                "than one before them with the same key. Sort them with the oldest first."
            )
        self._refuse_if_behind()

    def _refuse_if_behind(self) -> None:
        if self._behind > max(_STRAGGLERS, _STRAGGLING_SHARE * self._used):
            raise UserError(
                f"The events are not in time order: {self._behind:,} of the first {self._used:,} "
                "are far older than others before them. Windows and silence need them sorted by "
                "time, across all keys and files."
            )
