"""The history of ε, as the control topic's records tell it.

A change of ε is for the models that are in use when it is made, under any settings that they have
had so far. So no copy can erase a change by starting, and only settings that are new overrule it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from stream_detector.config import Settings, Threshold
from stream_detector.config.alerts import Reading, check_epsilon

FORMAT_VERSION = 1


class Basis(NamedTuple):
    """Settings, as far as they bear on ε: the model, and the ε to start with."""

    fingerprint: str
    on: Reading
    log10_epsilon: float

    @classmethod
    def of(cls, settings: Settings) -> "Basis":
        own = settings.threshold.initial
        return cls(settings.fingerprint, own.on, own.log10_epsilon)

    def shares_model(self, other: "Basis") -> bool:
        """Whether an ε means the same under both."""
        return (self.fingerprint, self.on) == (other.fingerprint, other.on)


class ControlRecord(msgspec.Struct, tag_field="type", kw_only=True):
    """Any record of the control topic. Its JSON field "type" names the subclass."""

    format: int = FORMAT_VERSION
    time: float  # when it was written, in epoch seconds

    def check(self) -> None:
        """Raises ValueError if this release must not act on it."""
        if self.format > FORMAT_VERSION:
            raise ValueError(f"it has format {self.format}, from a later release")


class SettingsRecord(ControlRecord, tag="settings"):
    """A copy owns these shards, and has shown that its settings fit the events.

    Without `since` it is from release 0.1.0: it stands for every shard, and starts ε afresh.
    """

    fingerprint: str
    log10_epsilon: float
    on: Reading
    since: int | None = None  # the last version when the copy started; later ones are for it too
    shards: tuple[int, ...] = (0,)  # a topic shard is 0
    shard_count: int = 1
    member: str = ""  # the copy's name in the group
    alerting: str = ""  # its `Settings.alerting_fingerprint`

    @property
    def basis(self) -> Basis:
        return Basis(self.fingerprint, self.on, self.log10_epsilon)

    def check(self) -> None:
        super().check()
        check_epsilon(self.log10_epsilon, self.on)


class ThresholdRecord(ControlRecord, tag="threshold"):
    """A command to change ε, or to roll the last change back."""

    version: int  # one more than the last; if two writers race, the first counts
    log10_epsilon: float | None  # None for a rollback
    by: str  # the command that made it
    evidence: dict[str, Any] = {}
    on: Reading | None = None
    fingerprint: str | None = None  # of the settings that it was tuned with

    def names(self, basis: Basis) -> bool:
        return self.on in (None, basis.on) and self.fingerprint in (None, basis.fingerprint)

    def suits(self, basis: Basis) -> bool:
        is_in_range = basis.on == "density" or (self.log10_epsilon or 0) < 0
        return self.names(basis) and is_in_range


@dataclass(slots=True)
class _Change:
    """A change of ε that has not been rolled back, and the settings that it is for."""

    record: ThresholdRecord
    bases: set[Basis]


class ThresholdHistory:
    """Given the control topic's records in order, tells which ε is in force for any settings."""

    def __init__(self) -> None:
        self.records: list[SettingsRecord | ThresholdRecord] = []
        self.version = 0  # the last number that was used, even by a record that is ignored
        self.rolled_back: list[ThresholdRecord] = []
        self.shards: dict[int, SettingsRecord] = {}  # what each is run with; the latest is last
        self._changes: list[_Change] = []
        self._known: set[Basis] = set()  # all that have been in use
        self._last_accepted = 0

    @property
    def in_use(self) -> list[Basis]:
        """The latest to be announced is first. There are several only while copies differ."""
        return list(dict.fromkeys(record.basis for record in reversed(self.shards.values())))

    def add(self, record: SettingsRecord | ThresholdRecord) -> None:
        """Raises ValueError for a record that must not be acted on."""
        if isinstance(record, SettingsRecord):
            self._add_settings(record)
        else:
            self._add_command(record)

    def standing(self, basis: Basis, since: int | None = None) -> list[ThresholdRecord]:
        """The changes that hold for these settings, latest last. `since` is a running copy's."""
        return [change.record for change in self._changes if self._reaches(change, basis, since)]

    def in_force(self, basis: Basis, since: int | None = None) -> Threshold:
        if not (standing := self.standing(basis, since)):
            return Threshold(basis.log10_epsilon, basis.on)
        latest = standing[-1]
        assert latest.log10_epsilon is not None
        return Threshold(latest.log10_epsilon, basis.on, latest.version)

    def last_change(self) -> ThresholdRecord | None:
        """The one that a rollback would take back."""
        records = [record for basis in self.in_use for record in self.standing(basis)]
        if not self.shards:
            records = [change.record for change in self._changes]
        return max(records, key=lambda record: record.version, default=None)

    def _reaches(self, change: _Change, basis: Basis, since: int | None) -> bool:
        # What is decided before a detector's first events is for whatever settings it then has.
        is_news = not self.shards or (since is not None and change.record.version > since)
        return basis in change.bases or (is_news and change.record.suits(basis))

    def _add_settings(self, record: SettingsRecord) -> None:
        record.check()
        basis, before = record.basis, self.in_use
        if record.since is None and before == [basis]:
            return
        for change in self._changes:
            if record.since is None and self.shards:
                change.bases.discard(basis)
            elif self._reaches(change, basis, record.since):
                change.bases.add(basis)
        self._known.add(basis)
        taken = dict.fromkeys(record.shards, record)
        others = {s: each for s, each in self.shards.items() if s not in taken}
        self.shards = {s: each for s, each in others.items() if s < record.shard_count} | taken
        if set(self.in_use) != set(before):
            self.records.append(record)

    def _add_command(self, record: ThresholdRecord) -> None:
        named = list(filter(record.names, self.in_use))
        bases = {basis for basis in self._known if any(map(basis.shares_model, named))}
        if not self._last_accepted < record.version <= self.version + 1:
            return
        if self.shards and not bases:
            return
        self.version = max(self.version, record.version)
        record.check()
        if record.log10_epsilon is not None:
            for on in {basis.on for basis in bases} or {record.on or "probability"}:
                check_epsilon(record.log10_epsilon, on)
            self._changes.append(_Change(record, bases))
        elif undone := self.last_change():
            self.rolled_back.append(undone)
            self._changes = [change for change in self._changes if change.record is not undone]
        self._last_accepted = record.version
        self.records.append(record)
