"""`tune`: weighs a new ε against the live detector's, prints the result, and may apply it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import orjson

from stream_detector.config import Settings, show_epsilon
from stream_detector.errors import UserError
from stream_detector.history.history import History
from stream_detector.kafka.control.admin import ThresholdAdmin
from stream_detector.kafka.control.labels import read_labels
from stream_detector.tuning import text
from stream_detector.tuning.cautions import is_drastic
from stream_detector.tuning.control import connect, signed
from stream_detector.tuning.label_files import read_label_files
from stream_detector.tuning.labels import Labels
from stream_detector.tuning.tune import Goal, Tuning, tune


def gather_labels(paths: Sequence[Path], settings: Settings) -> Labels:
    """Those in the files, or with none, those that `label` has recorded."""
    labels = read_label_files(paths, settings)
    if not paths and settings.input.topic:
        labels.add_records(read_labels(connect(settings), settings))
    return labels


class Tuner:
    """One run of `tune`. It asks the live detector only if it reads the topic or is to `apply`."""

    def __init__(self, history: History, *, apply: bool, force: bool) -> None:
        self._history, self._apply, self._force = history, apply, force
        self._live = history.topic.admin if history.topic else None
        if apply:
            self._live = self._live or ThresholdAdmin(connect(history.settings), history.settings)
            self._live.require_same_model()

    def choose(self, goal: Goal) -> Tuning:
        live, settings = self._live, self._history.settings
        if live and live.shares_model(settings):
            return tune(self._history, goal, live.live)
        tuning = tune(self._history, goal, settings.threshold.initial)
        if live:
            tuning.notes.append("The live model differs, so today's ε is that of these settings.")
        return tuning

    def conclude(self, tuning: Tuning, json: bool, out: TextIO) -> None:
        """The result is printed even if applying it is refused."""
        version = None
        if not json:
            print(text.as_text(tuning), file=out, flush=True)
        try:
            if self._apply and self._live:
                version = self._publish(tuning, self._live)
        finally:
            if json:
                result = text.as_json(tuning) | {"applied_version": version}
                print(orjson.dumps(result).decode(), file=out)
        if self._apply and not json:
            done = f"Applied as version {version}. `threshold rollback` takes it back."
            print(f"\n{done if version else 'Nothing to apply: ε stays as it is.'}", file=out)

    def _publish(self, tuning: Tuning, live: ThresholdAdmin) -> int | None:
        """Returns the new version, or None where it would change nothing."""
        chosen = tuning.chosen.log10_epsilon
        if chosen == tuning.current.log10_epsilon or (tuning.changes_nothing and not self._force):
            return None
        if not self._force and (why := _objection(tuning, live)):
            epsilon = show_epsilon(tuning.chosen)
            raise UserError(f"Nothing was applied: ε = {epsilon} {why}. --force applies it.")
        by = signed("tune --apply --force" if self._force else "tune --apply")
        evidence = {"summary": text.evidence(tuning), "tuning": text.as_json(tuning)}
        return live.set(chosen, by, evidence, self._history.settings.fingerprint)


def _objection(tuning: Tuning, live: ThresholdAdmin) -> str | None:
    if tuning.worse:
        return f"does worse than today's{' on the held-out part' if tuning.holdout else ''}"
    if tuning.rests_on_few_incidents and is_drastic(tuning.chosen, tuning.current):
        return "is far stricter than today's, and rests on too few incidents"
    if any(r.log10_epsilon == tuning.chosen.log10_epsilon for r in live.history.rolled_back):
        return "was rolled back before"
    return None
