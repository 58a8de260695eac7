"""The history of ε, as the control topic's records tell it. The latest decision wins."""

from typing import Any

import msgspec

from stream_detector.config import Settings, Threshold
from stream_detector.config.alerts import Reading


class ControlRecord(msgspec.Struct, tag_field="type", kw_only=True):
    """Any record of the control topic. Its JSON field "type" names the subclass."""

    format: int = 1
    time: float  # when it was written, in epoch seconds


class SettingsRecord(ControlRecord, tag="settings"):
    """Written when a copy starts with a changed ε or model. It overrides earlier commands."""

    fingerprint: str
    log10_epsilon: float
    on: Reading

    @property
    def threshold(self) -> Threshold:
        return Threshold(self.log10_epsilon, self.on)

    @property
    def basis(self) -> tuple[str, float, Reading]:
        return self.fingerprint, self.log10_epsilon, self.on

    def matches(self, settings: Settings) -> bool:
        own = settings.threshold.initial
        return self.basis == (settings.fingerprint, own.log10_epsilon, own.on)


class ThresholdRecord(ControlRecord, tag="threshold"):
    """A command to change ε, or to roll the last change back."""

    version: int  # one more than the last; if two writers race, the first counts
    log10_epsilon: float | None  # None for a rollback
    by: str  # the command that made it
    evidence: dict[str, Any] = {}
    on: Reading | None = None
    fingerprint: str | None = None  # of the settings that it was tuned with

    def suits(self, settings: SettingsRecord | None) -> bool:
        return settings is None or (
            self.on in (None, settings.on) and self.fingerprint in (None, settings.fingerprint)
        )


class ThresholdHistory:
    """Given the control topic's records in order, tells which ε is in force."""

    def __init__(self) -> None:
        self.records: list[SettingsRecord | ThresholdRecord] = []
        self.settings: SettingsRecord | None = None
        self.version = 0
        self.standing: list[ThresholdRecord] = []  # neither rolled back nor overruled; latest last
        self.rolled_back: list[ThresholdRecord] = []

    def add(self, record: SettingsRecord | ThresholdRecord) -> None:
        if isinstance(record, SettingsRecord):
            if self.settings and self.settings.basis == record.basis:
                return
            # What was decided before a detector's first start stands, if it fits that detector.
            self.standing = [r for r in self.standing if not self.settings and r.suits(record)]
            self.settings = record
        elif record.version != self.version + 1 or not record.suits(self.settings):
            return
        else:
            self.version = record.version
            if record.log10_epsilon is None:
                self.rolled_back += self.standing[-1:]
                del self.standing[-1:]
            else:
                self.standing.append(record)
        self.records.append(record)

    def in_force(self, own: Threshold) -> Threshold:
        """The ε for a detector whose settings say `own`."""
        if not self.standing:
            return own
        latest = self.standing[-1]
        assert latest.log10_epsilon is not None
        return Threshold(latest.log10_epsilon, own.on, latest.version)
