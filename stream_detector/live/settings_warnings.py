"""Warnings about settings that run, but not as their author will have meant."""

import logging
import math
from collections.abc import Collection, Mapping
from itertools import product

from stream_detector.config import Settings
from stream_detector.events.texts import show_key
from stream_detector.live.shard import Shard
from stream_detector.live.startup_check import StartupCheck, Verdict
from stream_detector.pipeline.time_warnings import LateKeys, SkewedKeys
from stream_detector.pipeline.wording import eviction_warning

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 3600.0
_TIMES_REPEAT_SECONDS = 600.0
_ROLLING_UPDATE_SECONDS = 900.0


class SettingsWarnings:
    """Logs a warning about the first records once, and limits how often any other comes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._said_at: dict[str, float] = {}
        self._late_keys, self._skewed = LateKeys(), SkewedKeys()  # what has not yet been said
        self._reviewed_sample = self._said_misfits = False
        self._others_differ_since = math.inf

    def review_start(self, check: StartupCheck, restoring: bool) -> None:
        """Look at the first records."""
        diagnosis, unusable = check.diagnosis, False
        if not (self._reviewed_sample or restoring) and diagnosis.records >= check.sample_size:
            self._reviewed_sample = True
            for message in diagnosis.absent_fields() if diagnosis.fits else ():
                log.warning("%s Scoring goes on without it.", message)
            unusable = not (diagnosis.used or diagnosis.rejected)
        if not self._said_misfits and check.verdict is not Verdict.FINE and diagnosis.misfits:
            self._said_misfits = unusable = True
        if unusable:
            few = "Few events have" if diagnosis.used else "No event has"
            log.warning("%s been usable yet. %s", few, diagnosis.why_unfit())

    def review_fields(self, missing: Mapping[str, str], now: float) -> None:
        """`missing` is as `FieldWatch` gives it."""
        for field, message in missing.items():
            if message:
                self._say(f"missing {field}", message, now)

    def review_others(self, differ: bool, now: float) -> None:
        """`differ` is whether other copies have another model or ε in their settings."""
        self._others_differ_since = min(self._others_differ_since, now) if differ else math.inf
        if not differ:
            return
        group = self._settings.group
        fact = f'A copy with other model settings or another ε is in the group "{group}"'
        cure = "a second detector needs a kafka.group of its own"
        if now < self._others_differ_since + _ROLLING_UPDATE_SECONDS:
            self._say("others", f"{fact}. That is expected in a rolling update; {cure}.", now)
        elif self._is_due("others stay", now, _REPEAT_SECONDS):
            harm = "so the faults that are found depend on which copy has a shard"
            log.error("%s, %s. Give all copies the same settings; %s.", fact, harm, cure)

    def review_commit(self, shards: Collection[Shard], now: float) -> None:
        """Look at what the shards have done since their last commit."""
        for shard in shards:
            for field, detail in shard.tally.unreadable_details.items():
                message = f"In an event, {detail}. Such a value is missing, and the rest is used."
                self._say(f"unreadable {field}", message, now)
            self._late_keys.add(shard.tally.late_keys)
            self._skewed.add(shard.tally.skewed)
            if shard.tally.evicted:
                self._say("evicted", eviction_warning(self._settings, shard.engine.evicted_at), now)
            # One key a commit is a fair sample: a producer that spreads keys spreads them all.
            if key := shard.tally.last_key:
                self.review_keys({key: shard.name}, shards, now)

    def review_times(self, now: float, is_last: bool = False) -> None:
        """Say what has been dropped or found ahead since the last such warning, if one is due."""
        interval = 0 if is_last else _TIMES_REPEAT_SECONDS
        if self._late_keys and self._is_due("late", now, interval):
            log.warning("%s", self._late_keys.warning(self._settings))
            self._late_keys = LateKeys()
        if self._skewed and self._is_due("skewed", now, interval):
            log.warning("%s", self._skewed.warning())
            self._skewed = SkewedKeys()

    def review_keys(self, places: Mapping[str, str], shards: Collection[Shard], now: float) -> None:
        """Look for these keys, each given with a shard that has it, in other shards."""
        for (key, place), shard in product(places.items(), shards):
            if key and shard.name != place and key in shard.engine.keys and shard.is_settled:
                message = (
                    f"The key {show_key(key)!r} is in partitions {shard.name} and {place}, so it "
                    "has two models, and each sees only some of its events. Have the producers "
                    'keep each key to one partition, or set input.sharding = "topic".'
                )
                self._say("spread", message, now)

    def _say(self, subject: str, message: str, now: float) -> None:
        if self._is_due(subject, now, _REPEAT_SECONDS):
            log.warning("%s", message)

    def _is_due(self, subject: str, now: float, interval: float) -> bool:
        """If it is, it counts as said."""
        if now < self._said_at.get(subject, -math.inf) + interval:
            return False
        self._said_at[subject] = now
        return True
