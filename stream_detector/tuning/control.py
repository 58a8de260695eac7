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
    Basis,
    SettingsRecord,
    ThresholdHistory,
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
        shown["in_use"] = [_use(basis, history) for basis in history.in_use]
        return msgspec.json.encode(shown).decode()
    lines = _in_force(admin).splitlines()
    if rows := _rows(history):
        lines += ["", *columns([["Version", "When", "ε", "State", "By", "Evidence"], *rows])]
    return "\n".join(map(printable, lines))


def _in_force(admin: ThresholdAdmin) -> str:
    history = admin.history
    if not history.in_use:
        return f'{_sentence(admin.live)} No copy in the group "{admin.group}" has had events yet.'
    if len(history.in_use) == 1:
        return _sentence(admin.live)
    lines = ["The copies have different settings."]
    for basis in history.in_use:
        shards = _shards(basis, history)
        where = f"shard{'s' if len(shards) > 1 else ''} {', '.join(map(str, shards))}"
        lines.append(
            f"With model {basis.fingerprint}, on {where}: {_sentence(history.in_force(basis))}"
        )
    return "\n".join(lines)


def _sentence(threshold: Threshold) -> str:
    origin = f"version {threshold.version}" if threshold.version else "the settings"
    return f"ε is {show_epsilon(threshold)}, a {threshold.on}, from {origin}."


def _shards(basis: Basis, history: ThresholdHistory) -> list[int]:
    return sorted(shard for shard, record in history.shards.items() if record.basis == basis)


def _use(basis: Basis, history: ThresholdHistory) -> dict[str, object]:
    where = {"model": basis.fingerprint, "shards": _shards(basis, history)}
    return where | history.in_force(basis)._asdict()


def _rows(history: ThresholdHistory) -> list[list[str]]:
    """The latest first."""
    # What decides each ε in force: a version or, with none, the settings themselves.
    deciding: set[int | Basis] = {history.in_force(b).version or b for b in history.in_use}
    if not history.in_use and (last := history.last_change()):
        deciding.add(last.version)
    rows = []
    for record in reversed(history.records):
        when = f"{format_time(record.time) or '':.19}Z"
        subject = record.basis if isinstance(record, SettingsRecord) else record.version
        state = "in force" if subject in deciding else ""
        deciding.discard(subject)
        if isinstance(record, SettingsRecord):
            version, by, why = "-", "settings", f"model {record.fingerprint}"
        else:
            version, by, why = str(record.version), record.by, record.evidence.get("summary", "")
        if record.log10_epsilon is None:
            epsilon, why = "", f"undoes version {record.evidence.get('undoes', 'before')}"
        else:
            epsilon = show_epsilon(Threshold(record.log10_epsilon))
        state = "rolled back" if record in history.rolled_back else state
        rows.append([version, when, epsilon, state, by, str(why)])
    return rows
