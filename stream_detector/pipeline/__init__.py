"""Records in; scores, alerts and rejects out. Every command goes through `Pipeline.apply`."""

from stream_detector.pipeline.alerts import Alert
from stream_detector.pipeline.ids import FileSource, TopicSource
from stream_detector.pipeline.pipeline import Pipeline, StepResult
from stream_detector.pipeline.steps import End, Forget, Mode, Step, Tick
from stream_detector.state.table import KeyLimit

__all__ = [
    "Alert",
    "End",
    "FileSource",
    "Forget",
    "KeyLimit",
    "Mode",
    "Pipeline",
    "Step",
    "StepResult",
    "Tick",
    "TopicSource",
]
