"""Tells measurements from ids, labels and codes, and finds those that move one way."""

from collections import defaultdict

import numpy as np

from stream_detector.arrays import Flags, Ints
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import Field, steps_within
from stream_detector.errors import UserError

MOST_FEATURES = 64
_IDS = "id uuid idx seq sequence offset partition pid port zip zipcode postcode version row unnamed"
_LABELS = "label labels anomaly anomalous outlier fraud attack class target changepoint"
_CODES = "code status type category year month weekday"
_FLAG = "true or false"
_NAMES_SHOWN = 12


def why_not_measured(field: Field) -> str | None:
    if not field.is_number:
        return "not numbers" if len(field.examples) else "empty"
    values = field.present
    lowest, highest = values.min(), values.max()
    if len(values) < 0.02 * len(field.numbers):
        return "nearly always missing"
    if field.is_whole:
        numbered = len(values) > 10 and (np.diff(values) == 1).mean() > 0.99
        if field.ends_in(_IDS) or numbered or field.words == ["index"]:
            return "ids"
        if field.ends_in(_LABELS) and len(np.unique(values)) <= 20:
            return "labels"
        if field.ends_in(_CODES):
            return "codes"
        if (lowest, highest) == (0, 1):
            return _FLAG
    # Zero is kept: a count of errors is zero until it matters.
    return "constant" if lowest == highest != 0 else None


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


def propose_one_way(fields: list[Field], keys: Ints, timed: bool, draft: Draft) -> None:
    """For what only rises, as a counter does, or only falls, as a battery's charge does."""
    for field in fields:
        later, earlier = steps_within(keys, field.numbers)
        rises, falls = later > earlier, later < earlier
        restarts = falls & (later <= earlier / 2)
        counts = _is_one_way(rises, falls) and field.present.min() >= 0
        if counts and restarts.sum() >= 0.9 * falls.sum():
            transform, what = ("rate", "each second") if timed else ("diff", "at each event")
            reason = f"A counter: what matters is how much it grows {what}."
            draft.propose(("feature", field.name, "transform"), transform, reason)
        elif _is_one_way(falls, rises) and falls.mean() < 0.1:
            step = float(np.median((earlier - later)[falls]))
            reason = f"It runs down in rare steps of {step:g}, and a step or two is no news."
            draft.propose(("feature", field.name, "min_change"), float(f"{3 * step:.3g}"), reason)


def _is_one_way(onward: Flags, back: Flags) -> bool:
    return bool(onward.sum() >= 20 and back.sum() <= 0.02 * onward.sum())
