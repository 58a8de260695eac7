"""A copy's ε, and its part in the control topic's account of which settings are in use."""

import logging
import math
import time
from collections.abc import Set
from functools import partial

from stream_detector.config import Settings, show_epsilon
from stream_detector.kafka.control.thresholds import Basis, SettingsRecord
from stream_detector.kafka.control.topic import ControlTopic
from stream_detector.kafka.state.snapshots import ShardId
from stream_detector.live.membership import member_name

log = logging.getLogger(__name__)

# Only a copy that has lost a shard, and does not yet know, writes over its owner's record.
_REPEAT_SECONDS = 60.0


class LiveThreshold:
    """Keeps `in_force` up to date, and the control topic true to what this copy runs."""

    def __init__(self, control: ControlTopic, settings: Settings) -> None:
        self._control, self._history = control, control.thresholds
        self._basis, self._member = Basis.of(settings), member_name(settings)
        self._alerting = settings.alerting_fingerprint
        self.in_force = settings.threshold.initial
        self._since = self._position = 0
        self._owned: list[int] = []
        self._is_announced = False  # as of `_position`, for `_owned`
        self._announce_at = -math.inf

    def start(self) -> None:
        """Call it once the control topic has been read to its end."""
        self._since, self._position = self._history.version, self._control.position
        self.in_force = self._history.in_force(self._basis, self._since)
        self._log()

    @property
    def is_on_record(self) -> bool:
        """Whether every shard was last run as this copy would run it."""
        return {record.member for record in self._history.shards.values()} == {self._member}

    def follow(self) -> None:
        """Take up what has been written since, without waiting."""
        self._control.poll()
        if self._position != self._control.position:
            self._position, before = self._control.position, self.in_force
            self.in_force = self._history.in_force(self._basis, self._since)
            self._is_announced = False
            if self.in_force != before:
                self._log()

    def announce(self, owned: Set[ShardId], count: int, is_proved: bool, now: float) -> None:
        """Record that these shards have this copy's settings, once those are known to work.

        `is_proved` says whether this copy has seen that for itself.
        """
        if (shards := _numbers(owned)) != self._owned:
            self._owned, self._announce_at = shards, -math.inf
            self._is_announced = False
        if not shards or self._is_announced or now < self._announce_at:
            return
        if self._agrees_with_record(shards):
            self._is_announced = True
        elif is_proved or any(map(self._basis.shares_model, self._history.in_use)):
            record = SettingsRecord(
                **self._basis._asdict(),
                since=self._since,
                shards=tuple(shards),
                shard_count=count,
                member=self._member,
                alerting=self._alerting,
                time=time.time(),
            )
            self._control.append(record)
            self._announce_at = now + _REPEAT_SECONDS

    def others_differ(self, owned: Set[ShardId]) -> bool:
        """Whether another copy runs a shard with another model, or another ε in its settings."""
        others = self._history.shards.keys() - _numbers(owned)
        return any(self._history.shards[shard].basis != self._basis for shard in others)

    def _agrees_with_record(self, shards: list[int]) -> bool:
        records = map(self._history.shards.get, shards)
        own = self._basis, self._member, self._alerting
        is_named = all(each and (each.basis, each.member, each.alerting) == own for each in records)
        standing = partial(self._history.standing, self._basis)
        return is_named and standing() == standing(self._since)

    def _log(self) -> None:
        version = self.in_force.version
        origin = f"version {version} on the control topic" if version else "the settings"
        log.info("ε is %s, from %s.", show_epsilon(self.in_force), origin)


def _numbers(shards: Set[ShardId]) -> list[int]:
    return sorted(shard or 0 for shard in shards)
