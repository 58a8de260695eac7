"""One shard: its pipeline, its place in the input, and the output that awaits a commit."""

import logging
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from stream_detector.config import Settings, Threshold
from stream_detector.events.diagnosis import Diagnosis
from stream_detector.events.table import Decoder
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.control.topic import StartRecord
from stream_detector.kafka.input.merge_buffer import RawRecords
from stream_detector.kafka.state.journal import JournalStep
from stream_detector.kafka.state.recovery import RecoveryPlan, plan_recovery
from stream_detector.kafka.state.restorer import Restorer
from stream_detector.kafka.state.snapshots import WHOLE_TOPIC, StateTopic
from stream_detector.live.checkpointer import Checkpointer
from stream_detector.live.dead_letters import dead_letter
from stream_detector.live.runtime import Runtime
from stream_detector.monitor import Tally
from stream_detector.pipeline import Mode, Pipeline, StepResult, Tick, TopicSource

log = logging.getLogger(__name__)


@dataclass(slots=True)
class ShardContext:
    """What all of a copy's shards share."""

    settings: Settings
    cluster: Cluster
    runtime: Runtime
    topics: Topics
    start: StartRecord
    decoder: Decoder
    diagnosis: Diagnosis
    partitions: int
    state_partitions: int
    followed: set[str]  # the monitor's

    @property
    def shards(self) -> int:
        return self.partitions if self.settings.input.by_partition else 1


class Phase(StrEnum):
    RESTORING = "restoring"
    SAVING = "saving"  # what it learned from history, so that every commit can be continued
    RUNNING = "running"


class PendingShard:
    """A shard that has been assigned, while its stored state is read in the background."""

    def __init__(self, context: ShardContext, partition: int | None) -> None:
        self.context, self.partition = context, partition
        self.began = context.runtime.now()
        topic = context.topics.state
        self.store = StateTopic(context.cluster, topic, context.state_partitions, partition)
        self.name = self.store.shard
        self.retry()

    def retry(self) -> None:
        context = self.context
        partitions = list(range(context.partitions)) if self.partition is None else [self.partition]
        arguments = context.cluster, context.settings, context.start, partitions, self.store
        job = partial(plan_recovery, *arguments, 1 / context.shards)
        self.plan = context.runtime.spawn("recovery", job)


class Shard:
    def __init__(self, claim: PendingShard, plan: RecoveryPlan) -> None:
        self._context = context = claim.context
        self.name, self._began = claim.name, claim.began
        self._source = TopicSource(context.topics.input, context.start.generation)
        self.pipeline = Pipeline(
            context.settings,
            self._source,
            partition=claim.partition,
            shards=context.shards,
            diagnosis=context.diagnosis,
        )
        self.engine = self.pipeline.engine
        self._restorer = Restorer(plan, self.pipeline, claim.partition is None)
        self.buffer = self._restorer.buffer
        fingerprint, generation = context.settings.fingerprint, context.start.generation
        self.checkpointer = Checkpointer(
            context.runtime, claim.store, plan, fingerprint, generation
        )
        self.phase = Phase.RESTORING
        self.committed = plan.resume
        self.outputs: list[ProducerRecord] = []
        self.output_bytes = 0
        self.uncommitted = False
        self.used = 0  # events, since it went live
        self.tally = Tally(self.name, context.followed)
        self._learned = self._would_alert = 0

    @property
    def unrestored(self) -> tuple[int, int]:
        """How many offsets remain to be learned silently, and of how many."""
        return self._restorer.remaining if self.phase is Phase.RESTORING else (0, 0)

    def restore(self, threshold: Threshold) -> bool:
        """Take one step towards the committed offsets. Returns whether there was one to take."""
        if self._restorer.done:
            self._end_restoring()
            return True
        if not (step := self._restorer.next_step()):
            return False
        self._learn(step)
        if not self.checkpointer.checkpoint:  # no journal tells what ε was
            self.pipeline.apply(threshold)
        return True

    def take_batch(self) -> bool:
        """Score what the buffer is ready to give. Returns whether it had anything."""
        ends = self.buffer.next_ends()
        if ends:
            self._run(JournalStep(ends))
        return bool(ends)

    def tick(self, seconds: float) -> None:
        if self.engine.needs_ticks:
            self._run(JournalStep(self._unjournalled, tick=seconds))

    def use(self, threshold: Threshold) -> None:
        if threshold != self.engine.threshold:
            self._run(JournalStep(self._unjournalled, threshold=threshold))

    def mark_committed(self) -> None:
        self.committed = self.buffer.positions
        self.outputs, self.output_bytes, self.uncommitted = [], 0, False
        self.tally = Tally(self.name, self._context.followed)
        if self.phase is Phase.SAVING:
            self._go_live()

    @property
    def _unjournalled(self) -> Offsets:
        """One partition's batches are not journalled, so a step has to say where it falls."""
        return {} if self.name == WHOLE_TOPIC else self.buffer.positions

    def _apply(self, step: JournalStep, mode: Mode) -> tuple[RawRecords, StepResult | None]:
        """The one place where state changes. If the decoder fails, nothing has."""
        batch = self.buffer.batch(step.ends)
        records = batch.decode(self._context.decoder) if batch else None
        self.buffer.advance(step.ends)
        result = self.pipeline.apply(records, mode) if records else None
        if step.tick is not None:
            result = self.pipeline.apply(Tick(step.tick), mode)
        if step.threshold is not None:
            self.pipeline.apply(step.threshold)
        return batch, result

    def _run(self, step: JournalStep) -> None:
        batch, result = self._apply(step, Mode.LIVE)
        implied = self.name != WHOLE_TOPIC and step.tick is None and step.threshold is None
        self.checkpointer.note(None if implied else step, len(batch))
        self.uncommitted = True
        if result is None:
            return
        self.used += result.used
        topics = self._context.topics
        outputs = [ProducerRecord(topics.alerts, alert.key, alert.json) for alert in result.alerts]
        letter = partial(dead_letter, topics.dead_letters, self._source, batch)
        outputs += [letter(position, fault) for position, fault in result.rejections.items()]
        self.outputs += outputs
        self.output_bytes += sum(len(output.value or b"") for output in outputs)
        self.tally.add(result, windowed=bool(self._context.settings.input.window))

    def _learn(self, step: JournalStep) -> None:
        batch, result = self._apply(step, self._restorer.mode)
        self._restorer.taken(step)
        self.checkpointer.note(None, len(batch))
        self._learned += len(batch)
        self._would_alert += int(result.scored.flagged.sum()) if result else 0

    def _end_restoring(self) -> None:
        self._restorer.finish()
        if self.checkpointer.checkpoint:
            self._go_live()
            return
        self.phase = Phase.SAVING
        if self._learned:
            log.info(
                "Shard %s learned %s records of history, of which %s would have been flagged. "
                "`stream-detector replay --topic %s --alerts FILE` shows them; a new kafka.group "
                'with kafka.start = "earliest" publishes them.',
                *(self.name, f"{self._learned:,}", f"{self._would_alert:,}", self._source.topic),
            )

    def _go_live(self) -> None:
        self.phase = Phase.RUNNING
        seconds = self._context.runtime.now() - self._began
        keys = f"{len(self.engine.keys):,}"
        log.info("Shard %s is running, with %s keys, after %.1f s.", self.name, keys, seconds)
