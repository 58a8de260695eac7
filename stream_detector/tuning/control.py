"""`threshold`: the commands that show and change a running detector's ε."""

import getpass
import math
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import msgspec

from stream_detector.config import Settings, Threshold, show_epsilon
from stream_detector.errors import UserError
from stream_detector.events.times.iso import format_time
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.kafka.control.admin import ThresholdAdmin
from stream_detector.kafka.control.thresholds import (
    SettingsRecord,
    ThresholdHistory,
    ThresholdRecord,
)
from stream_detector.terminal import warn
from stream_detector.text import columns, printable
from stream_detector.tuning.cautions import cautions_about


def connect(settings: Settings) -> Cluster:
    """Checks the input topic, so that a misspelling makes no new topics."""
    cluster = Cluster(settings.kafka, settings.group)
    cluster.require(settings.topic)
    return cluster


def signed(command: str) -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return f"{command} ({getpass.getuser()})"
    return command


def parse_epsilon(text: str) -> float:
    """Its log10, because ε may be smaller than a float can hold."""
    with suppress(InvalidOperation):
        if math.isfinite(log10_epsilon := float(Decimal(text).log10())):
            return log10_epsilon
    raise UserError(f'ε is a positive number such as 1e-7, not "{text}".')


def set_threshold(log10_epsilon: float, settings: Settings, reason: str | None) -> None:
    admin = ThresholdAdmin(connect(settings), settings)
    if log10_epsilon >= 0 and admin.live.on == "probability":
        raise UserError("ε is a probability, so it must be below 1, such as 1e-7.")
    before = admin.live
    admin.set(log10_epsilon, signed("threshold set"), {"summary": reason} if reason else {})
    print(_in_force(admin))
    if caution := next(cautions_about(admin.live, before), None):
        warn(f"{caution} `threshold rollback` takes it back.")


def roll_back(settings: Settings) -> str:
    admin = ThresholdAdmin(connect(settings), settings)
    admin.roll_back(signed("threshold rollback"))
    return _in_force(admin)


def show_history(settings: Settings, json: bool) -> str:
    admin = ThresholdAdmin(connect(settings), settings)
    live, history = admin.live, admin.history
    if json:
        shown = {"epsilon": live.epsilon, **live._asdict(), "history": history.records}
        return msgspec.json.encode(shown).decode()
    lines = [_in_force(admin)]
    if rows := [_row(record, history) for record in reversed(history.records)]:
        lines += ["", *columns([["Version", "When", "ε", "State", "By", "Evidence"], *rows])]
    return "\n".join(map(printable, lines))


def _in_force(admin: ThresholdAdmin) -> str:
    live = admin.live
    origin = f"version {live.version}" if live.version else "the settings"
    sentence = f"ε is {show_epsilon(live)}, a {live.on}, from {origin}."
    if admin.history.settings is None:
        sentence += f' No detector has started in the group "{admin.group}".'
    return sentence


def _row(record: SettingsRecord | ThresholdRecord, history: ThresholdHistory) -> list[str]:
    when = f"{format_time(record.time) or '':.19}Z"
    if isinstance(record, SettingsRecord):
        state = "in force" if record is history.settings and not history.standing else ""
        epsilon = show_epsilon(record.threshold)
        return ["-", when, epsilon, state, "settings", f"model {record.fingerprint}"]
    if record.log10_epsilon is None:
        undone = f"undoes version {record.evidence.get('undoes', 'before')}"
        return [str(record.version), when, "", "", record.by, undone]
    state = "in force" if record in history.standing[-1:] else ""
    state = "rolled back" if record in history.rolled_back else state
    epsilon, why = show_epsilon(Threshold(record.log10_epsilon)), record.evidence.get("summary", "")
    return [str(record.version), when, epsilon, state, record.by, str(why)]
