"""A copy's shards, from one connection to the cluster until it has to be made anew."""

import logging
import math
from collections.abc import Callable, Iterable
from contextlib import suppress

from confluent_kafka import TopicPartition

from stream_detector.config import Threshold
from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.input.reader import Reader
from stream_detector.live.commit import (
    AtLeastOnce,
    Commit,
    ExactlyOnce,
    NotCommittedError,
    Publisher,
)
from stream_detector.live.membership import Membership, ShardId
from stream_detector.live.settings_warnings import SettingsWarnings
from stream_detector.live.shard import PendingShard, Phase, Shard, ShardContext
from stream_detector.models.scores import Scores
from stream_detector.monitor import Monitor

log = logging.getLogger(__name__)

OUTPUT_DELAY = 0.05  # the longest that an alert waits for its commit, when caught up
COMMIT_INTERVAL = 1.0
_IDLE_COMMIT_INTERVAL = 1800.0  # a group's offsets expire if they are never renewed
_MOST_OUTPUTS, _MOST_OUTPUT_BYTES = 20_000, 16 << 20
_HANDOVER_SECONDS = 60.0
_COPIED_BYTES = 64 << 20


class Session:
    def __init__(self, context: ShardContext, monitor: Monitor, name: str) -> None:
        """`name` is unique to this process."""
        self.context, self._monitor, self._name = context, monitor, name
        self.pending: dict[ShardId, PendingShard] = {}
        self.shards: dict[ShardId, Shard] = {}
        self._reader = Reader(context.cluster, context.settings, self._note_gap)
        self.membership = Membership(context.cluster, context.settings, self._release)
        self._fetch_failure: Exception | None = None
        self._publisher: Publisher | None = None
        self.may_commit = True
        self._warnings = SettingsWarnings(context.settings)
        self._now = context.runtime.now
        self._committed_at = self._renewed_at = self._now()
        self._output_at = math.inf

    @property
    def running(self) -> list[Shard]:
        return [shard for shard in self.shards.values() if shard.phase is Phase.RUNNING]

    @property
    def restoring(self) -> bool:
        return bool(self.pending) or any(s.phase is Phase.RESTORING for s in self.shards.values())

    @property
    def full(self) -> bool:
        """Whether all work has to wait for a commit."""
        shards = self.shards.values()
        return (
            sum(len(shard.outputs) for shard in shards) >= _MOST_OUTPUTS
            or sum(shard.output_bytes for shard in shards) >= _MOST_OUTPUT_BYTES
            or any(shard.checkpointer.journal_full for shard in shards)
        )

    def take_ownership(self) -> None:
        """Follow the group, and begin to recover the shards that it has given us."""
        self.membership.poll()
        for shard_id in sorted(
            self.membership.owned - self.pending.keys() - self.shards.keys(), key=str
        ):
            # Before offsets are read, so that an earlier owner's last transaction is settled.
            self._publisher = self._publisher or self._new_publisher()
            self.pending[shard_id] = PendingShard(self.context, shard_id)
        for shard_id, claim in list(self.pending.items()):
            if claim.plan.done():
                try:
                    self.shards[shard_id] = Shard(claim, claim.plan.result())
                    del self.pending[shard_id]
                except TryAgainError as error:
                    log.info("Shard %s is waiting. %s", claim.name, error)
                    claim.retry()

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
        busy, full = False, self.full
        for shard in self.shards.values():
            if shard.phase is Phase.RESTORING:
                busy |= shard.restore(threshold)
            elif shard.phase is Phase.RUNNING and not full:
                shard.use(threshold)
                busy |= shard.take_batch()
                full = bool(shard.outputs) and self.full
        return busy

    def commit_due(self, behind: bool) -> bool:
        now, shards = self._now(), self.shards.values()
        if self._output_at == math.inf and any(shard.outputs for shard in shards):
            self._output_at = now
        waited = now - self._committed_at
        return (
            (now - self._output_at >= OUTPUT_DELAY and not behind)
            or (waited >= COMMIT_INTERVAL and any(shard.uncommitted for shard in shards))
            or (now - self._renewed_at >= _IDLE_COMMIT_INTERVAL and bool(self.running))
            or (
                any(shard.checkpointer.saved() for shard in shards)
                and not any(shard.checkpointer.writing for shard in shards)
            )
            or self.full
        )

    @property
    def output_waiting(self) -> bool:
        return self._output_at < math.inf

    def commit(self) -> None:
        """Commit, together, every shard that has something to commit."""
        renewing = self._now() - self._renewed_at >= _IDLE_COMMIT_INTERVAL
        shards = [
            shard
            for shard in self.shards.values()
            if shard.uncommitted
            or shard.checkpointer.saved()
            or (renewing and shard.phase is Phase.RUNNING)
        ]
        if shards:
            self._publish(shards)
        self._committed_at, self._output_at = self._now(), math.inf
        if renewing:
            self._renewed_at = self._committed_at

    def start_snapshots(self) -> None:
        """Begin those that are due. Few large ones at a time, since each is a copy of a shard."""
        shards, share = self.shards.values(), 1 / self.context.shards
        copies = [
            shard.engine.stats().state_bytes for shard in shards if shard.checkpointer.writing
        ]
        for shard in shards:
            at_rest = shard.phase is not Phase.RESTORING and not shard.uncommitted
            if not (at_rest and shard.checkpointer.snapshot_due(len(shard.engine.keys), share)):
                continue
            if len(copies) < 2 or sum(copies) < _COPIED_BYTES or shard.phase is Phase.SAVING:
                shard.checkpointer.start_snapshot(shard.engine, shard.buffer.positions)
                copies.append(shard.engine.stats().state_bytes)

    def hand_over(self, shard_ids: Iterable[ShardId]) -> None:
        """Commit and snapshot these shards, so that their next owner has nothing to learn again."""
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

    def drop(self, shard_ids: Iterable[ShardId]) -> None:
        """Forget shards. Those that we still own are recovered from their last commit."""
        for shard_id in list(shard_ids):
            if claim := self.pending.pop(shard_id, None):
                claim.plan.cancel()
            if shard := self.shards.pop(shard_id, None):
                shard.checkpointer.abandon()
        if not self.shards and not self.pending:
            self._publisher = None
            self._output_at = math.inf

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

    def _fetch_during(self, job: Callable[[], Scores]) -> Scores:
        """Score on another core, and fetch meanwhile. A failure waits until the batch is whole."""
        scoring = self.context.runtime.spawn("scoring", job)
        if not self._fetch_failure:
            try:
                self._reader.fetch(self._buffers, 0, enough=scoring.done)
            except (TryAgainError, UserError) as error:
                self._fetch_failure = error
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
        proposals = [shard.checkpointer.prepare(shard.buffer.positions) for shard in shards]
        commit, topic = Commit([], [], []), self.context.topics.input
        for shard, (checkpoint, journal, cleanup) in zip(shards, proposals, strict=True):
            metadata = checkpoint.encode()
            commit.records.extend(shard.outputs + journal)
            commit.cleanup.extend(cleanup)
            for partition, offset in shard.buffer.positions.items():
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
        self._warnings.review(self.shards.values(), began)
        self._monitor.committed([shard.tally for shard in shards], self._now() - began)
        for shard, prepared in zip(shards, proposals, strict=True):
            shard.checkpointer.committed(prepared)
            shard.mark_committed()

    def _require_same_topic(self) -> None:
        """The reader goes on unawares in a topic made again, whose records will be read anew."""
        name = self.context.topics.input
        topic = self.context.cluster.describe(name)
        if topic is None or topic.id != self.context.start.topic_id:
            raise NotCommittedError(f'"{name}" is no longer the topic that was being read.')

    def _new_publisher(self) -> Publisher:
        settings, cluster = self.context.settings, self.context.cluster
        if settings.kafka.guarantee == "at-least-once":
            return AtLeastOnce(cluster)
        by_partition = settings.input.by_partition
        name = f"{settings.group}.{self._name}" if by_partition else settings.group
        return ExactlyOnce(cluster, self.context.runtime, name)

    def _release(self, shard_ids: set[ShardId], cleanly: bool) -> None:
        names = [self.shards[shard_id].name for shard_id in shard_ids if shard_id in self.shards]
        try:
            if names and cleanly and self.may_commit:
                self.hand_over(shard_ids)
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
                *(f"{unscored:,}", partition, end),
            )
        elif shard.checkpointer.checkpoint:
            log.warning("Retention removed records that shard %s had learned.", shard.name)
