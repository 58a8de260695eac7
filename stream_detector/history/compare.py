"""What a change of settings would do: the incidents that it adds and removes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from stream_detector.config import Settings, Threshold, show_epsilon
from stream_detector.config.load import build_settings, load_tree
from stream_detector.errors import UserError
from stream_detector.history.incident_log import Entry, IncidentLog
from stream_detector.text import count, printable

_LISTED = 50


def load_other(
    path: Path,
    settings: Settings,
    base: Path | None,
    overrides: Iterable[tuple[str, object]],
    environment: Mapping[str, str],
) -> Settings:
    """What the file says wins over the overrides. One without features is laid over `base`."""
    own, _ = load_tree(path)
    changes = [*overrides, *_flatten(own)]
    tree, _ = load_tree(path, changes, environment)
    if not isinstance(tree.get("input"), dict) or "features" not in tree["input"]:
        tree, _ = load_tree(base, changes, environment)
    topic = settings.input.topic
    if (
        topic
        and isinstance(tree.get("input"), dict)
        and tree["input"].setdefault("topic", topic) != topic
    ):
        raise UserError(f"{path} names another input.topic; a comparison needs the same events.")
    return build_settings(tree, str(path))


def _flatten(tree: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in tree.items():
        if isinstance(value, dict) and prefix in ("", "feature."):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def comparison(before: IncidentLog, after: IncidentLog, name: str, threshold: Threshold) -> str:
    """Two incidents are the same if they overlap on one key. `threshold` is that of `after`."""
    old, new = before.worst(), after.worst()
    same_keys = before.settings.input.key == after.settings.input.key
    added, removed = _unmatched(new, old, same_keys), _unmatched(old, new, same_keys)
    changed = ", ".join(_differences(before.settings, after.settings)) or "no setting"
    lines = [
        f"{name} changes {changed}.",
        f"At ε = {show_epsilon(threshold)} it has {count(len(new), 'incident')} in place of "
        f"{len(old):,}: {len(added):,} added, {len(removed):,} removed.",
    ]
    if len(new) - len(added) != len(old) - len(removed):
        lines.append(f"The other {len(old) - len(removed):,} become {len(new) - len(added):,}.")
    for title, entries in (("Added", added), ("Removed", removed)):
        lines += ["", f"{title}, worst first:"] * bool(entries)
        lines += [line for entry in entries[:_LISTED] for line in entry.lines()]
        lines += [f"  and {len(entries) - _LISTED:,} more"] * (len(entries) > _LISTED)
    return "\n".join(map(printable, lines))


def _unmatched(entries: list[Entry], others: list[Entry], same_keys: bool) -> list[Entry]:
    spans = defaultdict(list)
    for other in others:
        spans[same_keys and other.alert.key].append((other.start, other.end))
    reach = {}
    for key, listed in spans.items():
        starts, ends = np.array(sorted(listed)).T
        reach[key] = starts.copy(), np.maximum.accumulate(ends)

    def overlaps(entry: Entry) -> bool:
        starts, ends = reach.get(same_keys and entry.alert.key, np.empty((2, 0)))
        begun = starts.searchsorted(entry.end, "right")
        return bool(begun and ends[begun - 1] >= entry.start)

    return [entry for entry in entries if not overlaps(entry)]


def _differences(before: Settings, after: Settings) -> Iterator[str]:
    """Names alone, since a value may be a secret."""
    for section in ("input", "model", "alerts"):
        old, new = dict(getattr(before, section)), dict(getattr(after, section))
        yield from (f"{section}.{name}" for name in old if old[name] != new[name])
    for name, feature in before.features.items():
        if after.features.get(name, feature) != feature:
            yield f"feature.{name}"
    if before.threshold.initial != after.threshold.initial:
        yield "threshold"
