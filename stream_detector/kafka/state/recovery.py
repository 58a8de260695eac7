"""How a shard gets its state back: a plan made from the last commit, and the steps of it."""

import logging
from collections import deque
from dataclasses import dataclass, field

from stream_detector.config import Settings
from stream_detector.errors import TryAgainError
from stream_detector.events.table import Decoder
from stream_detector.kafka.client.cluster import Cluster, Committed, Offsets
from stream_detector.kafka.client.topics import Topics
from stream_detector.kafka.control.topic import StartRecord
from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.input.recent import history_start
from stream_detector.kafka.state.checkpoint import Checkpoint, SnapshotLocation, agreed_checkpoint
from stream_detector.kafka.state.journal import JournalStep, follow_chain
from stream_detector.kafka.state.snapshots import ShardId, Snapshot, StateTopic
from stream_detector.pipeline import End, KeyLimit, Mode, Pipeline, Step
from stream_detector.state.table import UNLIMITED

log = logging.getLogger(__name__)


@dataclass(slots=True)
class RecoveryPlan:
    """Load `snapshot`, go to `starts`, repeat `steps`, then learn on up to `resume`."""

    store: StateTopic
    resume: Offsets  # where alerts begin again
    commits: int = 0  # the number of the last one
    starts: Offsets = field(default_factory=dict)
    snapshot: Snapshot | None = None
    steps: list[JournalStep] = field(default_factory=list)
    checkpoint: Checkpoint | None = None  # set when this continues the committed run exactly
    journal_keys: list[str] = field(default_factory=list)
    previous: SnapshotLocation | None = None
    garbage: set[str] = field(default_factory=set)  # to be removed by the first commit


class Restorer:
    """Loads the snapshot. The caller then fills `buffer`, and applies the steps in `mode`."""

    def __init__(self, plan: RecoveryPlan, pipeline: Pipeline) -> None:
        if snapshot := plan.snapshot:
            pipeline.engine.restore(snapshot.state)
            snapshot.state.clear()  # the engine has the arrays now, and must be free to grow them
            pipeline.apply(snapshot.threshold)
            if plan.checkpoint:  # to evict what the committed run did
                keys, memory = snapshot.key_limit
                if keys == UNLIMITED:  # format 1 does not say
                    keys = pipeline.engine.key_limit.keys
                pipeline.apply(KeyLimit(keys, memory))
        self.buffer = MergeBuffer(plan.starts)
        self.mode = Mode.QUIET if snapshot else Mode.TRAIN
        self._pipeline, self._whole_topic = pipeline, plan.store.whole_topic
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


def plan_recovery(
    cluster: Cluster, settings: Settings, start: StartRecord, shard: ShardId
) -> RecoveryPlan:
    """Reads the state topic, so it belongs in the background."""
    # Asked now: the last owner may have committed partitions that this copy has not heard of.
    count = cluster.partition_count(settings.topic)
    partitions, share = (list(range(count)), 1.0) if shard is None else ([shard], 1 / count)
    store = StateTopic(cluster, Topics.of(settings).state, shard)
    resume, checkpoint = _last_commit(cluster, start, partitions, store)
    plan = RecoveryPlan(store, resume, commits=checkpoint.number if checkpoint else 0)
    location, plan.previous = _choose_snapshot(checkpoint, settings.fingerprint, store)
    stored = store.load(location)
    kept = plan.previous.page_keys() if plan.previous else []
    plan.garbage = (plan.garbage | stored.keys) - {*kept, store.spare_key}
    snapshot = stored.snapshot
    if location and not snapshot:
        log.error("Shard %s: its snapshot is damaged or missing.", store.shard)
    if snapshot and any(offset > resume.get(p, -1) for p, offset in snapshot.positions.items()):
        snapshot = None  # it has learned events that are about to be scored
    if snapshot and location and checkpoint and location == checkpoint.snapshot:
        chain = follow_chain(stored.journal, snapshot.journal, checkpoint.journal)
        steps = [step for entry in (chain or {}).values() for step in entry.steps]
        if any(step.ends.keys() - resume.keys() for step in steps):
            raise TryAgainError("The broker does not yet show all of the input's partitions.")
        if chain is None or any(e > resume[p] for step in steps for p, e in step.ends.items()):
            log.error("Shard %s: its journal is damaged; going on without it.", store.shard)
        else:
            plan.snapshot, plan.checkpoint, plan.steps = snapshot, checkpoint, steps
            plan.starts = dict.fromkeys(resume, 0) | start.offsets_for(resume) | snapshot.positions
            plan.starts = {p: min(offset, resume[p]) for p, offset in plan.starts.items()}
            plan.journal_keys = list(chain)
            plan.garbage -= {*chain, *location.page_keys()}
            return plan
    plan.snapshot = snapshot
    plan.starts = history_start(cluster, settings, resume, share)
    for partition, offset in snapshot.positions.items() if snapshot else ():
        plan.starts[partition] = max(offset, plan.starts[partition])
    return plan


def _last_commit(
    cluster: Cluster, start: StartRecord, partitions: list[int], store: StateTopic
) -> tuple[Offsets, Checkpoint | None]:
    committed = _or_later_spare(cluster.committed(start.topic, partitions), store)
    checkpoint = _checkpoint_of(committed)
    if checkpoint and checkpoint.generation != start.generation:
        committed, checkpoint = {}, None  # they are offsets of a topic that has been deleted
    resume = start.offsets_for(partitions) | {p: commit.offset for p, commit in committed.items()}
    for partition, end in cluster.end_offsets(start.topic, partitions, stable=False).items():
        if resume[partition] > end:
            log.error(
                "Partition %d ends at offset %d, before the committed %d. Going on from its end.",
                partition,
                end,
                resume[partition],
            )
            resume[partition] = end
    return resume, checkpoint


def _or_later_spare(committed: dict[int, Committed], store: StateTopic) -> dict[int, Committed]:
    """Offsets expire. And after a restart, Kafka 4.1 may answer before it has loaded them all."""
    checkpoint, since = _checkpoint_of(committed), 0
    if checkpoint and store.holds(checkpoint.snapshot):
        store.partition = checkpoint.snapshot.partition
        since = checkpoint.snapshot.offset + checkpoint.snapshot.pages
    elif committed:
        return committed  # an operator has moved them, or the other kind of shard
    spare = store.read_spare(since)
    later = _checkpoint_of(spare)
    if later is None or (checkpoint and later.number <= checkpoint.number):
        return committed
    log.info("Shard %s: the group's offsets are missing or old; using their spare.", store.shard)
    return spare


def _checkpoint_of(committed: dict[int, Committed]) -> Checkpoint | None:
    return agreed_checkpoint(commit.metadata for commit in committed.values())


def _choose_snapshot(
    checkpoint: Checkpoint | None, fingerprint: str, store: StateTopic
) -> tuple[SnapshotLocation | None, SnapshotLocation | None]:
    """The snapshot made under these settings, and one made under others to keep for a rollback."""
    if checkpoint is None or not store.holds(checkpoint.snapshot):
        return None, None
    latest, older, shard = checkpoint.snapshot, checkpoint.previous, store.shard
    if latest.fingerprint == fingerprint:
        return latest, older
    if older and older.fingerprint == fingerprint:
        log.info("Shard %s: the model settings were rolled back; using their snapshot.", shard)
        return older, latest
    log.info("Shard %s: the model settings have changed, so it learns afresh.", shard)
    return None, older if older and latest.is_empty else latest
