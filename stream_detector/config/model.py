"""The [model] table: what each key learns."""

from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator

from stream_detector.config.values import Section, Span, SpanSetting
from stream_detector.errors import did_you_mean


class ModelSettings(Section):
    kind: Literal["multivariate", "independent"] = "multivariate"
    memory: SpanSetting = Span(3000, 3600)
    warmup: int | None = Field(None, ge=2)
    robust: bool = True
    hold: SpanSetting = Span(100, 600)
    learn: bool = True
    timezone: str = "UTC"
    max_keys: int = Field(1_000_000, ge=1)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            hint = did_you_mean(name, available_timezones())
            raise ValueError(f'"{name}" is not a time zone such as "Europe/Paris".{hint}') from None
        return name

    def warmup_events(self, features: int) -> int:
        return self.warmup or max(100, 10 * features)
