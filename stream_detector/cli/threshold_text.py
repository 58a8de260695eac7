"""The history of ε, for people and for programs."""

import msgspec

from stream_detector.config import Threshold, show_epsilon
from stream_detector.events.times.iso import format_time
from stream_detector.kafka.control.admin import ThresholdAdmin
from stream_detector.kafka.control.thresholds import (
    SettingsRecord,
    ThresholdHistory,
    ThresholdRecord,
)
from stream_detector.text import columns, printable


def in_force(decisions: ThresholdAdmin) -> str:
    live = decisions.live
    origin = f"version {live.version}" if live.version else "the settings"
    sentence = f"ε is {show_epsilon(live)}, a {live.on}, from {origin}."
    if decisions.history.settings is None:
        sentence += f' No detector has started in the group "{decisions.group}".'
    return sentence


def as_text(decisions: ThresholdAdmin) -> str:
    history = decisions.history
    rows = [_row(record, history) for record in reversed(history.records)]
    table = columns([["Version", "When", "ε", "State", "By", "Evidence"], *rows])
    return "\n".join(map(printable, [in_force(decisions), *(["", *table] if rows else [])]))


def as_json(decisions: ThresholdAdmin) -> str:
    live, records = decisions.live, decisions.history.records
    shown = {"epsilon": live.epsilon, **live._asdict(), "history": records}
    return msgspec.json.encode(shown).decode()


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
