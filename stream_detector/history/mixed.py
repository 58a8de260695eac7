"""History from files, followed by what the topic still holds."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.events.extract import Extractor
from stream_detector.events.table import Records
from stream_detector.events.times.iso import format_time
from stream_detector.pipeline import FileSource, TopicSource


@dataclass(frozen=True)
class MixedSource:
    """Names events of both files and a topic. File n is given the partition -1 - n."""

    files: FileSource
    topic: TopicSource

    def id(self, partition: int, offset: int) -> str:
        source, partition = self._of(partition)
        return source.id(partition, offset)

    def describe(self, partition: int, offset: int) -> dict[str, object]:
        source, partition = self._of(partition)
        return source.describe(partition, offset)

    def _of(self, partition: int) -> tuple[FileSource | TopicSource, int]:
        return (self.files, ~partition) if partition < 0 else (self.topic, partition)


def files_then_topic(
    settings: Settings, files: Iterable[Records], topic_after: Callable[[float], Iterable[Records]]
) -> Iterator[Records]:
    """`topic_after` is told where the files end, so that no event is taken twice."""
    extractor, newest = Extractor(settings), np.full(2, -math.inf)
    for records in files:
        events = extractor.extract(records)
        times = events.times[events.used & ~np.isnan(events.times)]
        newest = np.sort(np.append(newest, times))[-2:]
        records.partitions = ~records.partitions
        yield records
    if newest[1] - newest[0] > 86_400 and newest[0] > -math.inf:
        raise UserError(
            f"The files' last event, at {format_time(newest[1])}, is over a day after all the "
            "others, so it is not clear where the topic takes over. Correct or remove it."
        )
    yield from topic_after(max(0.0, float(newest[1])))
