"""Keeps a mistake in the settings from sending a whole topic to the dead letters."""

import logging

from stream_detector.errors import UserError
from stream_detector.events.diagnosis import SAMPLE, Diagnosis

log = logging.getLogger(__name__)

_ENOUGH_WHEN_CAUGHT_UP = 50


class StartupCheck:
    """Until some event has been used, rejects are held back, with their offsets."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis
        self._proven = self._warned = self._reviewed = False

    def trust(self) -> None:
        """These settings have made models before."""
        self._proven = True

    def holds(self, caught_up: bool, finishing: bool, restoring: bool) -> bool:
        """Whether to put off committing. Raises once it is clear that no event will do."""
        diagnosis = self._diagnosis
        enough = 1 if finishing else _ENOUGH_WHEN_CAUGHT_UP
        seen_enough = diagnosis.records >= (enough if caught_up else SAMPLE)
        if seen_enough and not restoring and not self._reviewed:
            self._review()
        rejected = diagnosis.rejected.total()
        if self._proven or diagnosis.used or not rejected:
            return False
        sure = rejected >= _ENOUGH_WHEN_CAUGHT_UP or diagnosis.misfits >= enough
        # Old history may be from before the fields were added, so it is read to its end.
        if not restoring and (rejected >= SAMPLE or (caught_up and sure)):
            raise UserError(
                f"All {rejected:,} events so far were rejected, so nothing was committed. "
                + diagnosis.why_nothing_is_used()
            )
        if diagnosis.misfits and not self._warned:
            self._warned = True
            log.warning("No event has been usable yet. %s", diagnosis.why_nothing_is_used())
        return bool(diagnosis.misfits) or not caught_up

    def _review(self) -> None:
        diagnosis = self._diagnosis
        self._reviewed = True
        if diagnosis.used:
            for message in diagnosis.absent_fields():
                log.warning("%s Scoring goes on without it.", message)
        elif diagnosis.records and not diagnosis.rejected:
            log.warning("No event has been usable yet. %s", diagnosis.why_nothing_is_used())
