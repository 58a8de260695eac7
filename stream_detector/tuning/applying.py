"""Whether a tuned ε should go live."""

from collections.abc import Iterable

from stream_detector.config import show_epsilon
from stream_detector.errors import UserError
from stream_detector.tuning.by_rate import RateTuning
from stream_detector.tuning.tune import Tuning


def worth_applying(tuning: Tuning, rolled_back: Iterable[float | None], force: bool) -> bool:
    """False where it would change nothing. Raises UserError where it would do harm.

    `rolled_back` has the log10 of each ε that someone has taken back.
    """
    chosen = tuning.chosen
    if force:
        return chosen.log10_epsilon != tuning.current.log10_epsilon
    if tuning.changes_nothing:
        return False
    if tuning.worse:
        why = f"does worse than today's{' on the held-out part' * bool(tuning.holdout)}"
    elif isinstance(tuning, RateTuning) and tuning.rash:
        why = "is far stricter than today's, and rests on too few incidents"
    elif chosen.log10_epsilon in rolled_back:
        why = "was rolled back before"
    else:
        return True
    raise UserError(f"Nothing was applied: ε = {show_epsilon(chosen)} {why}. --force applies it.")
