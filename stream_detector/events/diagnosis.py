"""Tells a mistake in the settings from a bad event."""

from collections import Counter, deque

import numpy as np

from stream_detector.config import Settings
from stream_detector.config.input import METRIC, SERIES_KIND, VALUE
from stream_detector.errors import did_you_mean
from stream_detector.events.columns import Columns
from stream_detector.events.extract import Events
from stream_detector.events.field_watch import FieldWatch
from stream_detector.events.paths import fields_of
from stream_detector.events.plan import plan_fields
from stream_detector.events.table import Reason, Records, Rejection

# This many records are enough to judge the settings by; or the second many, if no more are there.
SAMPLE, SMALL_SAMPLE = 1000, 50
_LEAST_SHARE, _LEAST_USED = 0.1, 10  # of usable events, among those that the settings may reject
_LATEST = 100
_RARE_SHARE = 0.02  # of records with a field, under which a near name is likelier to be meant
_NEAR = 0.75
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
    """Collects rejections and absent fields, until SAMPLE records have come and the settings fit.

    Here an event with text in a feature counts as rejected, since a feature that always has text
    is a mistake. `field_watch` goes on for good.
    """

    def __init__(self, settings: Settings) -> None:
        self.records = self.used = 0
        self.rejected: Counter[Reason] = Counter()
        self.fits = False
        self.field_watch = FieldWatch(settings)
        self._settings_of = plan_fields(settings).fields
        self._label_objects = settings.input.label_objects
        self._as_written: dict[str, str] = {}  # for fields that are made from others
        if (source := settings.input).values:
            self._settings_of.pop(SERIES_KIND, None)
            self._settings_of[METRIC] = "input.metric"
            self._as_written = {VALUE: '", "'.join(source.values), METRIC: source.metric or METRIC}
        self._present: Counter[str] = Counter()  # records with each field
        self._decoded = 0
        self._latest: deque[bool] = deque(maxlen=_LATEST)  # True if used, and False for a misfit
        self._known: dict[str, None] = {}
        self._first_rejections: dict[Reason, Rejection] = {}

    @property
    def settled(self) -> bool:
        return self.fits and self.records >= SAMPLE

    @property
    def is_proved(self) -> bool:
        """Whether the settings fit so many events that no later ones can have them refused."""
        return self.fits and self.used >= _LEAST_USED

    @property
    def misfits(self) -> int:
        """Rejected records for which a setting may be to blame."""
        return sum(self.rejected[reason] for reason in _SETTINGS_MAY_CAUSE)

    @property
    def is_hopeless(self) -> bool:
        """Whether the settings are wrong, supposing that no more records come."""
        is_rare = self.used < _LEAST_SHARE * (self.used + self.misfits)
        return not self.fits and (not self.used or (is_rare and self.misfits >= SMALL_SAMPLE))

    def observe(self, records: Records, events: Events) -> None:
        self.field_watch.observe(records, events)
        if self.settled:
            return
        self.records += len(records.table)
        self._count_fields(records)
        rejections = dict(events.rejections)
        for each in events.unreadable:
            rejections |= dict.fromkeys(each.positions, Rejection(Reason.NOT_A_NUMBER, each.detail))
        for field in self._label_objects:
            # Some series may have no labels. If none has, all of a metric's would be one.
            if not self._present[field]:
                absent = Rejection(Reason.BAD_KEY, f'"{field}" is missing')
                rejections |= dict.fromkeys(np.flatnonzero(events.used).tolist(), absent)
        used, misfit = events.used.copy(), np.zeros_like(events.used)
        for position, rejection in rejections.items():
            self.rejected[rejection.reason] += 1
            self._first_rejections.setdefault(rejection.reason, rejection)
            used[position], misfit[position] = False, rejection.reason in _SETTINGS_MAY_CAUSE
        # A fit by only a few events stands until there are enough misfits to judge by.
        stands = self.is_proved or (self.fits and self.misfits < SMALL_SAMPLE)
        self.used += int(np.count_nonzero(used))
        self._latest.extend(used[used | misfit][-_LATEST:].tolist())
        # The latest count by themselves, as old history may lack a field that has come since.
        fits_lately = self.used > 0 and 2 * sum(self._latest) >= len(self._latest)
        fits_overall = self.used >= max(_LEAST_USED, _LEAST_SHARE * (self.used + self.misfits))
        self.fits = stands or fits_lately or fits_overall

    def absent_fields(self) -> list[str]:
        """A message for each field that the settings name, and that no or hardly any record has."""
        known, messages = list(self._known), []
        for read, setting in self._settings_of.items():
            present, field = self._present[read], self._as_written.get(read, read)
            if known and not present and field not in known:
                messages.append(absent_field_message(setting, field, known))
            elif 0 < present < (_RARE_SHARE if self.fits else _LEAST_SHARE) * self._decoded:
                hint = did_you_mean(field, set(known).difference(self._settings_of), _NEAR)
                if hint or not self.fits:
                    share = f"only {present:,} of {self._decoded:,} events have it"
                    messages.append(f'{setting} names "{field}", but {share}.{hint}')
        return messages

    def how_few(self, noun: str) -> str:
        """The start of a refusal. `noun` says what the records are."""
        used = f"Only {self.used:,}" if self.used else "None"
        return f"{used} of the {self.records:,} {noun} could be used"

    def why_unfit(self) -> str:
        """The likely reason that no event, or hardly any, could be used."""
        cure = " If the other records are not wanted, leave them out with input.where."
        if absent := self.absent_fields():
            why = " ".join(absent)
        elif not self.rejected:
            why = "Every record is empty, or is left out by `where`."
        else:
            reason = self.rejected.most_common(1)[0][0]
            why = f"In the first that could not, {self._first_rejections[reason].detail}."
        return why + cure if self.used else why

    def _count_fields(self, records: Records) -> None:
        columns, decoded = Columns(records), records.table.decoded_positions()
        self._decoded += len(decoded)
        for field in self._settings_of:
            self._present[field] += int(np.count_nonzero(columns.present(field)))
        least = min(self._present.values(), default=self._decoded)
        if least < _LEAST_SHARE * self._decoded and len(self._known) < _MOST_FIELDS:
            examples = decoded[:: 1 + len(decoded) // _EXAMPLES]
            names = fields_of(records.table, examples, _MOST_FIELDS, lists=True)
            self._known |= dict.fromkeys(names)
