"""What to say of an ε that a person has set, where it is likely to be a mistake."""

from collections.abc import Iterator

from stream_detector.config import Threshold, show_epsilon

_LOG10_LOOSE = -3
_ORDERS_STRICTER = 20


def cautions_about(new: Threshold, old: Threshold) -> Iterator[str]:
    if new.on == "probability" and new.log10_epsilon > _LOG10_LOOSE:
        yield (
            f"ε = {show_epsilon(new)} is loose: a Gaussian model would flag about "
            f"{100 * new.epsilon:.2g}% of ordinary events. Usual values are 1e-4 and below."
        )
    if new.log10_epsilon < old.log10_epsilon - _ORDERS_STRICTER:
        yield (
            f"ε = {show_epsilon(new)} is far stricter than {show_epsilon(old)}, "
            "so even plain faults may raise no alert."
        )
