"""Reads a detector's decisions about ε, and adds to them, from outside its group."""

import time
from typing import Any

from stream_detector.config import Settings, Threshold
from stream_detector.config.alerts import check_epsilon
from stream_detector.errors import ServiceError, UserError
from stream_detector.kafka.client.cluster import Cluster, TopicInfo
from stream_detector.kafka.client.topics import COMPACTED, Topics, ensure_topics
from stream_detector.kafka.control.thresholds import Basis, ThresholdRecord
from stream_detector.kafka.control.topic import ControlTopic, StartRecord


class ThresholdAdmin:
    """Shows and changes ε. A change fails if another came after this object was made."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self._settings = cluster, settings
        self.group = settings.group
        self._topic = Topics.of(settings).control
        self._control = ControlTopic(cluster, self._topic)
        self.history = self._control.thresholds
        if cluster.describe(self._topic):
            self._control.catch_up()

    def start_of(self, topic: TopicInfo) -> tuple[StartRecord | None, int]:
        """Where the detector began on the input topic, if it has, and the generation in its ids."""
        start = self._control.find_start(topic)
        return start, start.generation if start else self._control.next_generation

    @property
    def basis(self) -> Basis:
        """The detector's settings. While its copies differ, those most like the given ones."""
        own, in_use = Basis.of(self._settings), self.history.in_use
        return max(in_use, key=lambda each: (each == own, each.shares_model(own)), default=own)

    @property
    def live(self) -> Threshold:
        """The ε that the detector uses."""
        return self.history.in_force(self.basis)

    def shares_model(self, settings: Settings) -> bool:
        """Whether an ε means the same under these settings as it does to the detector."""
        in_use = self.history.in_use
        return not in_use or any(map(Basis.of(settings).shares_model, in_use))

    def threshold_for(self, settings: Settings) -> Threshold:
        """The ε that a copy would have. Settings that state none get their model's live ε."""
        given, basis = settings.threshold, Basis.of(settings)
        if given.epsilon is None and given.log10_epsilon is None:
            basis = next(filter(basis.shares_model, self.history.in_use), basis)
        return self.history.in_force(basis)

    def require_same_model(self) -> None:
        """And the same settings for all else that an ε's evidence rests on."""
        own, alerting = Basis.of(self._settings), {"", self._settings.alerting_fingerprint}
        records = self.history.shards.values()
        alike = (own.shares_model(each.basis) and each.alerting in alerting for each in records)
        if records and not any(alike):
            raise UserError(
                "Nothing was applied: the detector last started with other input, feature or "
                "model settings, or another threshold.on or alerts.persist, so this ε would mean "
                "something else to it. Tune with the detector's own settings, or restart it with "
                "these."
            )

    def roll_back(self, by: str) -> None:
        if not (last := self.history.last_change()):
            raise UserError("There is nothing to roll back: the settings' ε is in force.")
        self.set(None, by, {"undoes": last.version})

    def set(
        self,
        log10_epsilon: float | None,
        by: str,
        evidence: dict[str, Any],
        model: str | None = None,
    ) -> int:
        """Returns its version. `model` is the fingerprint of the settings that ε was chosen for."""
        if log10_epsilon is not None:
            try:
                check_epsilon(log10_epsilon, self.live.on)
            except ValueError as error:
                raise UserError(f"{error}.") from None
        ensure_topics(self._cluster, {self._topic: (1, COMPACTED)}, like=self._settings.topic)
        version, on = self.history.version + 1, self.live.on
        record = ThresholdRecord(version, log10_epsilon, by, evidence, on, model, time=time.time())
        self._control.append(record)
        if not any(kept.time == record.time for kept in self.history.records):
            raise ServiceError(
                "Nothing was applied: someone else changed ε or the model meanwhile. "
                "`threshold show` has their change."
            )
        return version
