"""Keeps one shard recoverable: its journal, its snapshots, and the removal of old ones."""

import logging
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from stream_detector.engine import Engine
from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.kafka.state.checkpoint import Checkpoint, SnapshotLocation, page_keys
from stream_detector.kafka.state.journal import JournalStep, make_chain
from stream_detector.kafka.state.recovery import RecoveryPlan
from stream_detector.kafka.state.snapshots import JOURNAL, SNAPSHOT, Snapshot
from stream_detector.live.commit import Commit
from stream_detector.live.runtime import Runtime

log = logging.getLogger(__name__)

SNAPSHOT_SECONDS = 600.0
# A recovery learns again all that came after the snapshot, and a snapshot's cost grows with
# the keys. These bound the first in seconds, and the second as a share of the work.
SNAPSHOT_RECORDS = 2_000_000
SNAPSHOT_RECORDS_PER_KEY = 30
_LEAST_SHARE = 1 / 20  # of SNAPSHOT_RECORDS, for one of many shards
_RETRY_SECONDS = 5.0
_MOST_PAUSED = 0.1  # the share of the time that a shard may wait for its snapshots
_MOST_JOURNAL_NUMBERS = 20_000  # that may wait for a commit
_ARCHIVE_FRAMING_BYTES = 512  # for each array


@dataclass(slots=True)
class _PendingSnapshot:
    """A snapshot from when it is begun until a commit points to it."""

    snapshot: Snapshot
    began: float
    location: Future[SnapshotLocation]
    covers: int  # this many of the journal's entries
    page_keys: list[str]  # all that it might write
    offered: bool = False  # to a commit, which may have gone through


class Checkpointer:
    """Gathers a shard's journal steps, writes its snapshots, and adds both to its commits."""

    def __init__(
        self, runtime: Runtime, plan: RecoveryPlan, fingerprint: str, generation: int
    ) -> None:
        self._runtime, self._store = runtime, plan.store
        self._fingerprint, self._generation = fingerprint, generation
        self.checkpoint, self._previous = plan.checkpoint, plan.previous
        self._commits = plan.commits
        self._garbage, self._journal_keys = plan.garbage, plan.journal_keys
        self._steps: list[JournalStep] = []
        self._offered_entries: list[str] = []  # the keys that the latest commit gave the steps
        self._journal_size = 0  # how many numbers the steps hold
        self._pending: _PendingSnapshot | None = None
        self._retry_at = 0.0
        self._changed_at: float | None = None
        self._records = 0
        self.copied_bytes = 0  # by the latest snapshot; 0 if it was written from the shard's arrays

    @property
    def journal_full(self) -> bool:
        return self._journal_size > _MOST_JOURNAL_NUMBERS

    @property
    def saving(self) -> bool:
        return self._pending is not None

    @property
    def writing(self) -> bool:
        """Whether a snapshot is on its way to the broker."""
        return self._pending is not None and not self._pending.location.done()

    @property
    def paused(self) -> bool:
        """Whether the shard must not change, as a snapshot is being written from its own arrays."""
        return self.writing and not self.copied_bytes

    @property
    def saved(self) -> SnapshotLocation | None:
        """The snapshot that the broker has acknowledged, and no commit yet points to."""
        if self._pending is None or self.writing or self._pending.location.exception():
            return None
        return self._pending.location.result()

    @property
    def changed(self) -> bool:
        """Whether there is state that no snapshot has."""
        return self._changed_at is not None or self.checkpoint is None

    def note(self, step: JournalStep | None, records: int = 0) -> None:
        """The state has changed; by `step`, unless the offsets alone tell how."""
        if step:
            self._steps.append(step)
            self._journal_size += step.size
        self._records += records
        if self._changed_at is None:
            self._changed_at = self._runtime.now()

    def snapshot_due(self, keys: int, share: float) -> bool:
        now = self._runtime.now()
        if self._pending or now < self._retry_at or not self.changed:
            return False
        enough = max(SNAPSHOT_RECORDS * max(share, _LEAST_SHARE), SNAPSHOT_RECORDS_PER_KEY * keys)
        old = self._changed_at is not None and now - self._changed_at >= SNAPSHOT_SECONDS
        return self._records >= enough or old or self.checkpoint is None

    def start_snapshot(self, engine: Engine, positions: Offsets, copy: bool = False) -> None:
        """Write the state, which must be as it was committed, in the background.

        Without `copy`, the shard is `paused` until that is done.
        """
        assert not self._steps
        after, page_bytes = self._store.end(), self._store.page_bytes
        head = self.checkpoint.journal if self.checkpoint else None
        state = engine.export(copy)
        size = sum(array.nbytes for array in state.values())
        self.copied_bytes = size if copy else 0
        snapshot = Snapshot(positions, engine.threshold, head, state, engine.key_limit)
        snapshot.is_empty = not engine.keys
        name = self._store.key(SNAPSHOT, self._runtime.unique())
        save = partial(self._store.save, snapshot, name, self._fingerprint, after)
        keys = page_keys(name, 2 + (size + _ARCHIVE_FRAMING_BYTES * len(state)) // page_bytes)
        began, covers = self._runtime.now(), len(self._journal_keys)
        location = self._runtime.spawn("snapshots", save)
        self._pending = _PendingSnapshot(snapshot, began, location, covers, keys)
        self._changed_at, self._records = None, 0

    def discard_failed_snapshot(self) -> None:
        """If the snapshot could not be written, try again soon. Raises what will not pass."""
        if not (self._pending and self._pending.location.done()):
            return
        try:
            self._pending.location.result()
        except TryAgainError as error:
            log.warning("Shard %s: no snapshot was made. %s", self._store.shard, error)
            self._garbage.update(self._pending.page_keys)
            self._pending, self._retry_at = None, self._runtime.now() + _RETRY_SECONDS
            self.note(None, SNAPSHOT_RECORDS)

    def add_to(self, commit: Commit, positions: Offsets, publishes: bool) -> Checkpoint:
        """Add what recovery needs. Forgets nothing until `committed`, as the commit may fail.

        The spare follows each commit that `publishes`, so going back to it repeats no output.
        """
        store, last, new = self._store, self.checkpoint, self.saved
        head, garbage = last.journal if last else None, self._garbage
        if self._steps:
            entries = make_chain(head, self._steps, self._new_entry_key, store.value_bytes)
            commit.records.extend(store.record(key, entry) for key, entry in entries.items())
            self._offered_entries = list(entries)
            head = self._offered_entries[-1]
        if new and self._pending:
            self._pending.offered = True
            replaced = last.snapshot.page_keys() if last else []
            garbage = garbage | {*replaced, *self._journal_keys[: self._pending.covers]}
        location = new or (last.snapshot if last else None)
        assert location
        checkpoint = Checkpoint(self._generation, location, head, self._previous, self._commits + 1)
        if new or publishes:
            commit.cleanup.append(store.spare(positions, checkpoint))
        commit.cleanup.extend(store.record(key, None) for key in sorted(garbage))
        return checkpoint

    def refused(self) -> None:
        """The last commit surely was not made."""
        if self._pending:
            self._pending.offered = False

    def committed(self, checkpoint: Checkpoint) -> None:
        last = self.checkpoint
        if self._pending and not (last and last.snapshot == checkpoint.snapshot):
            del self._journal_keys[: self._pending.covers]
            if last and not self.copied_bytes:
                began = self._pending.began
                self._retry_at = began + (self._runtime.now() - began) / _MOST_PAUSED
            self._pending = None
        if self._steps:
            self._journal_keys += self._offered_entries
        self.checkpoint, self._commits, self._garbage = checkpoint, checkpoint.number, set()
        self._steps, self._journal_size = [], 0

    def abandon(self) -> None:
        """Remove a snapshot that nothing will ever point to."""
        pending, self._pending = self._pending, None
        if pending and not pending.offered and not pending.location.cancel():
            pending.snapshot.abandoned = True  # it may hold arrays, whose room a recovery needs
            self._runtime.spawn("snapshots", partial(self._store.erase, pending.page_keys))

    def _new_entry_key(self) -> str:
        return self._store.key(JOURNAL, self._runtime.unique())
