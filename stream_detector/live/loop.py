"""The live loop: fetch, score, commit; and what it does when the cluster lets it down."""

import logging
import math

from stream_detector.config import Settings, Threshold
from stream_detector.errors import TryAgainError
from stream_detector.events.decoders import make_decoder
from stream_detector.events.diagnosis import Diagnosis
from stream_detector.kafka.client.cluster import Cluster, Offsets, TopicInfo
from stream_detector.kafka.client.topics import Topics, prepare_topics
from stream_detector.kafka.control.topic import ControlTopic
from stream_detector.live.commit import NotCommittedError
from stream_detector.live.membership import has_other_models
from stream_detector.live.runtime import Runtime
from stream_detector.live.session import Session
from stream_detector.live.shard import Phase, ShardContext
from stream_detector.live.startup_check import StartupCheck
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
        self._topics = Topics.of(settings)
        self._decoder = make_decoder(settings)
        self._diagnosis = Diagnosis(settings)
        self._startup_check = StartupCheck(self._diagnosis)
        self._control = ControlTopic(cluster, self._topics.control)
        self._name = self._runtime.unique()
        self._until_end, self._goal = until_end, Offsets()
        self.session: Session | None = None
        self.stopping = False  # a signal handler or another thread may set this
        self._threshold: Threshold | None = None
        self._decisions = self._checks_outside = 0
        self._watcher = TopicWatcher(cluster, self._runtime, monitor, settings.topic)
        self._reminded_at = -math.inf
        self._busy = self._flowing = self._must_commit = False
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
        prepare_topics(
            cluster, self._topics, topic.partitions if settings.input.by_partition else 1
        )
        self._control.catch_up()
        self._control.start_of(settings, topic)
        if has_other_models(cluster, settings):
            log.warning(
                'A copy with other model settings is in the group "%s". That is expected while '
                "copies are being replaced; a second detector needs a kafka.group of its own.",
                settings.group,
            )
        self._control.announce(settings)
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
        if (session := self.session) and session.may_commit:
            try:
                session.hand_over(list(session.shards))
            except (TryAgainError, NotCommittedError) as error:
                log.warning("%s The next start goes on from the last commit.", error)

    def close(self) -> None:
        self._end_session()
        self._control.close()
        self._runtime.close()

    def _open(self, topic: TopicInfo) -> None:
        self._control.catch_up()
        start = self._control.start_of(self._settings, topic)
        state = self._cluster.describe(self._topics.state)
        context = ShardContext(
            *(self._settings, self._cluster, self._runtime, self._topics, start),
            *(self._decoder, self._diagnosis, topic.partitions, state.partitions if state else 1),
            self._monitor.followed,
        )
        self.session = Session(context, self._monitor, self._name)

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
        if not self._must_commit:  # otherwise nothing more is read until the output is written
            self._fetch(session)
            self._busy = session.work(self._threshold_in_force())
        finishing = self._until_end and all(
            s.buffer.reached(self._goal) for s in session.shards.values()
        )
        if any(len(shard.engine.keys) for shard in session.shards.values()):
            self._startup_check.trust()
        caught_up = all(shard.buffer.drained for shard in session.shards.values())
        in_doubt = self._startup_check.holds(
            caught_up or finishing, self._until_end, session.restoring
        )
        session.may_commit = not (in_doubt and any(s.uncommitted for s in session.shards.values()))
        sound = caught_up and not session.pending
        if session.may_commit:
            if self._must_commit or finishing or session.commit_due(self._behind(session)):
                self._must_commit = True
                session.commit()
                self._must_commit, sound = False, True
            session.start_snapshots()
        if self._failures and sound:
            log.info("Working again.")
            self._failures = 0
        if finishing and self._has_reached_goal(session, {}):
            self.stopping = True

    def _fetch(self, session: Session) -> None:
        if self._busy or self._flowing:
            # A short wait gathers a batch; none is needed while the buffers still have work.
            count = session.fetch(0 if self._busy else 0.005)
        else:
            settling = session.pending or any(
                s.checkpointer.saving for s in session.shards.values()
            )
            soon = settling or session.output_waiting or not session.membership.joined
            count = session.fetch(0.005 if soon else 0.1, idle=True)
        self._flowing = count > 0

    def _behind(self, session: Session) -> bool:
        positions = (each for shard in session.running for each in shard.buffer.positions.items())
        return (
            sum(self._watcher.ends.get(p, 0) - position for p, position in positions) > _FAR_BEHIND
        )

    def _threshold_in_force(self) -> Threshold:
        self._control.poll()
        history = self._control.thresholds
        if self._threshold is None or self._decisions != len(history.records):
            self._decisions = len(history.records)
            threshold = history.in_force(self._settings.threshold.initial)
            # A decision made for newer settings is not for this copy, which is on its way out.
            if history.settings and not history.settings.matches(self._settings):
                threshold = self._threshold or self._settings.threshold.initial
            if threshold != self._threshold:
                origin = f"version {threshold.version} on the control topic"
                epsilon = threshold.epsilon or f"10^{threshold.log10_epsilon:g}"
                log.info(
                    "ε is %s, from %s.", epsilon, origin if threshold.version else "the settings"
                )
            self._threshold = threshold
        return self._threshold

    def _pause(self, error: Exception) -> None:
        now = self._runtime.now()
        self._monitor.failed()
        self._failures += 1
        # The first failure is often only a rebalance.
        if self._failures == 2 or (
            self._failures > 2 and now > self._reminded_at + _REMINDER_INTERVAL
        ):
            log.error("%s Paused; trying again until it works.", error)
            self._reminded_at = now
        elif self._failures == 1:
            log.info("%s Trying again.", error)
        self._resume_at = now + min(_LONGEST_PAUSE, 0.05 * 2 ** min(self._failures, 10))

    def _watch_topic(self) -> None:
        watcher, session = self._watcher, self.session
        if watcher.due:
            others_work = session is not None and len(session.shards) < session.context.shards
            watcher.ask(committed=self._until_end and others_work)
            self._monitor.show(self._view())
        if not (status := watcher.answer()):
            return
        self._rejoin_if_stuck()
        self._follow_topic(status.topic)
        if (session := self.session) and not self._must_commit:
            watcher.tick_idle(session.running)
            self.stopping |= self._until_end and self._has_reached_goal(session, status.committed)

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
        if session and not (topic and topic.id == session.context.start.topic_id):
            log.error('The topic "%s" has been deleted. Waiting for it.', self._topics.input)
            self._end_session()
        elif session and topic and topic.partitions > session.context.partitions:
            moved = " Keys that move to them start afresh." * self._settings.input.by_partition
            log.warning("The input now has %d partitions.%s", topic.partitions, moved)
            if not self._settings.input.by_partition:
                self.stop()
                session.drop_all()
            session.context.partitions = topic.partitions
        if topic and not self.session:
            self._open(topic)

    def _has_reached_goal(self, session: Session, others: Offsets) -> bool:
        if session.pending or len(session.running) < len(session.shards):
            return False
        own = {p: offset for shard in session.running for p, offset in shard.committed.items()}
        committed = (others if session.membership.joined else {}) | own
        return all(committed.get(partition, -1) >= end for partition, end in self._goal.items())

    def _view(self) -> View:
        session = self.session
        shards = list(session.shards.values()) if session else []
        if self._failures > 1 or self._watcher.unreachable or session is None:
            activity = Activity.BLOCKED
        elif session.pending or len(session.running) < len(shards):
            activity = Activity.RESTORING
        elif shards:
            activity = Activity.RUNNING
        else:
            activity = Activity.STANDBY if session.membership.joined else Activity.STARTING
        lags = {
            partition: max(0, self._watcher.ends.get(partition, 0) - offset)
            for shard in shards
            for partition, offset in (
                shard.buffer.positions if shard.uncommitted else shard.committed
            ).items()
        }
        views = [
            shard_view(s.name, s.engine, self._monitor) for s in shards if s.phase is Phase.RUNNING
        ]
        left, total = (sum(s.unrestored[i] for s in shards) for i in (0, 1))
        threshold = self._threshold or self._settings.threshold.initial
        return View(activity, threshold, views, lags, left, total)
