"""What a running detector tells Prometheus."""

from stream_detector.metrics.monitor import Monitor
from stream_detector.metrics.server import serve
from stream_detector.metrics.tally import Tally
from stream_detector.metrics.view import Activity, ShardView, View

__all__ = ["Activity", "Monitor", "ShardView", "Tally", "View", "serve"]
