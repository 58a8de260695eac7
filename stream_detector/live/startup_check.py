"""Keeps a mistake in the settings from sending a whole topic to the dead letters."""

from enum import Enum, auto
from typing import NamedTuple

from stream_detector.errors import UserError
from stream_detector.events.diagnosis import SAMPLE, Diagnosis

_ENOUGH_WHEN_CAUGHT_UP = 50


class Verdict(Enum):
    """Whether the settings fit the events."""

    FINE = auto()
    UNSURE = auto()  # there have been only rejects, but few
    WRONG = auto()


class StartupCheck(NamedTuple):
    """Judges the settings by the records so far. One usable event is enough to pass."""

    diagnosis: Diagnosis
    had_models: bool  # these settings have made models before
    caught_up: bool
    until_end: bool  # once caught up, no more records will come

    @property
    def verdict(self) -> Verdict:
        diagnosis, rejected = self.diagnosis, self.diagnosis.rejected.total()
        if self.had_models or diagnosis.used or not rejected:
            return Verdict.FINE
        sure = rejected >= _ENOUGH_WHEN_CAUGHT_UP or diagnosis.misfits >= self.sample_size
        if rejected >= SAMPLE or (self.caught_up and sure):
            return Verdict.WRONG
        return Verdict.UNSURE if diagnosis.misfits or not self.caught_up else Verdict.FINE

    @property
    def sample_size(self) -> int:
        """How many records are enough to judge by."""
        if not self.caught_up:
            return SAMPLE
        return 1 if self.until_end else _ENOUGH_WHEN_CAUGHT_UP

    def refusal(self) -> UserError:
        return UserError(
            f"All {self.diagnosis.rejected.total():,} events so far were rejected, so nothing was "
            f"committed. {self.diagnosis.why_nothing_is_used()}"
        )
