"""The way from a shard's snapshot to its last commit, a step at a time."""

from collections import deque

from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.state.journal import JournalStep
from stream_detector.kafka.state.recovery import RecoveryPlan
from stream_detector.pipeline import End, Mode, Pipeline


class Restorer:
    def __init__(self, plan: RecoveryPlan, pipeline: Pipeline, whole_topic: bool) -> None:
        """Loads the snapshot into `pipeline`. The caller fills `buffer` and applies the steps."""
        if plan.snapshot:
            pipeline.engine.restore(plan.snapshot.state)
            pipeline.apply(plan.snapshot.threshold)
        self.buffer = MergeBuffer(plan.starts)
        self.mode = Mode.QUIET if plan.snapshot else Mode.TRAIN
        self._pipeline, self._whole_topic = pipeline, whole_topic
        self._starts, self._resume, self._journal = plan.starts, plan.resume, deque(plan.steps)

    @property
    def done(self) -> bool:
        return not self._journal and self.buffer.reached(self._resume)

    @property
    def remaining(self) -> tuple[int, int]:
        """How many offsets are left, and of how many."""
        end = sum(self._resume.values())
        return end - sum(self.buffer.positions.values()), end - sum(self._starts.values())

    def next_step(self) -> JournalStep | None:
        """None while its records are awaited. The same until it is `taken`."""
        step = self._journal[0] if self._journal else None
        goal = step.ends if step else self._resume
        # Only a topic shard's journal gives whole batches; any other way may be long.
        if not (step and self._whole_topic) and not self.buffer.reached(goal):
            ends = self.buffer.next_ends(goal)
            return JournalStep(ends) if ends else None
        return step if self.buffer.holds(goal) else None

    def taken(self, step: JournalStep) -> None:
        if self._journal and step is self._journal[0]:
            self._journal.popleft()

    def finish(self) -> None:
        if self.mode is Mode.TRAIN:
            self._pipeline.apply(End.TRAINING)
