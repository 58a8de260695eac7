"""`tune`: weighs a new ε against the live detector's, prints the result, and may apply it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import orjson

from stream_detector.config import Settings, Threshold, show_epsilon
from stream_detector.errors import UserError
from stream_detector.history.history import History
from stream_detector.kafka.control.admin import ThresholdAdmin
from stream_detector.kafka.control.labels import read_labels
from stream_detector.tuning import text
from stream_detector.tuning.control import connect, signed
from stream_detector.tuning.label_files import read_label_files
from stream_detector.tuning.labels import Labels
from stream_detector.tuning.rollbacks import UNATTENDED, rollback_against
from stream_detector.tuning.safety import NoChoiceError, Safety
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
        self._applied: int | None = None  # the version that was written
        if apply:
            self._live = self._live or ThresholdAdmin(connect(history.settings), history.settings)
            self._live.require_same_model()

    def choose(self, goal: Goal) -> Tuning:
        live, settings = self._live, self._history.settings
        if live and live.shares_model(settings):
            try:
                return tune(self._history, goal, live.live)
            except NoChoiceError as error:
                mended = self._mend(error.safety, live) if error.safety else ""
                raise UserError(f"{error} {mended}".strip()) from None
        tuning = tune(self._history, goal, settings.threshold.initial)
        if live:
            tuning.notes.append("The live model differs, so today's ε is that of these settings.")
        return tuning

    def conclude(self, tuning: Tuning, json: bool, out: TextIO) -> None:
        """The result is printed even if applying it is refused."""
        if not json:
            print(text.as_text(tuning), file=out, flush=True)
        try:
            if self._apply and self._live:
                self._publish(tuning, self._live)
        finally:
            if json:
                result = text.as_json(tuning) | {"applied_version": self._applied}
                print(orjson.dumps(result).decode(), file=out)
        if self._apply and not json:
            done = f"Applied as version {self._applied}. `threshold rollback` takes it back."
            print(f"\n{done if self._applied else 'Nothing to apply: ε stays as it is.'}", file=out)

    def _publish(self, tuning: Tuning, live: ThresholdAdmin) -> None:
        is_same = tuning.chosen.log10_epsilon == tuning.current.log10_epsilon
        if self._force:
            is_idle = is_same
        else:
            is_unsafe = tuning.safety.evidence(tuning.current).failure
            is_at_limit = tuning.worse and tuning.unlimited is not None
            is_idle = not is_unsafe and (is_same or tuning.changes_nothing or is_at_limit)
        if is_idle:
            return
        if not self._force and (why := _objection(tuning, live)):
            problem = f"ε = {show_epsilon(tuning.chosen)} {why}. --force overrides this."
            mended = self._mend(tuning.safety, live)
            raise UserError(f"{problem} {mended}" if mended else f"Nothing was applied: {problem}")
        self._set(tuning.chosen, live, text.evidence(tuning), text.as_json(tuning))

    def _mend(self, safety: Safety, live: ThresholdAdmin) -> str:
        """With no ε for the goal, still replace one that is unsafe. Says what it did, if any."""
        today, failure = show_epsilon(live.live), safety.evidence(live.live).failure
        if not (self._apply and failure) or self._force:
            return ""
        safe = safety.fallback(self._history.settings.threshold.initial)
        if safe is None or rollback_against(safe, live.history, live.basis):
            return ""
        summary = f"{today} {failure}; this {text.safety_summary(safety, safe)}"
        self._set(safe, live, summary, {"safety": text.safety_json(safety, safe)})
        return (
            f"But today's {today} {failure}, so ε = {show_epsilon(safe)} was applied "
            f"as version {self._applied}."
        )

    def _set(self, new: Threshold, live: ThresholdAdmin, summary: str, figures: object) -> None:
        by = signed(f"{UNATTENDED} --force" if self._force else UNATTENDED)
        evidence = {"summary": summary, "tuning": figures}
        fingerprint = self._history.settings.fingerprint
        self._applied = live.set(new.log10_epsilon, by, evidence, fingerprint)


def _objection(tuning: Tuning, live: ThresholdAdmin) -> str | None:
    if objection := tuning.safety.objection(tuning.chosen):
        return objection
    if tuning.worse and not tuning.mends:
        return f"does worse than today's{' on the held-out part' if tuning.holdout else ''}"
    if undone := rollback_against(tuning.chosen, live.history, live.basis):
        return f"goes the way of {show_epsilon(undone)}, which was rolled back before"
    return None
