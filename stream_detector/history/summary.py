"""What a replay found, in a few lines."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from stream_detector.config import Settings, show_epsilon
from stream_detector.engine import Kind, Status
from stream_detector.events.table import Reason, Records
from stream_detector.events.times.iso import format_time
from stream_detector.files.records import FileRecords
from stream_detector.history.coverage import Coverage, show_days, show_rate
from stream_detector.history.incident_log import IncidentLog
from stream_detector.history.shards import Shards
from stream_detector.pipeline import StepResult
from stream_detector.pipeline.time_warnings import LateKeys, SkewedKeys
from stream_detector.pipeline.wording import eviction_warning
from stream_detector.text import count, printable

_WORST_KEPT = 200


class Summary:
    """A sink that keeps counts and the worst few incidents, so its memory is bounded."""

    def __init__(self, shards: Shards, every_incident: bool = False) -> None:
        self.shards = shards
        self.log = IncidentLog(shards.settings, None if every_incident else _WORST_KEPT)
        self.records = self.used = self.late = self.evicted = self.flagged = self.incidents = 0
        self.statuses = np.zeros(len(Status), np.int64)
        self.rejected: Counter[Reason] = Counter()
        self.late_keys, self.skewed = LateKeys(), SkewedKeys()
        self.alerts: Counter[Kind] = Counter()
        self._examples: dict[Reason, str] = {}
        self._earliest, self._latest = np.inf, -np.inf
        self._coverage = Coverage()

    def add(self, records: Records | None, result: StepResult) -> None:
        scored = result.scored
        self.records += result.records
        self.used += result.used
        self.late += result.late
        self.late_keys.add(result.late_keys)
        self.skewed.add(result.skewed)
        self.evicted += len(result.evicted)
        self.flagged += int(np.count_nonzero(scored.flagged))
        self.incidents += int(np.count_nonzero(scored.opens))
        self.statuses += np.bincount(scored.codes, minlength=len(Status))
        times = scored.times[scored.codes <= Status.WARMING]
        self._earliest = np.fmin.reduce(times, initial=self._earliest)
        self._latest = np.fmax.reduce(times, initial=self._latest)
        self._coverage.add(scored.times[scored.codes == Status.SCORED])
        for position, (reason, detail) in result.rejections.items():
            self.rejected[reason] += 1
            if records and reason not in self._examples:
                self._examples[reason] = f"{place_of(records, position)}: {detail}"
        self.alerts.update(alert.notice.kind for alert in result.alerts)
        self.log.add(records, result)

    @property
    def keys(self) -> int:
        return sum(stats.keys for stats in self.shards.stats())

    def text(self, worst: int = 5) -> str:
        lines = [line for entry in self.log.worst(worst) for line in entry.lines()]
        title = ["", "Worst incidents, each at its worst alert:"] if lines else []
        alerts = [_tally("Alerts", {k: self.alerts[k] for k in Kind})] if self.alerts else []
        findings = [self.finding(), *alerts] if self.statuses[Status.SCORED] else alerts
        if unresolved := sum(stats.open_incidents for stats in self.shards.stats()):
            findings.append(f"Still open at the end: {count(unresolved, 'incident')}.")
        return "\n".join(map(printable, [*self.input_facts(), *findings, *title, *lines]))

    def input_facts(self) -> Iterator[str]:
        settings = self.shards.settings
        read = f"Read {count(self.records, 'event')}"
        if settings.input.key:
            read += f" with {count(self.keys, 'key')}"
        if self._earliest <= self._latest:
            read += f", from {format_time(self._earliest)} to {format_time(self._latest)}"
        yield read + "."
        rejected = self.rejected.total()
        statuses = {status.name.lower(): int(self.statuses[status]) for status in Status}
        if settings.input.window:
            skipped = self.records - self.used - rejected
            yield _tally("Events", {"used": self.used, "skipped": skipped, "rejected": rejected})
        yield _tally("Windows" if settings.input.window else "Events", statuses)
        for reason, number in self.rejected.most_common():
            yield f"  {number:,} {reason}, first at {self._examples[reason]}"
        if self.late_keys:
            yield self.late_keys.warning(settings)
        elif self.late:
            yield f"Late: {count(self.late, 'event')}, scored in the order read."
        if self.skewed:
            yield self.skewed.warning()
        if self.evicted:
            bound = next(filter(None, (stats.evicted_at for stats in self.shards.stats())))
            yield f"Dropped: {count(self.evicted, 'idle key')}. {eviction_warning(settings, bound)}"
        if self.used and not self.statuses[Status.SCORED]:
            yield self.finding()

    def finding(self) -> str:
        settings, threshold = self.shards.settings, self.shards.threshold
        if not self.statuses[Status.SCORED]:
            return f"Nothing was scored: {warm_up_rule(settings)}."
        epsilon = show_epsilon(threshold)
        epsilon += f" (live version {threshold.version})" if threshold.version else ""
        found = f"At ε = {epsilon}: {count(self.flagged, f'flagged {unit_of(settings)}')}"
        found += f" in {count(self.incidents, 'incident')}"
        if days := self._coverage.days:
            found += f" ({show_rate(self.incidents, days)} a day, over {show_days(days)} scored)"
        return found + "."


def unit_of(settings: Settings) -> str:
    return "window" if settings.input.window else "event"


def warm_up_rule(settings: Settings) -> str:
    needed = count(settings.model.warmup_events(len(settings.input.features)), unit_of(settings))
    season = f" and a whole season of {settings.model.season}" if settings.model.season else ""
    return f"a key warms up for {needed} (model.warmup){season}"


def _tally(title: str, numbers: dict[str, int]) -> str:
    parts = [f"{number:,} {name}" for name, number in numbers.items() if number]
    return f"{title}: {', '.join(parts) or 'none'}."


def place_of(records: Records, position: int) -> str:
    if isinstance(records, FileRecords):
        return records.place(position)
    return f"partition {records.partitions[position]}, offset {records.offsets[position]}"
