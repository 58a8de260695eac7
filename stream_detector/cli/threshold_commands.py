"""The commands that tell a live detector something: a label, or an ε."""

import getpass
import math
import os
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING

from cyclopts import App

from stream_detector.cli.options import NO_OPTIONS, Flag, SettingsOptions
from stream_detector.cli.progress import warn
from stream_detector.errors import UserError

if TYPE_CHECKING:
    from stream_detector.config import Settings
    from stream_detector.kafka.client.cluster import Cluster
    from stream_detector.kafka.control.admin import ThresholdAdmin


def register(app: App) -> None:
    app.command(label)
    threshold = App(name="threshold", help="Show or change the ε of a live detector.")
    threshold.command(show)
    threshold.command(set_epsilon, name="set")
    threshold.command(rollback)
    app.command(threshold)


def label(id: str, verdict: str, /, *, options: SettingsOptions = NO_OPTIONS) -> None:
    """Record whether an alert was right, for `tune` to learn from.

    For example:
      stream-detector label checkout:3:1042 false --topic checkout

    Parameters
    ----------
    id
        The alert's id.
    verdict
        true for a real anomaly, false for a false alarm, or none to take a label back.
    """
    settings = _load(options)

    from stream_detector.kafka.control.labels import find_alert, write_label
    from stream_detector.tuning.labels import parse_label

    parsed = parse_label(verdict) if verdict.strip() else None
    if parsed is None or not id.strip():
        raise UserError("Give an alert's id, and then true, false or none.")
    is_right, cluster = None if math.isnan(parsed) else bool(parsed), connect(settings)
    alert = find_alert(cluster, settings, id.strip())
    if not alert and is_right is not None:
        warn(f'None of the latest alerts in "{settings.alerts_topic}" has the id {id}.')
    write_label(cluster, settings, id.strip(), is_right, alert)
    said = {True: "Recorded as a real anomaly.", False: "Recorded as a false alarm."}
    print("Label removed." if is_right is None else said[is_right])


def show(*, json: Flag = False, options: SettingsOptions = NO_OPTIONS) -> None:
    """Show the ε in force, and each change: when, by what, and on what evidence.

    For example:
      stream-detector threshold show --topic checkout

    Parameters
    ----------
    json
        Print it as JSON.
    """
    from stream_detector.cli import threshold_text

    decisions = _decisions(options)
    print((threshold_text.as_json if json else threshold_text.as_text)(decisions))


def set_epsilon(
    value: str, /, *, reason: str | None = None, options: SettingsOptions = NO_OPTIONS
) -> None:
    """Give every running copy a new ε.

    For example:
      stream-detector threshold set 1e-7 --topic checkout --reason "sale week"

    Parameters
    ----------
    value
        The new ε, such as 1e-7. It may be smaller than a float can hold, such as 1e-400.
    reason
        A note for `threshold show`.
    """
    from stream_detector.cli.threshold_text import in_force
    from stream_detector.tuning.cautions import too_loose, too_strict

    log10_epsilon = math.nan
    with suppress(InvalidOperation):
        log10_epsilon = float(Decimal(value).log10())
    if not math.isfinite(log10_epsilon):
        raise UserError(f'ε is a positive number such as 1e-7, not "{value}".')
    decisions = _decisions(options)
    if log10_epsilon >= 0 and decisions.live.on == "probability":
        raise UserError("ε is a probability, so it must be below 1, such as 1e-7.")
    before = decisions.live
    decisions.set(log10_epsilon, signed("threshold set"), {"summary": reason} if reason else {})
    print(in_force(decisions))
    if caution := too_loose(decisions.live) or too_strict(decisions.live, before):
        warn(f"{caution} `threshold rollback` takes it back.")


def rollback(*, options: SettingsOptions = NO_OPTIONS) -> None:
    """Take back the latest change of ε. Before the first change, the settings' ε applies.

    For example:
      stream-detector threshold rollback --topic checkout
    """
    from stream_detector.cli.threshold_text import in_force

    decisions = _decisions(options)
    decisions.roll_back(signed("threshold rollback"))
    print(in_force(decisions))


def connect(settings: "Settings") -> "Cluster":
    """Checks the input topic, so that a misspelling makes no new topics."""
    from stream_detector.kafka.client.cluster import Cluster

    cluster = Cluster(settings.kafka, settings.group)
    cluster.require(settings.topic)
    return cluster


def signed(command: str) -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return f"{command} ({getpass.getuser()})"
    return command


def _load(options: SettingsOptions) -> "Settings":
    """These commands need to know where the detector is, and not what it watches."""
    from stream_detector.config.load import build_settings, load_tree

    tree, source = load_tree(options.config, options.overrides(), os.environ)
    given = tree.get("input")
    topic = {"topic": given["topic"]} if isinstance(given, dict) and "topic" in given else {}
    kept = {name: tree[name] for name in ("kafka", "threshold", "alerts") if name in tree}
    return build_settings(kept | {"input": topic | {"features": ["any"]}}, source)


def _decisions(options: SettingsOptions) -> "ThresholdAdmin":
    from stream_detector.kafka.control.admin import ThresholdAdmin

    settings = _load(options)
    return ThresholdAdmin(connect(settings), settings)
