"""What to say of an ε that is likely to be a mistake."""

from stream_detector.config import Threshold, show_epsilon

_LOG10_LOOSE = -3
_ORDERS_STRICTER = 20


def is_drastic(new: Threshold, old: Threshold) -> bool:
    """So much stricter that it is past any ordinary noise, and among the faults."""
    return new.log10_epsilon < old.log10_epsilon - _ORDERS_STRICTER


def too_loose(threshold: Threshold) -> str | None:
    if threshold.on != "probability" or threshold.log10_epsilon <= _LOG10_LOOSE:
        return None
    return (
        f"ε = {show_epsilon(threshold)} flags about {100 * threshold.epsilon:.2g}% of ordinary "
        "events. Usual values are 1e-4 and below."
    )


def too_strict(new: Threshold, old: Threshold) -> str | None:
    if not is_drastic(new, old):
        return None
    return (
        f"ε = {show_epsilon(new)} is far stricter than {show_epsilon(old)}, "
        "so even plain faults may raise no alert."
    )
