"""Gathers the report. One pass finds the worst incidents; a second follows only their keys."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_detector.config import Settings, Threshold, show_epsilon
from stream_detector.events.texts import show_key
from stream_detector.events.times.iso import format_time
from stream_detector.history.history import History
from stream_detector.history.incident_log import LoggedIncident
from stream_detector.history.replay import Sink
from stream_detector.history.shards import Shards
from stream_detector.history.summary import Summary, unit_of
from stream_detector.pipeline import Mode
from stream_detector.report.against_epsilon import LevelCounts, tuning_charts
from stream_detector.report.contours import contour_chart, shows_epsilon
from stream_detector.report.gaussianity import check_shape
from stream_detector.report.over_time import close_up, key_charts
from stream_detector.report.tracks import RECENT, Tracks
from stream_detector.text import count, printable, show_score
from stream_detector.tuning import text
from stream_detector.tuning.labels import Labels
from stream_detector.tuning.tune import Goal, Tuning

CLOSE_UPS, LISTED, KEYS, FEATURES, SHAPES = 6, 100, 8, 8, 36


def make_report(
    history: History,
    summary: Summary,
    sinks: Sequence[Sink] = (),
    tuning: Tuning | None = None,
    goal: Goal | None = None,
) -> bytes:
    """Replays through `summary.shards`. `sinks` are given that pass too."""
    settings, threshold = summary.shards.settings, summary.shards.threshold
    levels = LevelCounts(threshold.on)
    history.replay(summary.shards, [summary, levels, *sinks])
    worst = summary.log.worst(LISTED)
    keys = _chosen_keys(worst, summary.shards)
    summary.shards.release()
    tracks = Tracks(settings, keys, worst[:CLOSE_UPS])
    # Keys affect each other only through the windows' clock and through eviction.
    apart = not (settings.input.window or summary.evicted)
    shards = history.shards(settings, threshold, True, tracks.wants if apart else None)
    history.replay(shards, [tracks], Mode.QUIET)
    keys = [key for key in keys if key in tracks.by_key]
    labels = goal.target if goal and isinstance(goal.target, Labels) else Labels()
    samples = [tracks.by_key[key].sample for key in keys]
    # A model that forecasts has no fixed distribution to draw, or to compare a feature's with.
    has_shape = bool(samples) and not settings.model.forecasts
    shown = _by_blame(settings, worst)[:SHAPES] if has_shape else []
    contours = _contours(shards, tracks, keys, worst) if has_shape else None
    shards.release()
    by_chance = threshold.on == "probability" and not settings.model.forecasts
    template = _environment().get_template("report.html")
    page = template.render(
        name=history.name,
        settings=settings,
        unit=unit_of(settings),
        threshold=threshold,
        summary=summary,
        incidents=[_incident(entry, settings, tracks, keys) for entry in worst],
        keys=[_key(key, settings, threshold, tracks, worst, labels) for key in keys],
        scores=levels.chart(threshold, alone=not contours, by_chance=by_chance),
        by_chance=by_chance,
        tuning=tuning and _tuning(tuning),
        contours=contours,
        shapes=[check_shape(settings, j, samples) for j in sorted(shown)],
    )
    return page.encode(errors="backslashreplace")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": count,
        "digits": "{:,}".format,
        "epsilon": show_epsilon,
        "printable": printable,
    }
    return environment


def _chosen_keys(worst: list[LoggedIncident], shards: Shards) -> list[str]:
    """Those with the worst incidents, and then the first that were seen."""
    chosen: dict[str, None] = {}
    seen = (engine.keys for engine in shards.engines)
    for key in chain((entry.alert.notice.key for entry in worst), *seen):
        chosen[key] = None
        if len(chosen) == KEYS:
            break
    return list(chosen)


def _by_blame(settings: Settings, entries: list[LoggedIncident]) -> list[int]:
    """The features' indices, the most blamed first."""
    blame: Counter[str] = Counter()
    for entry in entries:
        blame.update({f["name"]: f["share"] for f in entry.alert.fields["features"]})
    names = settings.input.features
    return sorted(range(len(names)), key=lambda j: -blame[names[j]])


def _incident(
    entry: LoggedIncident, settings: Settings, tracks: Tracks, keys: list[str]
) -> dict[str, Any]:
    fields, key = entry.alert.fields, entry.alert.notice.key
    j, rows = _by_blame(settings, [entry])[0], tracks.close_ups.get(entry.id)
    return {
        "id": entry.id,
        "key": entry.alert.key,
        "anchor": keys.index(key) if key in keys else None,
        "opened": f"{format_time(entry.opened) or '':.19}".replace("T", " "),
        "score": show_score(fields["score"]),
        "events": entry.events,
        "summary": fields["summary"],
        "chart": rows and close_up(rows, settings.input.features[j], j, len(tracks.close_ups) == 1),
    }


def _key(
    key: str,
    settings: Settings,
    threshold: Threshold,
    tracks: Tracks,
    worst: list[LoggedIncident],
    labels: Labels,
) -> dict[str, Any]:
    track, name = tracks.by_key[key], show_key(key)
    own = [entry for entry in worst if entry.alert.notice.key == key]
    features = {j: settings.input.features[j] for j in sorted(_by_blame(settings, own)[:FEATURES])}
    windows = [
        (s.start, s.end) for s, fault in labels.windows.items() if fault and s.key in (None, name)
    ]
    return {
        "name": name,
        "track": track,
        "labelled": bool(windows),
        "charts": key_charts(track.outline, features, threshold, windows[:200]),
    }


def _tuning(tuning: Tuning) -> dict[str, Any]:
    return {
        "verdict": text.verdict(tuning),
        "cautions": text.cautions(tuning),
        "table": text.table(tuning),
        "remarks": list(text.remarks(tuning)),
        "charts": tuning_charts(tuning),
        "beta": getattr(tuning.fit, "beta", None),
    }


def _contours(
    shards: Shards, tracks: Tracks, keys: list[str], worst: list[LoggedIncident]
) -> dict[str, Any] | None:
    """For the first key whose model is warm."""
    settings = shards.settings
    for engine in shards.engines if len(settings.input.features) > 1 else ():
        for key in filter(engine.keys.__contains__, keys):
            own = [entry for entry in worst if entry.alert.notice.key == key]
            track, order = tracks.by_key[key], _by_blame(settings, own)
            if chart := contour_chart(engine, key, track, order, settings):
                return {
                    "key": show_key(key),
                    "chart": chart,
                    "recent": RECENT,
                    "epsilon": shows_epsilon(settings),
                }
    return None
