"""Which scores become alerts."""

import math
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from stream_detector.config.values import Duration, Section, Span, SpanSetting, TopicName

Reading = Literal["probability", "density"]
DEFAULT_LOG10_EPSILON = -5.0
_MOST_ORDERS = 1_000_000


class Threshold(NamedTuple):
    """The ε in force. Version 0 is the settings' own; later ones come from the control topic."""

    log10_epsilon: float
    on: Reading = "probability"
    version: int = 0

    @property
    def epsilon(self) -> float:
        """ε as it was written, or 0 where a float is too coarse to hold it."""
        return float(f"{10 ** min(self.log10_epsilon, 308):.12g}")


def check_epsilon(log10_epsilon: float, on: Reading) -> None:
    if on == "probability" and log10_epsilon >= 0:
        raise ValueError("ε is a probability, so it must be below 1, such as 1e-5")
    if not abs(log10_epsilon) <= _MOST_ORDERS:
        raise ValueError(f"ε must be between 1e-{_MOST_ORDERS} and 1e{_MOST_ORDERS}")


class ThresholdSettings(Section):
    """The [threshold] table: the ε to start with."""

    epsilon: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    log10_epsilon: float | None = Field(default=None, allow_inf_nan=False)
    on: Reading = "probability"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.epsilon is not None and self.log10_epsilon is not None:
            raise ValueError("give epsilon or log10_epsilon, not both")
        check_epsilon(self.initial.log10_epsilon, self.on)
        return self

    @property
    def initial(self) -> Threshold:
        if self.epsilon is not None:
            return Threshold(math.log10(self.epsilon), self.on)
        given = self.log10_epsilon
        return Threshold(DEFAULT_LOG10_EPSILON if given is None else given, self.on)


class AlertSettings(Section):
    """The [alerts] table: where alerts go, and when incidents open and end."""

    topic: TopicName | None = None
    mode: Literal["events", "incidents"] = "events"
    persist: int = Field(default=1, ge=1)
    quiet: SpanSetting = Span(30, 60)
    accept_after: Duration = Field(default=86_400.0, gt=0)
    silence: Duration | None = Field(default=None, gt=0)
    include_event: bool = True


def show_epsilon(threshold: Threshold) -> str:
    exponent = threshold.log10_epsilon
    return f"{threshold.epsilon:.12g}" if abs(exponent) < 300 else f"1e{exponent:.12g}"
