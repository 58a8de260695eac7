"""A copy's shards, from one connection to the cluster until it has to be made anew."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from threading import Event

from confluent_kafka import TopicPartition

from stream_detector.config import Threshold
from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.control.topic import StartRecord
from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.input.reader import Reader
from stream_detector.kafka.state.snapshots import ShardId, shard_name
from stream_detector.live.commit import AtLeastOnce, Commit, ExactlyOnce, NotCommittedError
from stream_detector.live.commit_pace import CommitPace
from stream_detector.live.membership import Membership
from stream_detector.live.settings_warnings import SettingsWarnings
from stream_detector.live.shard import (
    RECORDS_WORTH_A_THREAD,
    PendingShard,
    Phase,
    Scoring,
    Shard,
    ShardContext,
)
from stream_detector.pipeline import StepResult

log = logging.getLogger(__name__)

_IDLE_COMMIT_INTERVAL = 1800.0  # a group's offsets expire if they are never renewed
_MOST_OUTPUTS, _MOST_OUTPUT_BYTES = 20_000, 16 << 20
_HANDOVER_SECONDS = 60.0
_COPIED_BYTES = 64 << 20


class Session:
    """Owns the shards and the clients that feed them. The loop says when to fetch or commit."""

    def __init__(
        self,
        context: ShardContext,
        start: StartRecord,
        warnings: SettingsWarnings,
        may_commit: Callable[["Session"], bool],
    ) -> None:
        """`may_commit` is asked before a hand-over."""
        self.context, self.start, self._monitor = context, start, context.monitor
        self._warnings, self._may_commit = warnings, may_commit
        self.pending: dict[ShardId, PendingShard] = {}
        self.shards: dict[ShardId, Shard] = {}
        self._reader = Reader(context.cluster, context.settings, self._note_gap)
        self.membership = Membership(context.cluster, context.settings, self._release)
        self._fetch_failure: Exception | None = None
        self._publisher: ExactlyOnce | AtLeastOnce | None = None
        self._pace = CommitPace()  # it outlasts a publisher that has failed
        self._now = context.runtime.now
        self.committed_at = self._renewed_at = self._now()

    @property
    def running(self) -> list[Shard]:
        return [shard for shard in self.shards.values() if shard.phase is Phase.RUNNING]

    @property
    def restoring(self) -> bool:
        return bool(self.pending) or any(s.phase is Phase.RESTORING for s in self.shards.values())

    @property
    def all_running(self) -> bool:
        return not self.pending and len(self.running) == len(self.shards)

    @property
    def caught_up(self) -> bool:
        return all(shard.buffer.drained for shard in self.shards.values())

    @property
    def output_full(self) -> bool:
        shards = self.shards.values()
        return (
            sum(len(shard.outputs) for shard in shards) >= _MOST_OUTPUTS
            or sum(shard.output_bytes for shard in shards) >= _MOST_OUTPUT_BYTES
        )

    @property
    def journal_full(self) -> bool:
        return any(shard.checkpointer.journal_full for shard in self.shards.values())

    @property
    def snapshot_ready(self) -> bool:
        """Snapshots that are written together wait for each other, and share a commit."""
        each = [shard.checkpointer for shard in self.shards.values()]
        return any(one.saved for one in each) and not any(one.writing for one in each)

    @property
    def renewal_due(self) -> bool:
        return self._now() - self._renewed_at >= _IDLE_COMMIT_INTERVAL and bool(self.running)

    def take_ownership(self) -> None:
        """Follow the group, and begin to recover the shards that it has given us."""
        self.membership.poll()
        new = self.membership.owned - self.pending.keys() - self.shards.keys()
        for shard_id in sorted(new, key=str):
            # Before offsets are read, so that an earlier owner's last transaction is settled.
            self._publisher = self._publisher or self._new_publisher()
            self.pending[shard_id] = PendingShard(self.context, self.start, shard_id)
        for shard_id, pending in list(self.pending.items()):
            if pending.plan.done():
                try:
                    self.shards[shard_id] = Shard(pending, self._read_during)
                    del self.pending[shard_id]
                except TryAgainError as error:
                    log.info("Shard %s is waiting. %s", shard_name(shard_id), error)
                    pending.retry()

    def fetch(self, timeout: float, idle: bool = False) -> int:
        """Returns how many records and notices came. If `idle`, the first ends the wait."""
        failure, self._fetch_failure = self._fetch_failure, None
        try:
            if failure:
                raise failure
            return (self._reader.wait if idle else self._reader.fetch)(self._buffers, timeout)
        except TryAgainError:
            self.drop_all()  # records may have been dropped along with the error
            raise

    def work(self, threshold: Threshold) -> bool:
        """Give each shard one step. Returns whether any had something to do."""
        busy, full = False, self.output_full or self.journal_full
        if self._copied_bytes and self._spare_bytes < 0:
            return False  # new keys need the room that a snapshot's copy has
        for shard in self.shards.values():
            if shard.phase is Phase.RESTORING:
                busy |= shard.restore(threshold)
            elif shard.phase is Phase.RUNNING and not full and not shard.checkpointer.paused:
                shard.configure(threshold)
                busy |= shard.follow_layout() or shard.take_batch()
                full = bool(shard.outputs) and (self.output_full or self.journal_full)
        return busy

    def commit(self, snapshots_only: bool = False) -> None:
        """Commit, together, every shard that has something to commit.

        `snapshots_only` leaves out those that have read anything since their last commit.
        """
        renewing, due = self.renewal_due and not snapshots_only, []
        for shard in self.shards.values():
            shard.checkpointer.discard_failed_snapshot()
            if shard.uncommitted and snapshots_only:
                continue
            renewed = renewing and shard.phase is Phase.RUNNING
            if shard.uncommitted or shard.checkpointer.saved or renewed:
                due.append(shard)
        if due:
            self._publish(due)
        self.committed_at = self._now()
        if renewing:
            self._renewed_at = self.committed_at

    def start_snapshots(self) -> None:
        """Begin those that are due: from a copy if there is room, and otherwise one at a time."""
        shards, share = self.shards.values(), 1 / self.context.shards
        for shard in shards:
            shard.checkpointer.discard_failed_snapshot()
            at_rest = shard.phase is not Phase.RESTORING and not shard.uncommitted
            if not (at_rest and shard.checkpointer.snapshot_due(len(shard.engine.keys), share)):
                continue
            writing = sum(other.checkpointer.writing for other in shards)
            few = writing < 2 or self._copied_bytes < _COPIED_BYTES
            saving = shard.phase is Phase.SAVING  # it waits for its snapshot anyway
            copy = not saving and few and shard.engine.memory <= self._spare_bytes
            if copy or saving or not writing:
                shard.checkpointer.start_snapshot(shard.engine, shard.buffer.positions, copy)

    def hand_over(self, shard_ids: Iterable[ShardId]) -> bool:
        """Commit and snapshot these shards if allowed, to spare their next owner the relearning."""
        if not self._may_commit(self):
            return False
        shards = [self.shards[shard_id] for shard_id in shard_ids if shard_id in self.shards]
        shards = [shard for shard in shards if shard.phase is not Phase.RESTORING]
        deadline = self._now() + _HANDOVER_SECONDS
        for _ in range(2):  # a snapshot that is under way is out of date already
            self._commit_patiently()
            for shard in shards:
                if shard.checkpointer.changed and not shard.checkpointer.saving:
                    shard.checkpointer.start_snapshot(shard.engine, shard.buffer.positions)
            while self._now() < deadline and any(shard.checkpointer.writing for shard in shards):
                self._monitor.beat()
                self.context.runtime.sleep(0.005)
        self._commit_patiently()
        return True

    def drop(self, shard_ids: Iterable[ShardId]) -> None:
        """Forget shards. Those that we still own are recovered from their last commit."""
        for shard_id in list(shard_ids):
            if pending := self.pending.pop(shard_id, None):
                pending.plan.cancel()
            if shard := self.shards.pop(shard_id, None):
                shard.checkpointer.abandon()
        if not self.shards and not self.pending:
            self._publisher = None

    def follow_partitions(self, partitions: int) -> None:
        """Some have been added. A topic shard must be dropped first."""
        by_partition = self.context.settings.input.by_partition
        moved = " Keys that move to them start afresh." if by_partition else ""
        log.warning("The input now has %d partitions.%s", partitions, moved)
        self.context.partitions = partitions
        # What waits for a commit may take a key that has moved for one that has stopped.
        self.drop(shard.id for shard in self.shards.values() if shard.outputs)

    def drop_all(self) -> None:
        self.drop([*self.pending, *self.shards])

    def close(self) -> None:
        self.drop_all()
        for client in (self.membership, self._reader):
            with suppress(TryAgainError):  # the group notices by itself that we have gone
                self.context.runtime.within(5, client.close)

    @property
    def _buffers(self) -> list[MergeBuffer]:
        return [shard.buffer for shard in self.shards.values()]

    @property
    def _copied_bytes(self) -> int:
        each = (shard.checkpointer for shard in self.shards.values())
        return sum(one.copied_bytes for one in each if one.writing)

    @property
    def _spare_bytes(self) -> int:
        """What the keys, and the copies that snapshots hold, leave of model.max_memory."""
        used = sum(shard.engine.memory for shard in self.shards.values()) + self._copied_bytes
        return self.context.settings.model.max_memory - used

    def _read_during(self, job: Scoring, model_running: Event) -> StepResult:
        """Score on another core, while the next batch is fetched and decoded on this one."""
        model_running.clear()
        scoring = self.context.runtime.spawn("scoring", job)
        scoring.add_done_callback(lambda _: model_running.set())
        model_running.wait()  # until then the job needs the GIL, and a fetch would only delay it
        if not self._fetch_failure:
            try:
                self._reader.fetch(self._buffers, 0)
            except (TryAgainError, UserError) as error:
                self._fetch_failure = error  # it waits until this batch is whole
        with suppress(TryAgainError, UserError):  # the decoder will fail again, in its turn
            for shard in self.running:
                if shard.buffer.decode_ahead(self.context.decoder, RECORDS_WORTH_A_THREAD):
                    break
        return scoring.result()

    def _commit_patiently(self) -> None:
        """When copies stop together, each one's leaving fails the others' commits for a moment."""
        for pause in (0.1, 0.5):
            try:
                return self.commit()
            except NotCommittedError:
                self.context.runtime.sleep(pause)
        return self.commit()

    def _publish(self, shards: list[Shard]) -> None:
        if any(shard.outputs for shard in shards):
            self._require_same_topic()
        commit, topic, checkpoints = Commit([], [], []), self.start.topic, []
        for shard in shards:
            commit.records.extend(shard.outputs_that_fit())
            positions = shard.buffer.positions
            checkpoints.append(shard.checkpointer.add_to(commit, positions, bool(shard.outputs)))
            metadata = checkpoints[-1].encode()
            for partition, offset in positions.items():
                commit.offsets.append(TopicPartition(topic, partition, offset, metadata))
        assert self._publisher
        began = self._now()
        try:
            self._publisher.commit(commit, self.membership.consumer)
        except NotCommittedError:
            for shard in shards:
                shard.checkpointer.refused()
            raise
        except TryAgainError:
            self.drop_all()  # it may have gone through, and only the cluster can tell
            raise
        self._warnings.review_commit(self.shards.values(), began)
        self._monitor.committed([shard.tally for shard in shards], self._now() - began)
        for shard, checkpoint in zip(shards, checkpoints, strict=True):
            shard.checkpointer.committed(checkpoint)
            shard.mark_committed()

    def _require_same_topic(self) -> None:
        """The reader goes on unawares in a topic made again, whose records will be read anew."""
        name = self.start.topic
        topic = self.context.cluster.describe(name)
        if topic is None or not topic.may_be(self.start.topic_id):
            raise NotCommittedError(f'"{name}" is no longer the topic that was being read.')
        if self.context.settings.input.by_partition and topic.partitions > self.context.partitions:
            self.follow_partitions(topic.partitions)
            raise TryAgainError("Partitions were added before a commit.")

    def _new_publisher(self) -> ExactlyOnce | AtLeastOnce:
        settings, cluster = self.context.settings, self.context.cluster
        if settings.kafka.guarantee == "at-least-once":
            return AtLeastOnce(cluster, self._stay_alive)
        by_partition = settings.input.by_partition
        name = f"{settings.group}.{self.context.copy_id}" if by_partition else settings.group
        return ExactlyOnce(cluster, self.context.runtime, name, self._pace, self._stay_alive)

    def _stay_alive(self) -> None:
        """During a slow commit. Asking for no records counts as a poll, and runs no callback."""
        self._monitor.beat()
        self.membership.consumer.consume(0, 0)

    def _release(self, shard_ids: set[ShardId], cleanly: bool) -> None:
        names = [self.shards[shard_id].name for shard_id in shard_ids if shard_id in self.shards]
        try:
            if names and cleanly and self.hand_over(shard_ids):
                log.info("Handed over shard %s.", ", ".join(sorted(names)))
            elif names:
                log.warning(
                    "Lost shard %s; its next owner goes on from the last commit.", ", ".join(names)
                )
        except (NotCommittedError, TryAgainError) as error:
            log.warning("%s The next owner goes on from the last commit.", error)
        finally:
            self.drop(shard_ids)

    def _note_gap(self, partition: int, start: int, end: int) -> None:
        shard = self.shards.get(partition) or self.shards[None]
        unscored = end - max(start, shard.committed[partition])
        if unscored > 0:
            self._monitor.lost(unscored)
            log.error(
                "Retention removed %s records of partition %d before they were scored. "
                "Going on from offset %d.",
                f"{unscored:,}",
                partition,
                end,
            )
        elif shard.checkpointer.checkpoint:
            log.warning("Retention removed records that shard %s had learned.", shard.name)
