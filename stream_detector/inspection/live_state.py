"""The live detector's state, rebuilt as a recovery would. Joins no group and writes nothing."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from stream_detector.config import Settings
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.history.topic_range import TopicRange
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.input.replay import ReplayReader, retrying
from stream_detector.kafka.state.recovery import Restorer, plan_recovery
from stream_detector.pipeline import Mode, Pipeline, Step

RECENT_RECORDS = 200_000


def has_state(topic: TopicRange, settings: Settings) -> bool:
    """Whether a detector with this model has run."""
    started = topic.start and topic.admin.history.in_use
    return bool(started) and topic.admin.shares_model(settings)


class LiveShard:
    """One shard of a live detector, with its snapshot loaded into `pipeline`."""

    def __init__(self, topic: TopicRange, settings: Settings, partition: int | None) -> None:
        assert topic.start
        self._topic, self._settings = topic, settings
        shards = 1 if partition is None else topic.partitions
        topic.cluster.require(Topics.of(settings).state)
        self._plan = plan = plan_recovery(topic.cluster, settings, topic.start, partition)
        self._resume = {p: offset for p, offset in plan.resume.items() if p in topic.ends}
        self.lag = sum(max(0, topic.ends[p] - offset) for p, offset in self._resume.items())
        self.pipeline = Pipeline(
            settings, topic.source, partition=partition, shards=shards, explain_all=True
        )
        self.pipeline.apply(topic.admin.live)
        self._restorer = Restorer(plan, self.pipeline)

    def learned(self) -> Iterator[Records]:
        """The latest of the records that the state already includes."""
        ends, each = self._plan.starts, RECENT_RECORDS // self._topic.partitions
        starts = {p: max(self._topic.firsts[p], ends[p] - each) for p in self._resume}
        return self._read(starts, ends)

    def since(self) -> Iterator[tuple[Step, Mode]]:
        """The steps that bring the pipeline up to date. Apply each before asking for the next."""
        restorer, decoder = self._restorer, make_decoder(self._settings)
        with closing(ReplayReader(self._topic.cluster, self._settings)) as reader:
            while not restorer.done:
                steps = retrying(partial(restorer.take, decoder))
                yield from ((step, restorer.mode) for step in steps or ())
                reader.fill([restorer.buffer], busy=steps is not None)
        restorer.finish()
        yield self._topic.admin.live, Mode.QUIET
        yield from ((records, Mode.QUIET) for records in self._read(self._resume, self._topic.ends))

    def _read(self, starts: Offsets, ends: Offsets) -> Iterator[Records]:
        return self._topic.read(self._settings, starts, ends, by_partition=False)
