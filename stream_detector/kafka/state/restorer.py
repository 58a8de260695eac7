"""The way from a shard's snapshot to its last commit, a step at a time."""

from collections import deque

from stream_detector.events.table import Decoder
from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.state.journal import JournalStep
from stream_detector.kafka.state.recovery import RecoveryPlan
from stream_detector.pipeline import End, KeyLimit, Mode, Pipeline, Step


class Restorer:
    """Loads the snapshot. The caller then fills `buffer`, and applies the steps in `mode`."""

    def __init__(self, plan: RecoveryPlan, pipeline: Pipeline, whole_topic: bool) -> None:
        if snapshot := plan.snapshot:
            pipeline.engine.restore(snapshot.state)
            pipeline.apply(snapshot.threshold)
            if plan.checkpoint and snapshot.key_limit:  # to evict what the committed run did
                pipeline.apply(KeyLimit(snapshot.key_limit))
        self.buffer = MergeBuffer(plan.starts)
        self.mode = Mode.QUIET if snapshot else Mode.TRAIN
        self._pipeline, self._whole_topic = pipeline, whole_topic
        self._resume, self._journal = plan.resume, deque(plan.steps)
        self.total = self.remaining

    @property
    def done(self) -> bool:
        return not self._journal and self.buffer.reached(self._resume)

    @property
    def remaining(self) -> int:
        """How many offsets are left, of `total`."""
        return sum(self._resume.values()) - sum(self.buffer.positions.values())

    def take(self, decoder: Decoder) -> list[Step] | None:
        """The next steps, or None while their records are awaited. May be repeated if it fails."""
        if not (step := self._next()):
            return None
        _, records = self.buffer.take(step.ends, decoder)
        if self._journal and step is self._journal[0]:
            self._journal.popleft()
        return step.pipeline_steps(records)

    def finish(self) -> None:
        if self.mode is Mode.TRAIN:
            self._pipeline.apply(End.TRAINING)

    def _next(self) -> JournalStep | None:
        step = self._journal[0] if self._journal else None
        goal = step.ends if step else self._resume
        # Only a topic shard's journal gives whole batches; any other way may be long.
        if not (step and self._whole_topic) and not self.buffer.reached(goal):
            ends = self.buffer.next_ends(goal)
            return JournalStep(ends) if ends else None
        return step if self.buffer.has_fetched(goal) else None
