"""Records in; scores, alerts and rejects out."""

from stream_detector.pipeline.alerts import Alert
from stream_detector.pipeline.pipeline import Mode, Pipeline, Result
from stream_detector.pipeline.sources import FileSource, TopicSource

__all__ = ["Alert", "FileSource", "Mode", "Pipeline", "Result", "TopicSource"]
