"""History has to run forward: within each key, and for windows and silence across all keys."""

import numpy as np

from stream_detector.config import Settings
from stream_detector.config.values import format_duration
from stream_detector.engine import Status
from stream_detector.errors import UserError
from stream_detector.pipeline import StepResult

_STRAGGLERS = 10
_STRAGGLING_SHARE = 0.01
_ENOUGH_TO_TELL = 10_000


class OrderCheck:
    """Lets a few stragglers pass, and refuses events that are in some other order than time's."""

    def __init__(self, settings: Settings) -> None:
        self._input, self._silence = settings.input, settings.alerts.silence
        self._used = self._late = self._backward = 0
        self._clock = self._previous = -np.inf

    def add(self, result: StepResult) -> None:
        self._used += result.used
        if self._input.window:
            self._late += result.late
        else:
            self._backward += result.late
        if self._silence and result.used and not self._input.window:
            times = result.scored.times[result.scored.codes <= Status.WARMING]
            # Two times in a row must agree, so that one wrong time moves nothing.
            agreed = np.minimum(times, np.append(self._previous, times[:-1]))
            clocks = np.maximum.accumulate(np.append(self._clock, agreed))
            self._late += int((times < clocks[1:] - self._silence).sum())
            self._clock, self._previous = clocks[-1], np.append(self._previous, times)[-1]
        if self._late >= _ENOUGH_TO_TELL:
            self.conclude()

    def conclude(self) -> None:
        if self._backward > max(_STRAGGLERS, self._used / 2):
            raise UserError(
                f"The events are not in time order: {self._backward:,} of {self._used:,} are older "
                "than one before them with the same key. Sort them with the oldest first."
            )
        if self._late <= max(_STRAGGLERS, _STRAGGLING_SHARE * self._used):
            return
        harm, other_cure = "are further behind the others than alerts.silence", ""
        if self._input.window:
            harm = "came after their window had closed"
            other_cure = f", or raise input.grace ({format_duration(self._input.grace_seconds)})"
        raise UserError(
            f"The events are not in time order: {self._late:,} of the first {self._used:,} {harm}. "
            f"Sort them by time, across all keys and files{other_cure}."
        )
