"""Tells a mistake in the settings from a bad event."""

from collections import Counter

from stream_detector.config import Settings
from stream_detector.errors import did_you_mean
from stream_detector.events.columns import Columns
from stream_detector.events.extract import Events
from stream_detector.events.paths import fields_of
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Reason, Records, Rejection

# This many records are enough to judge the settings by.
SAMPLE = 1000
_EXAMPLES = 20
_MOST_FIELDS = 10_000
_SETTINGS_MAY_CAUSE = {
    Reason.BAD_KEY,
    Reason.BAD_TIME,
    Reason.NOT_A_NUMBER,
    Reason.NO_FEATURES,
    Reason.UNKNOWN_SCHEMA,
}


def absent_field_message(setting: str, field: str, known: list[str]) -> str:
    hint = did_you_mean(field, known)
    if known and not hint:
        hint = f" They have: {', '.join(known[:12])}."
    return f'{setting} names "{field}", but the events have no such field.{hint}'


class Diagnosis:
    """Collects rejections and absent fields, until it has seen SAMPLE records and used one."""

    def __init__(self, settings: Settings) -> None:
        self.records = self.used = 0
        self.rejected: Counter[Reason] = Counter()
        self._unseen = plan_fields(settings).fields
        self._known: dict[str, None] = {}
        self._first_rejections: dict[Reason, Rejection] = {}

    @property
    def settled(self) -> bool:
        return self.used > 0 and self.records >= SAMPLE

    @property
    def misfits(self) -> int:
        """Rejected records for which a setting may be to blame."""
        return sum(self.rejected[reason] for reason in _SETTINGS_MAY_CAUSE)

    def observe(self, records: Records, events: Events) -> None:
        if self.settled:
            return
        table, columns = records.table, Columns(records)
        self.records += len(table)
        self.used += int(events.used.sum())
        for rejection in events.rejections.values():
            self.rejected[rejection.reason] += 1
            self._first_rejections.setdefault(rejection.reason, rejection)
        self._unseen = {f: s for f, s in self._unseen.items() if not columns.present(f).any()}
        if self._unseen and len(self._known) < _MOST_FIELDS:
            decoded = table.decoded_positions()
            examples = decoded[:: 1 + len(decoded) // _EXAMPLES]
            self._known |= dict.fromkeys(fields_of(table, examples, _MOST_FIELDS, lists=True))

    def absent_fields(self) -> list[str]:
        """A message for each field that the settings name and no record has had."""
        return [
            absent_field_message(setting, field, list(self._known))
            for field, setting in self._unseen.items()
            if self._known and field not in self._known
        ]

    def why_nothing_is_used(self) -> str:
        if absent := self.absent_fields():
            return " ".join(absent)
        if not self.rejected:
            return "Every record is empty, or is left out by `where`."
        reason = self.rejected.most_common(1)[0][0]
        return f"In the first of them, {self._first_rejections[reason].detail}."
