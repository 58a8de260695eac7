"""Chooses the model: `auto` for events in time order, and otherwise by a trial on the sample."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_detector.config import Settings, build_settings
from stream_detector.config.load import Tree, read_tree
from stream_detector.drafting import trial
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.series import Series, is_log_normal, season, straightening_transform
from stream_detector.engine import ScoredEvents
from stream_detector.errors import UserError
from stream_detector.text import columns

# A simpler model stays unless another's merit is this many times its own.
_CLEARLY_BETTER = 1.15
_MISFIT_SHARE = 0.002  # 200 times what a Gaussian flags of bell curves
_SEASONS = {"1d": "a daily season", "1w": "a weekly season"}
_HEADER = ["Model", "Scored", "Flagged", "Incidents", "Planted faults caught"]


class Candidate(NamedTuple):
    """Settings to try, and the kind of data that they suit."""

    suits: str
    tables: Tree
    needs_bell_curves: bool = False
    ordered: bool | None = None  # tried only on events whose order means something, or only not


def _preset(name: str) -> Tree:
    """A wheel has the presets beside this file. In a checkout, they are in config/."""
    here = Path(__file__).parent
    packaged = here / "presets" / f"{name}.toml"
    return read_tree(packaged if packaged.exists() else here.parents[1] / "config" / packaged.name)


# Simplest first. All but the first are the presets.
CANDIDATES = (
    Candidate(
        "features that scatter about steady values",
        {"model": {"kind": "multivariate"}},
        needs_bell_curves=True,
    ),
    Candidate("skewed and many-peaked metrics", _preset("metrics"), ordered=True),
    Candidate(
        "sensors whose faults are small but last",
        _preset("sensors"),
        needs_bell_curves=True,
        ordered=True,
    ),
    Candidate("records with heavy tails and no order in time", _preset("records"), ordered=False),
)


class _Entry(NamedTuple):
    """A candidate in a trial: the draft with it filled in, and the settings to try it with."""

    candidate: Candidate
    draft: Draft
    settings: Settings


def choose_model(series: Series, draft: Draft) -> tuple[Draft, list[str]]:
    """The draft with the best model in it, and a table of how each did if any was tried."""
    named = draft.get("model", "kind")
    if draft.settings().model.forecasts and (named or series.is_ordered()):
        reason = "The events are in time order, and it learns their levels, trends and routines."
        draft.propose(("model", "kind"), "auto", reason)
        return draft, []
    return _choose_by_trial(series, draft)


def _choose_by_trial(series: Series, draft: Draft) -> tuple[Draft, list[str]]:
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
    results = {i: trial.judge(entries[i].settings, series, runs[i], compared, rounds) for i in fair}
    best, why = _simplest_good(results), "No other did clearly better on the sample."
    # Odd records differ in many features and planted faults in one, which flatters a Gaussian.
    for_records = {i: v for i, v in results.items() if entries[i].candidate.ordered is False}
    misfit = runs[best].flagged[compared].mean() > _MISFIT_SHARE
    if misfit and for_records and best not in for_records and not series.is_ordered():
        best, why = _simplest_good(for_records), "A plain Gaussian flags too much of the sample."
    chosen = entries[best]
    chosen.draft.explain(("model", "kind"), f"Suits {chosen.candidate.suits}. {why}")
    rows = [_row(entries[i].settings, runs[i], results[i], i == best) for i in fair]
    return chosen.draft, columns([_HEADER, *rows])


def _simplest_good(results: dict[int, trial.TrialResult]) -> int:
    good_enough = max(result.merit for result in results.values()) / _CLEARLY_BETTER
    return next(i for i, result in results.items() if result.merit >= good_enough)


def _row(
    settings: Settings, clean: ScoredEvents, result: trial.TrialResult, chosen: bool
) -> list[str]:
    """The model goes by the words that its settings have, and its counts are those of a replay."""
    model = settings.model
    options = {"smooth": model.smooth, "scaling": model.scaling != "none", "season": model.season}
    transforms = sorted({f.transform for f in settings.features.values() if f.transform})
    name = " + ".join([model.kind, *filter(options.__getitem__, options), *transforms])
    counts = trial.was_scored(clean).sum(), clean.flagged.sum(), clean.opens.sum()
    caught = f"{result.caught} of {result.planted}"
    return [f"{name} (chosen)" if chosen else name, *(f"{number:,}" for number in counts), caught]


def _entries(series: Series, draft: Draft) -> Iterator[_Entry]:
    """Each candidate that agrees with what the user gave, and again with a season if one shows.

    One that does not need long tails evened out is tried both ways, unless they are log-normal:
    all that it would then catch besides are ordinary values. Evened out comes first, and so wins
    a tie, because its ranges grow with the level.
    """
    kind, ordered = draft.get("model", "kind"), series.is_ordered()
    candidates = [c for c in CANDIDATES if kind in (None, c.tables["model"]["kind"])]
    candidates = [c for c in candidates if kind or c.ordered in (None, ordered)]
    names = list(draft.settings().features)
    transforms = {
        name: transform
        for index, name in enumerate(names)
        if not draft.get("feature", name, "transform")
        and (transform := straightening_transform(series, index))
    }
    try_both = not all(is_log_normal(series, names.index(name)) for name in transforms)
    period = None if draft.get("model", "season") else season(series)
    periods = [None, period] if period else [None]
    for candidate in candidates or [Candidate("what was asked for", {})]:
        scales = [transforms, {}] if try_both and not candidate.needs_bell_curves else [transforms]
        for period, scale in product(periods, scales):
            filled = _fill(deepcopy(draft), candidate, scale, period)
            with suppress(UserError):  # it does not go with a setting that the user gave
                yield _Entry(candidate, filled, _for_series(filled))


def _fill(
    draft: Draft, candidate: Candidate, transforms: dict[str, str], period: str | None
) -> Draft:
    for table, values in candidate.tables.items():
        for name, value in values.items():
            draft.propose((table, name), value)
    if period:
        reason = f"The values follow {_SEASONS[period]}, by the clock of model.timezone."
        draft.propose(("model", "season"), period, reason)
    for name, transform in transforms.items():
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
    alerts = draft.get("alerts") or {}
    tree["alerts"] = {name: alerts[name] for name in ("persist", "quiet") if name in alerts}
    return build_settings(tree | {"input": {"features": list(features)}, "feature": features})
