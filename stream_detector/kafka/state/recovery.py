"""Works out, from the last commit, how a shard gets its state back."""

import logging
from dataclasses import dataclass, field

from stream_detector.config import Settings
from stream_detector.kafka.client.cluster import Cluster, Offsets
from stream_detector.kafka.control.topic import StartRecord
from stream_detector.kafka.input.history import history_start
from stream_detector.kafka.state.checkpoint import Checkpoint, SnapshotLocation, agreed_checkpoint
from stream_detector.kafka.state.journal import JournalStep, follow_chain
from stream_detector.kafka.state.snapshots import Snapshot, StateTopic

log = logging.getLogger(__name__)


@dataclass(slots=True)
class RecoveryPlan:
    """Load `snapshot`, go to `starts`, repeat `steps`, then learn on up to `resume`."""

    resume: Offsets  # where alerts begin again
    starts: Offsets = field(default_factory=dict)
    snapshot: Snapshot | None = None
    steps: list[JournalStep] = field(default_factory=list)
    checkpoint: Checkpoint | None = None  # set when this continues the committed run exactly
    journal_keys: list[str] = field(default_factory=list)
    previous: SnapshotLocation | None = None
    garbage: set[str] = field(default_factory=set)  # to be removed by the first commit


def plan_recovery(
    cluster: Cluster,
    settings: Settings,
    start: StartRecord,
    partitions: list[int],
    store: StateTopic,
    share: float,
) -> RecoveryPlan:
    """Reads the state topic, so it belongs in the background."""
    resume, checkpoint = _last_commit(cluster, settings, start, partitions, store)
    plan = RecoveryPlan(resume)
    location = _choose_snapshot(checkpoint, settings.fingerprint, store, plan)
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
    cluster: Cluster,
    settings: Settings,
    start: StartRecord,
    partitions: list[int],
    store: StateTopic,
) -> tuple[Offsets, Checkpoint | None]:
    committed = cluster.committed(settings.topic, partitions) or store.read_spare()
    checkpoint = agreed_checkpoint(commit.metadata for commit in committed.values())
    if checkpoint and checkpoint.generation != start.generation:
        committed, checkpoint = {}, None  # they are offsets of a topic that has been deleted
    resume = start.offsets_for(partitions) | {p: commit.offset for p, commit in committed.items()}
    for partition, end in cluster.end_offsets(settings.topic, partitions, stable=False).items():
        if resume[partition] > end:
            log.error(
                "Partition %d ends at offset %d, before the committed %d. Going on from its end.",
                *(partition, end, resume[partition]),
            )
            resume[partition] = end
    return resume, checkpoint


def _choose_snapshot(
    checkpoint: Checkpoint | None, fingerprint: str, store: StateTopic, plan: RecoveryPlan
) -> SnapshotLocation | None:
    """The snapshot made under these settings. One made under others is kept for a rollback."""
    if checkpoint is None or not checkpoint.snapshot.id.startswith(f"{store.shard}/"):
        return None
    store.partition = checkpoint.snapshot.partition
    if checkpoint.snapshot.fingerprint == fingerprint:
        plan.previous = checkpoint.previous
        return checkpoint.snapshot
    plan.previous, older = checkpoint.snapshot, checkpoint.previous
    if older and older.fingerprint == fingerprint:
        log.info(
            "Shard %s: the model settings were rolled back; using their snapshot.", store.shard
        )
        return older
    log.info("Shard %s: the model settings have changed, so it learns afresh.", store.shard)
    return None
