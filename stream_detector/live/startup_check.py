"""Keeps a mistake in the settings from sending a whole topic to the dead letters."""

from enum import Enum, auto
from typing import NamedTuple

from stream_detector.errors import UserError
from stream_detector.events.diagnosis import SAMPLE, SMALL_SAMPLE, Diagnosis


class Verdict(Enum):
    """Whether the settings fit the events."""

    FINE = auto()
    UNSURE = auto()  # there have been few records, and most were rejected
    WRONG = auto()


class StartupCheck(NamedTuple):
    """Judges the settings by the records so far."""

    diagnosis: Diagnosis
    had_models: bool  # these settings have made models in an earlier run
    caught_up: bool
    until_end: bool  # once caught up, no more records will come

    @property
    def verdict(self) -> Verdict:
        diagnosis, rejected = self.diagnosis, self.diagnosis.rejected.total()
        if self.had_models or diagnosis.fits or not rejected:
            return Verdict.FINE
        sure = rejected >= SMALL_SAMPLE or diagnosis.misfits >= self.sample_size
        if diagnosis.is_hopeless and (rejected >= SAMPLE or (self.caught_up and sure)):
            return Verdict.WRONG
        if self.caught_up and self.until_end:
            return Verdict.FINE
        return Verdict.UNSURE if diagnosis.misfits or not self.caught_up else Verdict.FINE

    @property
    def sample_size(self) -> int:
        """How many records are enough to judge by."""
        if not self.caught_up:
            return SAMPLE
        return 1 if self.until_end else SMALL_SAMPLE

    def refusal(self) -> UserError:
        few, why = self.diagnosis.how_few("events so far"), self.diagnosis.why_unfit()
        return UserError(f"{few}, so nothing was committed. {why}")
