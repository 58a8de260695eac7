"""What a running detector tells Prometheus, its probes and its log. It is given values only."""

from stream_detector.monitor.monitor import Monitor
from stream_detector.monitor.server import serve
from stream_detector.monitor.tally import Tally
from stream_detector.monitor.view import Activity, ShardView, View

__all__ = ["Activity", "Monitor", "ShardView", "Tally", "View", "serve"]
