"""The part of a topic between --from and --to, and the history that is learned before it."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from stream_detector.config import Settings
from stream_detector.config.values import parse_duration
from stream_detector.errors import UserError
from stream_detector.events.table import Records
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.control.admin import ThresholdAdmin
from stream_detector.kafka.input.places import have_keys_moved
from stream_detector.kafka.input.recent import history_start
from stream_detector.kafka.input.replay import read_records
from stream_detector.pipeline import TopicSource


def parse_moment(text: str) -> float | None:
    """Epoch seconds, from a time (UTC unless it says otherwise) or a duration before now."""
    with suppress(ValueError):
        return time.time() - parse_duration(text.strip().removesuffix("ago"))
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.strip().upper())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return None


class TopicRange:
    """The offsets to read. They are fixed at the start, so every pass has the same records."""

    def __init__(self, settings: Settings, since: str | None, until: str | None) -> None:
        self.cluster = cluster = Cluster(settings.kafka, settings.group)
        self._topic = topic = settings.topic
        info = cluster.require(topic)
        self.partitions = info.partitions
        self.admin = ThresholdAdmin(cluster, settings)
        self.start, generation = self.admin.start_of(info)
        self.source = TopicSource(topic, generation)
        self.firsts = cluster.first_offsets(topic, range(self.partitions))
        self._lasts = cluster.end_offsets(topic, range(self.partitions))
        self.ends = self._lasts | (self._offsets("--to", until) if until else {})
        starts = self._offsets("--from", since) if since else {}
        if not since and self.start and not settings.model.learn:
            starts = self.start.offsets  # the live model was taught by what came before
        self.starts = {
            p: min(max(first, starts.get(p, 0)), self.ends[p]) for p, first in self.firsts.items()
        }

    @property
    def size(self) -> int:
        return sum(self.ends.values()) - sum(self.starts.values())

    def begin_after(self, seconds: float) -> None:
        """Leave out the records stamped up to this time."""
        later = self.cluster.offsets_at(self._topic, self.starts, seconds + 0.001)
        self.starts = {p: min(max(s, later[p]), self.ends[p]) for p, s in self.starts.items()}

    def have_keys_moved(self, settings: Settings) -> bool:
        return have_keys_moved(self.cluster, settings, self.starts, self.ends)

    def history(self, settings: Settings) -> Offsets:
        """Where learning begins."""
        if self.starts == self.firsts:
            return self.starts
        if not settings.input.by_partition:
            return history_start(self.cluster, settings, self.starts)
        share = 1 / self.partitions
        return {
            p: history_start(self.cluster, settings, {p: start}, share)[p]
            for p, start in self.starts.items()
        }

    def read(
        self,
        settings: Settings,
        starts: Offsets,
        ends: Offsets,
        by_partition: bool,
        extra_fields: Iterable[str] = (),
    ) -> Iterator[Records]:
        return read_records(self.cluster, settings, starts, ends, extra_fields, by_partition)

    def _offsets(self, option: str, text: str) -> Offsets:
        plain = text.replace(" ", "")
        if re.fullmatch(r"\d{1,19}", plain):
            offsets = dict.fromkeys(self.firsts, int(plain))
            if int(plain) > max(self._lasts.values()):
                raise UserError(
                    f'{option} {plain} is an offset past the end of "{self._topic}". '
                    "For a time, write it like 2026-11-03T09:00Z."
                )
        elif re.fullmatch(r"(\d{1,9}=\d{1,19},)+", plain + ","):
            offsets = {int(p): int(offset) for p, offset in re.findall(r"(\d+)=(\d+)", plain)}
            if unknown := offsets.keys() - self.firsts.keys():
                raise UserError(f'{option}: "{self._topic}" has no partition {min(unknown)}.')
        elif (moment := parse_moment(text)) is not None:
            offsets = self.cluster.offsets_at(self._topic, self.firsts, moment)
        else:
            raise UserError(
                f"{option} is a time (2026-11-03T09:00Z), a duration before now (6h), an offset "
                f'(1000) or an offset for each partition (0=1000,1=1200), not "{text}".'
            )
        return {p: max(self.firsts[p], min(at, self._lasts[p])) for p, at in offsets.items()}
