"""What a change of settings would do: the incidents that it adds and removes."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path

import numpy as np

from stream_detector.config import Settings, show_epsilon
from stream_detector.config.load import build_settings, load_tree
from stream_detector.errors import UserError
from stream_detector.history.history import History
from stream_detector.history.incident_log import IncidentLog, LoggedIncident
from stream_detector.history.summary import Summary
from stream_detector.text import count, printable

_LISTED = 50


def load_other(
    path: Path, settings: Settings, base: Path | None, overrides: Iterable[tuple[str, object]]
) -> Settings:
    """What the file says wins over the overrides. One without features is laid over `base`."""
    own, _ = load_tree(path)
    changes = [*overrides, *_flatten(own)]
    tree, _ = load_tree(path, changes, os.environ)
    if not isinstance(tree.get("input"), dict) or "features" not in tree["input"]:
        tree, _ = load_tree(base, changes, os.environ)
    topic, given = settings.input.topic, tree.get("input")
    if topic and isinstance(given, dict) and given.setdefault("topic", topic) != topic:
        raise UserError(f"{path} names another input.topic; a comparison needs the same events.")
    return build_settings(tree, str(path))


def _flatten(tree: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in tree.items():
        if isinstance(value, dict) and prefix in ("", "feature."):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def compare_with(other: Settings, name: str, history: History, summary: Summary) -> str:
    """Replays `history` again under `other`. Incidents that overlap on one key are the same."""
    summary.shards.release()
    shards, before, after = history.shards(other), summary.log, IncidentLog(other)
    history.replay(shards, [after])
    old, new = before.worst(), after.worst()
    same_keys = before.settings.input.key == after.settings.input.key
    added, removed = _unmatched(new, old, same_keys), _unmatched(old, new, same_keys)
    changed = ", ".join(_differences(before.settings, after.settings)) or "no setting"
    lines = [
        f"{name} changes {changed}.",
        f"At ε = {show_epsilon(shards.threshold)} it has {count(len(new), 'incident')} "
        f"in place of {len(old):,}: {len(added):,} added, {len(removed):,} removed.",
    ]
    if len(new) - len(added) != len(old) - len(removed):
        lines.append(f"The other {len(old) - len(removed):,} become {len(new) - len(added):,}.")
    for title, entries in (("Added", added), ("Removed", removed)):
        if entries:
            lines += ["", f"{title}, worst first:"]
        lines += [line for entry in entries[:_LISTED] for line in entry.lines()]
        if len(entries) > _LISTED:
            lines.append(f"  and {len(entries) - _LISTED:,} more")
    return "\n".join([summary.text(worst=0), "", *map(printable, lines)])


def _unmatched(
    entries: list[LoggedIncident], others: list[LoggedIncident], same_keys: bool
) -> list[LoggedIncident]:
    spans = defaultdict(list)
    for other in others:
        spans[same_keys and other.alert.key].append((other.start, other.end))
    reach = {}
    for key, listed in spans.items():
        starts, ends = np.array(sorted(listed)).T
        reach[key] = starts.copy(), np.maximum.accumulate(ends)
    earliest = _earliest_counterparts(entries)

    def overlaps(entry: LoggedIncident) -> bool:
        starts, ends = reach.get(same_keys and entry.alert.key, np.empty((2, 0)))
        begun = starts.searchsorted(entry.end, "right")
        if not begun or starts[begun - 1] < earliest.get(entry.id, -math.inf):
            return False
        return bool(ends[begun - 1] >= entry.start)

    return [entry for entry in entries if not overlaps(entry)]


def _earliest_counterparts(entries: list[LoggedIncident]) -> dict[str, float]:
    """For each incident that opened during another, how early its counterpart may have opened.

    That is halfway between the two, or the older one's counterpart would be taken for it too.
    """
    earliest = {}
    still_open: dict[str, list[LoggedIncident]] = defaultdict(list)
    for entry in sorted(entries, key=attrgetter("start")):
        older = [each for each in still_open[entry.alert.key] if each.end >= entry.start]
        if older:
            earliest[entry.id] = (older[-1].start + entry.start) / 2
        still_open[entry.alert.key] = [*older, entry]
    return earliest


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
