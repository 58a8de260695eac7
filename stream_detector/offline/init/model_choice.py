"""Chooses the model by trying each candidate on the sample."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from stream_detector.config import Settings, build_settings
from stream_detector.errors import UserError
from stream_detector.offline.init import trial
from stream_detector.offline.init.candidates import CANDIDATES, Candidate
from stream_detector.offline.init.draft import Draft
from stream_detector.offline.init.series import Series, season, straightening_transform

# A simpler model stays unless another's merit is this many times its own.
_CLEARLY_BETTER = 1.15
_MISFIT_SHARE = 0.002  # 200 times what the default flags of bell curves
_SEASONS = {"1d": "a daily season", "1w": "a weekly season"}


class _Entry(NamedTuple):
    name: str
    suits: str
    draft: Draft
    settings: Settings


def choose_model(series: Series, draft: Draft) -> tuple[Draft, list[str]]:
    """The draft with the best model in it, and a table of how each did."""
    entries = list(_entries(series, draft))
    runs = [trial.run(entry.settings, series) for entry in entries]
    warm = list(map(trial.was_scored, runs))
    most = max(flags.sum() for flags in warm)
    fair = [i for i, flags in enumerate(warm) if flags.sum() >= 0.4 * most]
    compared = np.logical_and.reduce([warm[i] for i in fair])
    rounds = list(trial.plant(series, compared))
    if sum(len(planted.faults) for planted in rounds) < 10:
        entries[0].draft.notes.append("The sample is too short to compare models on.")
        return entries[0].draft, []
    verdicts = {
        i: trial.judge(entries[i].settings, series, runs[i], compared, rounds) for i in fair
    }
    good_enough = max(verdict.merit for verdict in verdicts.values()) / _CLEARLY_BETTER
    best = next(i for i in fair if verdicts[i].merit >= good_enough)
    why = "No other did clearly better on the sample."
    # Odd records differ in many features and planted faults in one, which flatters the default.
    misfit = verdicts[best].flagged > _MISFIT_SHARE * compared.sum()
    if misfit and best != fair[-1] and not series.is_ordered():
        best, why = fair[-1], "The default flags too much of the sample to fit it."
    chosen = entries[best]
    chosen.draft.explain(("model", "kind"), f"Suits {chosen.suits}. {why}")
    return chosen.draft, _table({entries[i].name: v for i, v in verdicts.items()}, chosen.name)


def _table(verdicts: dict[str, trial.Verdict], chosen: str) -> list[str]:
    rows = [("Model", "planted faults caught", "incidents without them", "flagged")]
    for name, (caught, planted, incidents, flagged, _) in verdicts.items():
        marked = f"{name} (chosen)" if name == chosen else name
        rows.append((marked, f"{caught} of {planted}", f"{incidents:,}", f"{flagged:,}"))
    width = max(len(row[0]) for row in rows)
    return [f"{a:<{width}}  {b:>21}  {c:>22}  {d:>7}" for a, b, c, d in rows]


def _entries(series: Series, draft: Draft) -> Iterator[_Entry]:
    """Each candidate that agrees with what the user gave, and again with a season if one shows."""
    kind, ordered = draft.get("model", "kind"), series.is_ordered()
    candidates = [c for c in CANDIDATES if kind in (None, c.tables["model"]["kind"])]
    candidates = [c for c in candidates if kind or c.ordered in (None, ordered)]
    transforms = {
        name: straightening_transform(series, index)
        for index, name in enumerate(draft.settings().features)
    }
    period = None if draft.get("model", "season") else season(series)
    periods = [None, period] if period else [None]
    for candidate in candidates or [Candidate(kind, "what was asked for", {})]:
        for period in periods:
            filled = _fill(draft.copy(), candidate, transforms, period)
            name = f"{candidate.name}, with {_SEASONS[period]}" if period else candidate.name
            with suppress(UserError):  # it does not go with a setting that the user gave
                yield _Entry(name, candidate.suits, filled, _for_series(filled))


def _fill(
    draft: Draft, candidate: Candidate, transforms: dict[str, str | None], period: str | None
) -> Draft:
    for table, values in candidate.tables.items():
        for name, value in values.items():
            draft.propose((table, name), value)
    if period:
        reason = f"The values follow {_SEASONS[period]}, by the clock of model.timezone."
        draft.propose(("model", "season"), period, reason)
    for name, transform in transforms.items():
        if transform and candidate.needs_bell_curves:
            reason = "Its upper tail is long, and this evens it out."
            draft.propose(("feature", name, "transform"), transform, reason)
    return draft


def _for_series(draft: Draft) -> Settings:
    """The series has been filtered, summed up and differenced already, so that is left out."""
    features = {
        name: {
            setting: value
            for setting, value in (draft.get("feature", name) or {}).items()
            if setting in ("direction", "min_change") or value in ("log", "asinh")
        }
        for name in draft.settings().features
    }
    tree = {table: draft.get(table) or {} for table in ("model", "threshold")}
    return build_settings(tree | {"input": {"features": list(features)}, "feature": features})
