"""Records in; scores, alerts and rejects out."""

from stream_detector.pipeline.alerts import Alert
from stream_detector.pipeline.ids import FileSource, TopicSource
from stream_detector.pipeline.pipeline import Mode, Pipeline, StepResult

__all__ = ["Alert", "FileSource", "Mode", "Pipeline", "StepResult", "TopicSource"]
