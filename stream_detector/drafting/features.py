"""Tells measurements from ids, labels and codes, and says how each is to be read."""

import re
from collections import defaultdict

import numpy as np

from stream_detector.arrays import Flags, Ints
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import MOSTLY, Field, steps_within
from stream_detector.errors import UserError
from stream_detector.events.series_kinds import SeriesKind, SeriesKinds
from stream_detector.events.texts import to_text

MOST_FEATURES = 64
_IDS = (
    "id uuid idx seq seqno seqnum sequence offset partition pid ppid tid uid gid inode port sport "
    "dport zip zipcode postcode version row unnamed no nr invoice serial sku phone lsn scn lineno"
)
_ID_NAMES = re.compile(
    r"(user|order|session|customer|device|product|event|request|trace|tx|thread|proc|process) ?id$"
    r"|(invoice|order|serial|account|ticket|receipt|line|seq|sequence|port|phone|part|build|block"
    r"|customer|transaction|record|document) ?(number|num|no)$"
    r"|(log|file|wal) ?pos(ition)?$|^(index|thread|line|number|(orig|resp) p)$"
)
_LABELS = "label labels anomaly anomalous outlier fraud attack class target changepoint"
_CODES = "code status substatus type category year month weekday errno rcode qtype qclass"
_CODES_IF_FEW = "state mode severity priority facility flags proto protocol"
_CODES_IF_ALONE = ["day"], ["hour"], ["minute"]
_WITH_UNIT = re.compile(
    r"[-+]?\d[\d.,]* ?([nuµμm]?s|mins?|hours?|days?|[kKMGT]i?B|[kKMGT]|B|[kKMG]?bps|°[CF]"
    r"|[km]?[WVA]|kWh|[kMG]?Hz|[hk]?Pa|bar|rpm|ppm|dBm?|[kcm]?m|k?g|[a-zA-Z]+/[sh])"
)
_FLAG = "true or false"
_NAMES_SHOWN = 12


def why_not_measured(field: Field) -> str | None:
    if not field.is_number:
        if _has_units(field):
            return "numbers with a unit in each cell: export them unformatted, in one unit"
        return "not numbers" if len(field.examples) else "empty"
    if field.is_collectors:
        return "the collector's own"
    values = field.present
    lowest, highest = values.min(), values.max()
    if len(values) < 0.02 * len(field.numbers):
        return "nearly always missing"
    if field.is_whole:
        numbered = len(values) > 10 and (np.diff(values) == 1).mean() > 0.99
        if field.ends_in(_IDS) or numbered or _ID_NAMES.search(" ".join(field.words)):
            return "ids"
        if field.ends_in(_LABELS) and len(np.unique(values)) <= 20:
            return "labels"
        few = len(np.unique(values)) <= 12 and (
            field.ends_in(_CODES_IF_FEW) or field.words == ["level"]
        )
        if few or field.ends_in(_CODES) or field.words in _CODES_IF_ALONE:
            return "codes"
        if (lowest, highest) == (0, 1):
            return _FLAG
    # Zero is kept: a count of errors is zero until it matters.
    return "constant" if lowest == highest != 0 else None


def _has_units(field: Field) -> bool:
    found = [bool(_WITH_UNIT.fullmatch(to_text(value).strip())) for value in field.examples]
    return bool(found and np.mean(found) >= MOSTLY)


def choose_features(fields: list[Field], keys: Ints, draft: Draft) -> list[Field]:
    """Proposes nothing yet: for raw requests, the features are made from these."""
    chosen: list[Field] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for field in fields:
        why = why_not_measured(field)
        if why is None and field.present.any():
            later, earlier = steps_within(keys, field.numbers)
            why = "constant for each key" if len(later) and (later == earlier).all() else None
        if why is None and len(chosen) == MOST_FEATURES:
            why = f"past the first {MOST_FEATURES}"
        if why:
            left_out[why].append(field.name)
        else:
            chosen.append(field)
    if left_out:
        groups = (f"{listed(names)} ({why})" for why, names in left_out.items())
        draft.notes.append(f"Left out: {'; '.join(groups)}.")
    return chosen


def nothing_to_watch(draft: Draft) -> UserError:
    advice = "Name the fields to watch with --features."
    return UserError(" ".join(["No field looks like a measurement.", *draft.notes, advice]))


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(name[:60] for name in names[:_NAMES_SHOWN]) + more


def without_fillers(field: Field) -> dict[str, list[str]]:
    """A `where` that passes only the field's real readings."""
    return {field.name: [f"!= {to_text(filler)}" for filler in field.fillers]}


def propose_reading(fields: list[Field], keys: Ints, timed: bool, draft: Draft) -> None:
    """For fillers, for counters, and for what only falls, as a battery's charge does."""
    kinds = SeriesKinds(draft.settings().input).of([field.name for field in fields])
    for field, kind in zip(fields, kinds, strict=True):
        if field.fillers:
            reason = "Far from all the readings, this looks like a filler that stands for none."
            draft.propose(("feature", field.name, "where"), without_fillers(field), reason)
        later, earlier = steps_within(keys, field.numbers)
        rises, falls = later > earlier, later < earlier
        if _counts_up(field, keys):
            if kind == SeriesKind.GAUGE:
                draft.notes.append(
                    f'"{field.name}" only rises, but by its name it is a level. '
                    'If it is a counter, give it transform = "rate".'
                )
                continue
            transform, what = ("rate", "each second") if timed else ("diff", "at each event")
            reason = f"A counter: what matters is how much it grows {what}."
            draft.propose(("feature", field.name, "transform"), transform, reason)
        elif _is_one_way(falls, rises) and falls.mean() < 0.1:
            step = float(np.median((earlier - later)[falls]))
            reason = f"It runs down in rare steps of {step:g}, and a step or two is no news."
            draft.propose(("feature", field.name, "min_change"), float(f"{3 * step:.3g}"), reason)


def _counts_up(field: Field, keys: Ints) -> bool:
    """Whether it only rises, apart from restarts and from a meter's stray readings of 0."""
    later, earlier = steps_within(keys, np.where(field.numbers == 0, np.nan, field.numbers))
    rises, falls = later > earlier, later < earlier
    restarts = falls & (later <= earlier / 2)
    one_way = _is_one_way(rises, falls) and field.present.min() >= 0
    return bool(one_way and restarts.sum() >= 0.9 * falls.sum())


def _is_one_way(onward: Flags, back: Flags) -> bool:
    return bool(onward.sum() >= 20 and back.sum() <= 0.02 * onward.sum())
