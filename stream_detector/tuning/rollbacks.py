"""A person's rollback holds against unattended changes, until a person sets an ε."""

from itertools import takewhile

from stream_detector.config import Threshold
from stream_detector.kafka.control.thresholds import (
    Basis,
    SettingsRecord,
    ThresholdHistory,
    ThresholdRecord,
)

UNATTENDED = "tune --apply"  # how such a change is signed, before the user's name


def rollback_against(new: Threshold, history: ThresholdHistory, basis: Basis) -> Threshold | None:
    """An ε that was rolled back, if `new` goes at least half as far the same way, in logs."""
    for undone in reversed(history.rolled_back):
        standing = history.standing(basis)
        if any(each.version > undone.version and _is_by_a_person(each) for each in standing):
            continue
        if not _was_made_for(undone, history, basis):
            continue
        earlier = [each.log10_epsilon for each in standing if each.version < undone.version]
        restored, refused = [basis.log10_epsilon, *earlier][-1], undone.log10_epsilon
        assert restored is not None
        assert refused is not None
        if refused != restored and (new.log10_epsilon - restored) / (refused - restored) >= 0.5:
            return Threshold(refused, basis.on, undone.version)
    return None


def _is_by_a_person(change: ThresholdRecord) -> bool:
    return change.by.partition(" (")[0] != UNATTENDED


def _was_made_for(change: ThresholdRecord, history: ThresholdHistory, basis: Basis) -> bool:
    """Settings that came later, with another model or ε, are a person's new decision."""
    before = takewhile(lambda record: record is not change, history.records)
    known = {record.basis for record in before if isinstance(record, SettingsRecord)}
    return change.names(basis) and (not known or basis in known)
