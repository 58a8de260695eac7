"""The live loop: fetch, score, commit; and what it does when the cluster lets it down."""

import logging
import math
from collections.abc import Collection

from stream_detector.config import Settings
from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.cluster import Cluster, Offsets, TopicInfo
from stream_detector.kafka.client.topics import prepare_topics
from stream_detector.kafka.control.topic import ControlTopic
from stream_detector.live.commit import NotCommittedError
from stream_detector.live.commit_policy import Action, Facts, decide, must_hold
from stream_detector.live.membership import refuse_other_detectors
from stream_detector.live.moved_keys import MovedKeys
from stream_detector.live.other_partitions import OtherPartitions
from stream_detector.live.runtime import Runtime
from stream_detector.live.session import Session
from stream_detector.live.settings_warnings import SettingsWarnings
from stream_detector.live.shard import Phase, ShardContext
from stream_detector.live.startup_check import StartupCheck
from stream_detector.live.threshold import LiveThreshold
from stream_detector.live.topic_watcher import TopicWatcher
from stream_detector.live.view import shard_view
from stream_detector.monitor import Activity, Monitor, View

log = logging.getLogger(__name__)

_FAR_BEHIND = 100_000  # records
_LONGEST_PAUSE = 5.0
_START_SECONDS = 20.0  # a new cluster takes a moment to choose its coordinators
_REMINDER_INTERVAL = 60.0
_CHECKS_TO_JOIN = 20


class Loop:
    """One copy of `run`. Each `step` does what the commit policy says, or waits out a failure."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        monitor: Monitor,
        runtime: Runtime | None = None,
        until_end: bool = False,
    ) -> None:
        self._settings, self._cluster, self._monitor = settings, cluster, monitor
        self._runtime = runtime or Runtime()
        self._context = ShardContext(settings, cluster, self._runtime, monitor)
        self._warnings = SettingsWarnings(settings)
        self._control = ControlTopic(cluster, self._context.topics.control)
        self._until_end, self._goal = until_end, Offsets()
        self.session: Session | None = None
        self.stopping = False  # a signal handler or another thread may set this
        self._threshold = LiveThreshold(self._control, settings)
        self._checks_outside = 0
        self._watcher = TopicWatcher(cluster, self._runtime, monitor, self._context.topics)
        self._others, self._moved = OtherPartitions(self._context), MovedKeys(self._context)
        self._reminded_at = -math.inf
        self._busy = self._flowing = False  # whether the last turn scored, and fetched, anything
        self._had_models = self._retrying_commit = False
        self._failures, self._resume_at = 0, 0.0

    def run(self) -> None:
        """Until `stopping` is set or, with `until_end`, the end is reached."""
        try:
            self.start()
            while not self.stopping:
                self.step()
            self.stop()
            log.info("Stopped.")
        finally:
            self.close()

    def start(self) -> None:
        """Anything that is wrong now is reported, where later it would be waited out."""
        topic = self._cluster.require(self._settings.topic)
        deadline = self._runtime.now() + _START_SECONDS
        while not self.session and not self.stopping:
            try:
                self._set_up(topic)
            except TryAgainError:
                if self._runtime.now() > deadline:
                    raise
                self._runtime.sleep(0.25)

    def _set_up(self, topic: TopicInfo) -> None:
        settings, cluster = self._settings, self._cluster
        self._context.partitions = topic.partitions
        prepare_topics(cluster, self._context.topics, self._context.shards)
        self._control.require_same(cluster.describe(self._context.topics.control))
        self._control.catch_up()
        self._threshold.start()
        # An ordinary start need not ask, which is slow.
        may_have_others = bool(self._control.starts) and not self._threshold.is_on_record
        self._control.start_of(settings, topic)
        if may_have_others:
            refuse_other_detectors(cluster, settings)
        self._watcher.ends = cluster.end_offsets(settings.topic, range(topic.partitions))
        if self._until_end:
            self.finish_at(self._watcher.ends)
        self._open(topic)

    def step(self) -> None:
        self._monitor.beat()
        try:
            self._watch_topic()
            if self.session:
                self._advance(self.session)
            else:
                self._runtime.sleep(0.1)
        except (TryAgainError, NotCommittedError) as error:
            self._pause(error)

    def finish_at(self, ends: Offsets) -> None:
        """Set `stopping` once the group has committed these offsets."""
        self._until_end, self._goal = True, ends

    def stop(self) -> None:
        """Commit what has been scored, and leave a snapshot for the next owner."""
        self._review_fields()
        if session := self.session:
            try:
                session.hand_over(list(session.shards))
            except (TryAgainError, NotCommittedError) as error:
                log.warning("%s The next start goes on from the last commit.", error)

    def close(self) -> None:
        self._end_session()
        self._warnings.review_times(self._runtime.now(), is_last=True)
        self._moved.close()
        self._control.close()
        self._runtime.close()

    def _open(self, topic: TopicInfo) -> None:
        self._control.catch_up()
        start = self._control.start_of(self._settings, topic)
        self._context.partitions = topic.partitions
        self.session = Session(self._context, start, self._warnings, self._may_commit)

    def _end_session(self) -> None:
        session, self.session = self.session, None
        if session:
            session.close()

    def _advance(self, session: Session) -> None:
        if self._runtime.now() < self._resume_at:
            session.membership.poll()
            self._runtime.sleep(0.02)
            return
        session.take_ownership()
        self._had_models |= any(shard.had_models for shard in session.shards.values())
        self._follow_threshold(session)
        check, facts = self._observe(session)
        action = decide(facts)
        if action is Action.FAIL:
            raise check.refusal()
        self._warnings.review_start(check, facts.restoring)
        if action is Action.COMMIT:
            self._retrying_commit = True  # so nothing more is read until the output is written
            session.commit()
            self._retrying_commit = False
        elif facts.at_goal and self._has_reached_goal(session, {}):
            self.stopping = True
        else:
            if action is Action.HOLD and facts.snapshot_ready:
                # A new shard starts only once its snapshot is committed, and may have good events.
                session.commit(snapshots_only=True)
            self._fetch(session, commit_soon=action is Action.FETCH and facts.output_age > 0)
            self._busy = session.work(self._threshold.in_force)
        session.start_snapshots()
        recovered = action is Action.COMMIT or (session.caught_up and not session.pending)
        if self._failures and recovered:
            log.info("Working again.")
            self._failures = 0

    def _observe(self, session: Session) -> tuple[StartupCheck, Facts]:
        shards, now, ends = session.shards.values(), self._runtime.now(), self._watcher.ends
        at_goal = self._until_end and all(shard.buffer.reached(self._goal) for shard in shards)
        caught_up = at_goal or session.caught_up
        check = StartupCheck(self._context.diagnosis, self._had_models, caught_up, self._until_end)
        positions = (each for shard in session.running for each in shard.buffer.positions.items())
        return check, Facts(
            verdict=check.verdict,
            retrying=self._retrying_commit,
            restoring=session.restoring,
            uncommitted=any(shard.uncommitted for shard in shards),
            output_full=session.output_full,
            journal_full=session.journal_full,
            snapshot_ready=session.snapshot_ready,
            renewal_due=session.renewal_due,
            at_goal=at_goal,
            far_behind=sum(ends.get(p, 0) - position for p, position in positions) > _FAR_BEHIND,
            output_age=now - min([now, *(shard.first_output_at for shard in shards)]),
            commit_age=now - session.committed_at,
        )

    def _may_commit(self, session: Session) -> bool:
        return not must_hold(self._observe(session)[1])

    def _fetch(self, session: Session, commit_soon: bool) -> None:
        if self._busy or self._flowing:
            # A short wait gathers a batch; none is needed while the buffers still have work.
            count = session.fetch(0 if self._busy else 0.005)
        else:
            saving = any(shard.checkpointer.saving for shard in session.shards.values())
            soon = commit_soon or saving or session.pending or not session.membership.joined
            count = session.fetch(0.005 if soon else 0.1, idle=True)
        self._flowing = count > 0

    def _follow_threshold(self, session: Session) -> None:
        diagnosis = self._context.diagnosis
        is_proved = self._had_models or diagnosis.is_proved
        if not (is_proved or diagnosis.misfits or session.restoring):
            # Settings that are rolled back have their old models, and perhaps no new events.
            is_proved = any(shard.engine.keys for shard in session.shards.values())
        owned, now = session.membership.owned, self._runtime.now()
        self._threshold.follow()
        self._threshold.announce(owned, self._context.shards, is_proved, now)

    def _pause(self, error: Exception) -> None:
        now = self._runtime.now()
        self._monitor.failed()
        self._failures += 1
        # The first failure is often only a rebalance.
        reminder_due = now > self._reminded_at + _REMINDER_INTERVAL
        if self._failures == 2 or (self._failures > 2 and reminder_due):
            log.error("%s Paused; trying again until it works.", error)
            self._reminded_at = now
        elif self._failures == 1:
            log.info("%s Trying again.", error)
        self._resume_at = now + min(_LONGEST_PAUSE, 0.05 * 2 ** min(self._failures, 10))

    def _watch_topic(self) -> None:
        watcher, session = self._watcher, self.session
        if watcher.due:
            others_work = session is not None and len(session.shards) < self._context.shards
            watcher.ask(committed=self._until_end and others_work)
            self._warnings.review_times(self._runtime.now())
            self._monitor.show(self._view(self._review_fields(), self._review_others()))
        if not (status := watcher.answer()):
            return
        self._control.require_same(status.control)
        self._rejoin_if_stuck()
        self._follow_topic(status.topic)
        if (session := self.session) and not self._retrying_commit:
            watcher.tick_idle(session.running)
            self._moved.review(session.running, watcher.ends)
            self._look_for_spread_keys(session)
            self.stopping |= self._until_end and self._has_reached_goal(session, status.committed)

    def _review_fields(self) -> Collection[str]:
        """Warns of the fields that the events have stopped having, and returns them."""
        if not (self.session and self.session.running):
            return ()
        missing = self._context.diagnosis.field_watch.missing()
        self._warnings.review_fields(missing, self._runtime.now())
        return missing

    def _review_others(self) -> bool:
        """Whether other copies run their shards with other settings, which is logged."""
        differ = False
        if self.session and self.session.membership.joined:
            differ = self._threshold.others_differ(self.session.membership.owned)
        self._warnings.review_others(differ, self._runtime.now())
        return differ

    def _look_for_spread_keys(self, session: Session) -> None:
        source, shards = self._settings.input, session.running
        if source.by_partition and source.key and any(shard.engine.keys for shard in shards):
            places = self._others.sample(session.membership.owned, self._watcher.ends)
            self._warnings.review_keys(places, shards, self._runtime.now())

    def _rejoin_if_stuck(self) -> None:
        """After broker restarts, a client may never get back into its group. A new one does."""
        session = self.session
        outside = session is not None and not (session.membership.joined or session.shards)
        self._checks_outside = self._checks_outside + 1 if outside else 0
        if self._checks_outside >= _CHECKS_TO_JOIN:
            log.warning('Still not in the group "%s". Connecting anew.', self._settings.group)
            self._checks_outside = 0
            self._end_session()

    def _follow_topic(self, topic: TopicInfo | None) -> None:
        session = self.session
        if session and not (topic and topic.may_be(session.start.topic_id)):
            log.error('The topic "%s" has been deleted. Waiting for it.', self._settings.topic)
            self._end_session()
        elif session and topic and topic.id and topic.id != session.start.topic_id:
            session.start = self._control.start_of(self._settings, topic)
        elif session and topic and topic.partitions > self._context.partitions:
            if not self._settings.input.by_partition:
                self.stop()
                session.drop_all()
            session.follow_partitions(topic.partitions)
        if topic and not self.session:
            self._open(topic)

    def _has_reached_goal(self, session: Session, others: Offsets) -> bool:
        if not session.all_running:
            return False
        own = {p: offset for shard in session.running for p, offset in shard.committed.items()}
        committed = (others if session.membership.joined else {}) | own
        return all(committed.get(partition, -1) >= end for partition, end in self._goal.items())

    def _view(self, missing_fields: Collection[str], others_differ: bool) -> View:
        session = self.session
        shards = list(session.shards.values()) if session else []
        if self._failures > 1 or self._watcher.unreachable or session is None:
            activity = Activity.BLOCKED
        elif not session.all_running:
            activity = Activity.RESTORING
        elif shards:
            activity = Activity.RUNNING
        else:
            activity = Activity.STANDBY if session.membership.joined else Activity.STARTING
        running, lags, unrestored, to_restore = [], Offsets(), 0, 0
        for shard in shards:
            if shard.phase is Phase.RUNNING:
                running.append(shard_view(shard.name, shard.engine, self._monitor))
            elif shard.phase is Phase.RESTORING:
                unrestored += shard.restorer.remaining
                to_restore += shard.restorer.total
            offsets = shard.buffer.positions if shard.uncommitted else shard.committed
            lags |= {p: max(0, self._watcher.ends.get(p, 0) - at) for p, at in offsets.items()}
        threshold, progress = self._threshold.in_force, (unrestored, to_restore)
        return View(activity, threshold, running, lags, *progress, missing_fields, others_differ)
