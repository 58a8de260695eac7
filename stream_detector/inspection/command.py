"""`inspect`: takes the inspector through files, a topic's past, or a live detector's state."""

from stream_detector.config import Settings
from stream_detector.errors import UserError
from stream_detector.history.history import History
from stream_detector.history.topic_range import TopicRange, parse_moment
from stream_detector.inspection.inspector import Inspector
from stream_detector.inspection.live_state import LiveShard, has_state
from stream_detector.pipeline import End, Mode
from stream_detector.text import count


def inspect_key(history: History, key: str, at: str | None) -> str:
    settings, files = history.settings, history.files
    moment = parse_moment(at) if at else None
    if at and moment is None:
        raise UserError(f'--at is a time (2026-11-03T09:00Z) or a duration before now, not "{at}".')
    if at and files and not settings.input.time:
        raise UserError("--at needs the events' times: set input.time.")
    if settings.input.by_partition and not (settings.input.key or files):
        raise UserError(
            "With no input.key, each partition has a model of its own, and none has a key to "
            "inspect. `replay --report` shows them."
        )
    inspector = Inspector(settings, key, moment)
    with history:
        topic, remarks = history.topic, []
        if topic and not (files or history.train or at):
            if has_state(topic, settings):
                return _inspect_live(topic, settings, inspector)
            remarks = ["No detector has run with these settings, so this is from a replay."]
        shards = history.shards(settings, explain_all=True, event_filter=inspector.in_time)
        training, batches = history.read(settings)
        for records in training:
            inspector.take(shards, records, Mode.TRAIN)
        shards.apply(End.TRAINING)
        for records in batches:
            inspector.take(shards, records, Mode.QUIET)
        inspector.take(shards, End.INPUT, Mode.QUIET)
    engine = max(shards.engines, key=lambda engine: (inspector.knows(engine), len(engine.keys)))
    return inspector.text(engine, remarks)


def _inspect_live(topic: TopicRange, settings: Settings, inspector: Inspector) -> str:
    for partition in range(topic.partitions) if settings.input.by_partition else [None]:
        shard = LiveShard(topic, settings, partition)
        resumed = len(shard.pipeline.engine.keys) > 0
        for records in shard.learned():
            inspector.add_learned(records)
        for step, mode in shard.since():
            inspector.take(shard.pipeline, step, mode)
        if inspector.knows(shard.pipeline.engine):
            break
    remarks = [] if topic.cluster.may_have_members() else ["No copy of the detector is running."]
    if shard.lag:
        remarks.append(f"This includes {count(shard.lag, 'record')} that it has not committed yet.")
    return inspector.text(shard.pipeline.engine, remarks, resumed)
