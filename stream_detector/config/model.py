"""Which model each key gets, and how it learns."""

from typing import Any, Final, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator, model_validator

from stream_detector.config.values import Section, Size, Span, SpanSetting
from stream_detector.errors import did_you_mean

# The default of release 0.1.0, whose fingerprints and saved models may leave it unnamed.
FIRST_DEFAULT_KIND: Final = "multivariate"

_AUTO_HOLD = Span(450, 600)  # real incidents often outlast the other models' 100 events
_GAUSSIANS = ("multivariate", "independent")
_KINDS_FOR = {
    "smooth": _GAUSSIANS,
    "clip": _GAUSSIANS,
    "shrinkage": ("multivariate",),
    "scaling": (*_GAUSSIANS, "mixture", "one-class"),
}


class ModelSettings(Section):
    """The [model] table."""

    kind: Literal["auto", "multivariate", "independent", "mixture", "one-class"] = "auto"
    memory: SpanSetting = Span(3000, 3600)
    warmup: int | None = Field(default=None, ge=2)
    robust: bool = True
    hold: SpanSetting = Span(100, 600)
    learn: bool = True
    season: Literal["1d", "1w"] | None = None
    timezone: str = "UTC"
    smooth: float | None = Field(default=None, gt=1, allow_inf_nan=False)
    scaling: Literal["none", "robust"] = "none"
    shrinkage: float = Field(default=0.0, ge=0, lt=1)
    clip: float = Field(default=0.001, ge=0.001, le=0.5)
    max_keys: int = Field(default=1_000_000, ge=1)
    max_memory: Size = 10**9

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            hint = did_you_mean(name, available_timezones())
            raise ValueError(f'"{name}" is not a time zone such as "Europe/Paris".{hint}') from None
        return name

    @model_validator(mode="before")
    @classmethod
    def _fill_in_for_the_kind(cls, table: object) -> object:
        """Settings that `auto` does not take imply a Gaussian, and `hold` goes by the kind."""
        if not isinstance(table, dict):
            return table
        if any(table.get(name) is not None for name in _KINDS_FOR):
            table = gaussian_unless_named(table)
        return {"hold": cls._default("hold", table.get("kind", "auto")), **table}

    @classmethod
    def _default(cls, name: str, kind: object) -> Any:
        return _AUTO_HOLD if (name, kind) == ("hold", "auto") else cls.model_fields[name].default

    @model_validator(mode="after")
    def _allowed_together(self) -> Self:
        changed = self.changed
        for name, kinds in _KINDS_FOR.items():
            if name in changed and self.kind not in kinds:
                allowed = " or ".join(f'"{kind}"' for kind in kinds)
                raise ValueError(
                    f'{name} does not go with kind = "{self.kind}"; remove it, or use {allowed}'
                )
        if "clip" in changed and not self.robust:
            raise ValueError("clip does not go with robust = false, which never clips; remove one")
        return self

    @property
    def changed(self) -> dict[str, object]:
        """The settings that differ from their defaults."""
        return {name: value for name, value in self if value != self._default(name, self.kind)}

    @property
    def shaping_state(self) -> dict[str, object]:
        """What goes into a fingerprint, which must not change from one release to the next."""
        # Defaults are left out, so that a release that adds a setting keeps old snapshots.
        apart = ("kind", "max_keys", "max_memory")
        shaping = {name: value for name, value in self.changed.items() if name not in apart}
        if self.kind != FIRST_DEFAULT_KIND:
            shaping["kind"] = self.kind
        return shaping

    @property
    def has_density(self) -> bool:
        """Whether ε can be compared with a density: `threshold.on = "density"`."""
        return self.kind in _GAUSSIANS

    @property
    def forecasts(self) -> bool:
        """Whether an event is judged by a forecast of each feature, and not by a distribution."""
        return self.kind == "auto"

    def untimed(self, name: Literal["memory", "hold"]) -> float:
        """The events in a span when they have no times: its default, if it is only a duration."""
        events = getattr(self, name).events
        return float(self._default(name, self.kind).events if events is None else events)

    def warmup_events(self, features: int) -> int:
        return self.warmup or (100 if self.forecasts else max(100, 10 * features))


def gaussian_unless_named(table: dict[str, object]) -> dict[str, object]:
    """The [model] table, with the kind that it meant in release 0.1.0 if it names none."""
    return {"kind": FIRST_DEFAULT_KIND, **table}
