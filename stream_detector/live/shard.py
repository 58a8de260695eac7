"""One shard: its pipeline, its place in the input, and the output that awaits a commit."""

import logging
import math
import time
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from itertools import accumulate
from threading import Event

from msgspec.structs import replace

from stream_detector.config import Settings, Threshold
from stream_detector.config.values import format_size
from stream_detector.engine import Layout, key_limit
from stream_detector.events.decoders import make_decoder
from stream_detector.events.diagnosis import Diagnosis
from stream_detector.events.table import Records, Rejection
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.client.producing import ProducerRecord
from stream_detector.kafka.client.size_limits import LEAST_BYTES
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.control.topic import StartRecord
from stream_detector.kafka.input.merge_buffer import RawRecords
from stream_detector.kafka.state.journal import JournalStep
from stream_detector.kafka.state.recovery import Restorer, plan_recovery
from stream_detector.kafka.state.snapshots import ShardId, shard_name
from stream_detector.live.checkpointer import Checkpointer
from stream_detector.live.dead_letters import dead_letter, shorten_dead_letter
from stream_detector.live.runtime import Runtime
from stream_detector.monitor import Monitor, Tally
from stream_detector.pipeline import Mode, Pipeline, Step, StepResult, TopicSource
from stream_detector.pipeline.alerts import shorten_alert

log = logging.getLogger(__name__)

RECORDS_WORTH_A_THREAD = 2000
_FORGOTTEN_KEYS, _FORGOTTEN_BYTES = 200, LEAST_BYTES // 2  # at once, to fit in a journal entry
Scoring = Callable[[], StepResult]


class ShardContext:
    """What all of a copy's shards share, for as long as it runs."""

    def __init__(
        self, settings: Settings, cluster: Cluster, runtime: Runtime, monitor: Monitor
    ) -> None:
        self.settings, self.cluster = settings, cluster
        self.runtime, self.monitor = runtime, monitor
        self.topics, self.copy_id = Topics.of(settings), runtime.unique()
        self.decoder, self.diagnosis = make_decoder(settings), Diagnosis(settings)
        self.partitions = 1  # of the input, as last heard

    @property
    def shards(self) -> int:
        return self.partitions if self.settings.input.by_partition else 1


class Phase(StrEnum):
    """Where a shard is in its life. One that continues a committed run skips SAVING."""

    RESTORING = "restoring"
    SAVING = "saving"  # what it learned from history, so that every commit can be continued
    RUNNING = "running"


class PendingShard:
    """A shard that has been assigned, while its stored state is read in the background."""

    def __init__(self, context: ShardContext, start: StartRecord, shard_id: ShardId) -> None:
        self.context, self.start, self.id = context, start, shard_id
        self.began = context.runtime.now()
        self.retry()

    def retry(self) -> None:
        context = self.context
        job = partial(plan_recovery, context.cluster, context.settings, self.start, self.id)
        self.plan = context.runtime.spawn("recovery", job)


class Shard:
    """Restores itself, then scores. Each live change is noted for the journal as it is made."""

    def __init__(
        self, pending: PendingShard, in_background: Callable[[Scoring, Event], StepResult]
    ) -> None:
        """`in_background` runs the scoring of a large batch, and returns when it is done."""
        self._context = context = pending.context
        self.id, self.name, self._began = pending.id, shard_name(pending.id), pending.began
        self._first_partitions = len(pending.start.offsets)
        self._moved: list[str] | None = None  # keys still to be forgotten, once they are known
        self._whole_topic, self._in_background = pending.id is None, in_background
        settings, generation = context.settings, pending.start.generation
        plan = pending.plan.result()
        self._source = source = TopicSource(settings.topic, generation)
        shards, diagnosis = context.shards, context.diagnosis
        self._pipeline = Pipeline(
            settings, source, partition=pending.id, shards=shards, diagnosis=diagnosis
        )
        self.engine = self._pipeline.engine
        self.restorer = Restorer(plan, self._pipeline)
        self.buffer = self.restorer.buffer
        self.checkpointer = Checkpointer(context.runtime, plan, settings.fingerprint, generation)
        self.phase = Phase.RESTORING
        self.committed = plan.resume
        has_read = plan.resume != pending.start.offsets_for(plan.resume)
        self._continues_a_run = bool(plan.checkpoint) and has_read
        self.outputs: list[ProducerRecord] = []
        self.output_bytes, self.first_output_at = 0, math.inf
        self.uncommitted = False
        self.used = 0  # events, since it went live
        self.tally = Tally(self.name, context.monitor.followed)
        self._learned = self._would_alert = 0

    @property
    def had_models(self) -> bool:
        """Whether an earlier run, with these settings, committed input and made models."""
        return self._continues_a_run and bool(self.engine.keys)

    @property
    def moving_since(self) -> float:
        """When partitions were added, if it is not yet known which keys have moved; or 0."""
        return self.engine.layout.moving_since if self._moved is None else 0.0

    @property
    def is_settled(self) -> bool:
        """Whether it has no keys that have moved to added partitions."""
        return not (self._has_old_layout or self.engine.layout.moving_since)

    @property
    def _has_old_layout(self) -> bool:
        return self._context.partitions > (self.engine.layout.partitions or self._first_partitions)

    def restore(self, threshold: Threshold) -> bool:
        """Take one step towards the committed offsets. Returns whether there was one to take."""
        if self.restorer.done:
            self._end_restoring()
            return True
        if (steps := self.restorer.take(self._context.decoder)) is None:
            return False
        self.checkpointer.note(None)
        for step in steps:
            result = self._apply(step, self.restorer.mode)
            self.checkpointer.note(None, result.records)
            self._learned += result.records
            self._would_alert += int(result.scored.flagged.sum())
        if not self.checkpointer.checkpoint:  # no journal tells what ε was
            self._pipeline.apply(threshold)
        return True

    def take_batch(self) -> bool:
        """Score what the buffer is ready to give. Returns whether it had anything."""
        ends = self.buffer.next_ends()
        if ends:
            self._run(JournalStep(ends))
        return bool(ends)

    def tick(self, seconds: float) -> None:
        # A shard may be idle only because its keys have moved.
        is_held = self.checkpointer.paused or self.engine.layout.moving_since
        if self.engine.needs_ticks and not is_held:
            self._run(JournalStep(self._step_ends, tick=seconds))

    def configure(self, threshold: Threshold) -> None:
        """Take up a change of ε, or of this shard's part of the limits on keys."""
        if threshold != self.engine.threshold:
            self._run(JournalStep(self._step_ends, threshold=threshold))
        limit = key_limit(self._context.settings, self._context.shards)
        if limit != self.engine.key_limit:
            self._run(JournalStep(self._step_ends, key_limit=limit))

    def follow_layout(self) -> bool:
        """Take a step of those that `moved_keys` describes. Returns whether there was one."""
        if self._whole_topic or not self._context.settings.input.key:
            return False
        partitions = self._context.partitions
        if self._has_old_layout:
            self._run(JournalStep(self._step_ends, layout=Layout(partitions, time.time())))
            self._moved = None
        elif self._moved:
            last = reversed(self._moved[-_FORGOTTEN_KEYS:])
            sizes = accumulate(len(key.encode()) for key in last)
            count = max(1, sum(size <= _FORGOTTEN_BYTES for size in sizes))
            self._run(JournalStep(self._step_ends, forget=self._moved[-count:]))
            del self._moved[-count:]
        elif self._moved is not None:
            self._run(JournalStep(self._step_ends, layout=Layout(partitions)))
            self._moved = None
        else:
            return False
        return True

    def end_moving(self, moved: list[str]) -> None:
        self._moved = moved

    def outputs_that_fit(self) -> list[ProducerRecord]:
        """Shortened only as they are committed, since a refusal may show a limit to be lower."""
        limits, outputs = self._context.cluster.limits, self.outputs
        rooms = {topic: limits.room(topic) for topic in {output.topic for output in outputs}}
        # Most are far too small to be worth measuring with their keys and headers.
        small = min(rooms.values(), default=0) // 4
        return [
            output if len(output.value or b"") < small else self._fit(output, rooms[output.topic])
            for output in outputs
        ]

    def mark_committed(self) -> None:
        self.committed = self.buffer.positions
        self.outputs, self.output_bytes, self.first_output_at = [], 0, math.inf
        self.uncommitted = False
        self.tally = Tally(self.name, self._context.monitor.followed)
        if self.phase is Phase.SAVING:
            self._go_live()

    @property
    def _step_ends(self) -> Offsets:
        """One partition's batches are not journalled, so a step has to say where it falls."""
        return {} if self._whole_topic else self.buffer.positions

    def _apply(self, step: Step, mode: Mode) -> StepResult:
        job = partial(self._pipeline.apply, step, mode)
        large = isinstance(step, Records) and len(step.table) >= RECORDS_WORTH_A_THREAD
        return self._in_background(job, self.engine.model_running) if large else job()

    def _run(self, step: JournalStep) -> None:
        batch, records = self.buffer.take(step.ends, self._context.decoder)
        implied_by_offsets = not self._whole_topic and step == JournalStep(step.ends)
        self.checkpointer.note(
            None if implied_by_offsets else step, len(records.table) if records else 0
        )
        self.uncommitted = True
        for each in step.pipeline_steps(records):
            self._add_output(self._apply(each, Mode.LIVE), batch, records)

    def _add_output(self, result: StepResult, batch: RawRecords, records: Records | None) -> None:
        self.used += result.used
        topics = self._context.topics
        outputs = [ProducerRecord(topics.alerts, alert.key, alert.json) for alert in result.alerts]
        letter = partial(dead_letter, topics.dead_letters, self._source, batch)
        rejected: dict[int, Rejection] = {}  # a record goes once, for the first of its events
        for at, rejection in result.rejections.items():
            rejected.setdefault(records.table.owner(at) if records else at, rejection)
        outputs += [letter(at, rejection) for at, rejection in rejected.items()]
        if outputs and not self.outputs:
            self.first_output_at = self._context.runtime.now()
        self.outputs += outputs
        self.output_bytes += sum(len(output.value or b"") for output in outputs)
        self.tally.add(result, windowed=bool(self._context.settings.input.window))

    def _fit(self, output: ProducerRecord, room: int) -> ProducerRecord:
        if (excess := output.size - room) <= 0:
            return output
        if output.headers:
            return shorten_dead_letter(output, excess)
        return replace(output, value=shorten_alert(output.value or b"", excess))

    def _end_restoring(self) -> None:
        self.restorer.finish()
        if self.checkpointer.checkpoint:
            self._go_live()
            return
        self.phase = Phase.SAVING
        if self._learned:
            log.info(
                "Shard %s learned %s records of history, of which %s would have been flagged. "
                "`stream-detector replay --topic %s --alerts FILE` shows them; a new kafka.group "
                'with kafka.start = "earliest" publishes them.',
                self.name,
                f"{self._learned:,}",
                f"{self._would_alert:,}",
                self._source.topic,
            )

    def _go_live(self) -> None:
        self.phase = Phase.RUNNING
        seconds = self._context.runtime.now() - self._began
        keys = f"{len(self.engine.keys):,}"
        log.info("Shard %s is running, with %s keys, after %.1f s.", self.name, keys, seconds)
        limit = key_limit(self._context.settings, self._context.shards)
        if self.engine.memory > limit.memory:
            log.warning(
                "Shard %s holds %s of keys, and model.max_memory allows it %s. When a new key "
                "comes, those idle longest will be forgotten until the rest fit.",
                self.name,
                format_size(self.engine.memory),
                format_size(limit.memory),
            )
