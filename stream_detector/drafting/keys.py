"""Finds the fields that tell one source of events from another."""

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config.input import RECORD_KEY
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.fields import Field, ranks
from stream_detector.text import count

_SOURCES = (
    "host hostname server node instance pod container device sensor machine station meter "
    "service app route endpoint series metric symbol key"
)
_TAGS = "id name no number"
# These say what became of an event, so a model for each value would make faults look normal.
OUTCOMES = (
    "label labels anomaly anomalous outlier fault faulty fraud attack class target changepoint "
    "status state level severity result outcome error code message msg reason alarm alert failure"
)
_MOST_PARTS = 3
_WARM = 100
_WORTHWHILE = 0.15
_FEATURES_COMPARED = 32


def choose_key(
    fields: list[Field], measured: list[Field], times: Floats | None, draft: Draft
) -> None:
    """Adds fields to the key while each tells much about the measurements or the times."""
    if draft.get("input", "key") is not None:
        return
    candidates = [field for field in fields if _may_be_key(field)]
    ranked = {field.name: ranks(field.numbers) for field in measured[:_FEATURES_COMPARED]}
    keys = np.zeros(len(fields[0].column), np.int64)
    chosen: list[str] = []
    reasons: dict[str, None] = {}
    while len(chosen) < _MOST_PARTS:
        merits = {}
        for field in candidates:
            others = [values for name, values in ranked.items() if name != field.name]
            merits[field] = _merits(field, keys, others, times)
        best = max(merits, key=lambda field: round(sum(merits[field].values()), 2), default=None)
        if best is None or sum(merits[best].values()) < _WORTHWHILE:
            break
        reasons |= {reason: None for reason, merit in merits[best].items() if merit >= 0.05}
        chosen.append(best.name)
        candidates.remove(best)
        ranked.pop(best.name, None)
        keys = combine(keys, best.codes)
    if chosen:
        each = f"One model for each of its {count(int(keys.max()) + 1, 'value')}"
        draft.propose(("input", "key"), chosen, f"{each}: {'; '.join(reasons)}.")


def combine(keys: Ints, codes: Ints) -> Ints:
    return np.unique(keys * (codes.max() + 1) + codes, return_inverse=True)[1]


def _names_a_source(field: Field) -> bool:
    words = field.words[:-1] if field.ends_in(_TAGS) else field.words
    return bool(words) and words[-1] in _SOURCES.split() and field.name != RECORD_KEY


def _may_be_key(field: Field) -> bool:
    named = _names_a_source(field) or field.ends_in(_TAGS) or field.name == RECORD_KEY
    if field.ends_in(OUTCOMES) or (field.is_number and not (named and field.is_whole)):
        return False
    if field.is_collectors and not _names_a_source(field):
        return False
    if field.is_number and not field.ends_in(_TAGS) and any(map(str.isdigit, field.name)):
        return False  # sensor1 is a reading, where sensor and sensor_id are not
    return bool((field.codes > 0).mean() >= 0.99 and field.codes.max() <= len(field.codes) / 3)


def _merits(
    field: Field, keys: Ints, ranked: list[Floats], times: Floats | None
) -> dict[str, float]:
    """What is gained by adding `field` to `keys`, for each reason."""
    finer = combine(keys, field.codes)
    sizes = np.bincount(finer)
    if finer.max() == keys.max() and finer.max() > 0:
        return {}
    source = _names_a_source(field) and (not field.is_number or field.ends_in(_TAGS))
    apart = 0.0 if times is None else _duplicate_share(keys, times) - _duplicate_share(finer, times)
    regular = times is not None and apart > 0.3 and _duplicate_share(finer, times) < 0.01
    # A fleet that reports in rounds will warm up in time. Customers who come once will not.
    if sizes[sizes > _WARM].sum() < 0.3 * len(keys) and not (source or regular):
        return {}
    if len(sizes) > len(keys) / 3:
        return {}
    gains = [1 - _variance_within(finer, v) / _variance_within(keys, v) for v in ranked]
    return {
        "the name suggests a source": 0.2 if source else 0.0,
        "each reports once at a time": apart if regular else 0.0,
        "their measurements differ": (max(gains) + float(np.mean(gains))) / 2 if gains else 0.0,
    }


def _duplicate_share(keys: Ints, times: Floats) -> float:
    """The share of events with the key and time of another."""
    moments = np.unique(times, return_inverse=True)[1]
    return 1 - (int(combine(keys, moments).max()) + 1) / len(keys)


def _variance_within(keys: Ints, values: Floats) -> float:
    """The variance within keys, without bias, so that many small keys gain nothing by chance."""
    present = ~np.isnan(values)
    keys, values = keys[present], values[present]
    sizes = np.bincount(keys)
    means = np.bincount(keys, values) / np.maximum(sizes, 1)
    freedom = len(values) - np.count_nonzero(sizes)
    return float(((values - means[keys]) ** 2).sum() / max(1, freedom)) + 1e-9
