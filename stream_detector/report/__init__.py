"""One self-contained HTML page about a replay."""

from stream_detector.report.page import make_report

__all__ = ["make_report"]
