"""Chooses the model: `auto` for events in time order, and the `records` preset for other rows."""

from pathlib import Path

from stream_detector.config.load import Tree, read_tree
from stream_detector.drafting.draft import Draft
from stream_detector.drafting.features import listed
from stream_detector.drafting.series import Series, straightening_transform, wanders
from stream_detector.errors import UserError


def choose_model(series: Series, draft: Draft) -> None:
    named, model = draft.get("model", "kind"), draft.settings().model
    if not (named or series.is_ordered()) and _propose_preset("records", draft):
        reason = "The rows have no order in time, so this is the records preset."
        draft.explain(("model", "kind"), f"{reason} Choose its epsilon with `tune`.")
    elif model.forecasts:
        reason = "It learns each key's levels, trends and routines."
        draft.propose(("model", "kind"), "auto", reason)
        _mention_sensors(series, draft)
    else:
        draft.propose(("model", "kind"), model.kind, "The settings that were given need it.")
        if model.kind == "mixture":
            _propose_preset("metrics", draft)
        _propose_transforms(series, draft)


def _preset(name: str) -> Tree:
    """A wheel has the presets beside this file. In a checkout, they are in config/."""
    here = Path(__file__).parent
    packaged = here / "presets" / f"{name}.toml"
    return read_tree(packaged if packaged.exists() else here.parents[1] / "config" / packaged.name)


def _preset_settings(name: str) -> list[tuple[tuple[str, str], object]]:
    tables = _preset(name).items()
    return [((table, key), value) for table, values in tables for key, value in values.items()]


def _propose_preset(name: str, draft: Draft) -> bool:
    """False, with nothing proposed, if it does not go with a setting that the user gave."""
    for target in (draft.overridden([]), draft):  # a copy first
        for place, value in _preset_settings(name):
            target.propose(place, value)
        try:
            target.settings()
        except UserError:
            return False
    return True


def _mention_sensors(series: Series, draft: Draft) -> None:
    names = list(draft.settings().input.features)
    wandering = [name for index, name in enumerate(names) if wanders(series, index)]
    if 4 * len(wandering) >= len(names):
        preset = (f"{'.'.join(place)} = {value!r}" for place, value in _preset_settings("sensors"))
        draft.notes.append(
            f"The readings of {listed(wandering)} wander. If they come from physical sensors "
            f"whose faults are small but last, try the sensors preset: {', '.join(preset)}."
        )


def _propose_transforms(series: Series, draft: Draft) -> None:
    for index, name in enumerate(draft.settings().input.features):
        if transform := straightening_transform(series, index):
            reason = "Its upper tail is long, and this evens it out."
            draft.propose(("feature", name, "transform"), transform, reason)
