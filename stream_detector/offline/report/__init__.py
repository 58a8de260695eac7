"""One self-contained HTML page about a replay."""

from stream_detector.offline.report.page import make_report

__all__ = ["make_report"]
