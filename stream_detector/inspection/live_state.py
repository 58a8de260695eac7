"""The live detector's state, rebuilt as a recovery would. Joins no group and writes nothing."""

from collections.abc import Iterator

from stream_detector.config import Settings
from stream_detector.events.table import Records
from stream_detector.history.topic_range import TopicRange
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.input.replay import read_again
from stream_detector.kafka.state.journal import JournalStep
from stream_detector.kafka.state.recovery import plan_recovery
from stream_detector.kafka.state.restorer import Restorer
from stream_detector.kafka.state.snapshots import StateTopic
from stream_detector.pipeline import Mode, Pipeline, Step, Tick

RECENT_RECORDS = 200_000


def has_state(topic: TopicRange, settings: Settings) -> bool:
    """Whether a detector with this model has run."""
    started = topic.start and topic.decisions.history.settings
    return bool(started) and topic.decisions.shares_model(settings)


class LiveShard:
    def __init__(self, topic: TopicRange, settings: Settings, partition: int | None) -> None:
        assert topic.start
        self._topic, self._settings = topic, settings
        shards = 1 if partition is None else topic.partitions
        cluster, state = topic.cluster, Topics.of(settings).state
        store = StateTopic(cluster, state, cluster.require(state).partitions, partition)
        partitions = list(range(topic.partitions)) if partition is None else [partition]
        self._plan = plan = plan_recovery(
            cluster, settings, topic.start, partitions, store, 1 / shards
        )
        self.lag = sum(max(0, topic.ends[p] - offset) for p, offset in plan.resume.items())
        self.pipeline = Pipeline(
            settings, topic.source, partition=partition, shards=shards, explain_all=True
        )
        self.pipeline.apply(topic.decisions.live)
        self._restorer = Restorer(plan, self.pipeline, partition is None)

    def learned(self) -> Iterator[Records]:
        """The latest of the records that the state already includes."""
        ends = self._plan.starts
        each = RECENT_RECORDS // self._topic.partitions
        return self._read(
            {p: max(self._topic.firsts[p], end - each) for p, end in ends.items()}, ends
        )

    def since(self) -> Iterator[tuple[Step, Mode]]:
        """What to give the pipeline, to bring it up to date: records, and seconds to let pass."""
        plan, mode = self._plan, self._restorer.mode
        for item in read_again(self._topic.cluster, self._settings, self._restorer):
            if not isinstance(item, JournalStep):
                yield item, mode
                continue
            if item.threshold:
                yield item.threshold, mode
            if item.tick is not None:
                yield Tick(item.tick), mode
        yield self._topic.decisions.live, mode
        yield from ((records, Mode.QUIET) for records in self._read(plan.resume, self._topic.ends))

    def _read(self, starts: Offsets, ends: Offsets) -> Iterator[Records]:
        return self._topic.read(self._settings, starts, ends, by_partition=False)
