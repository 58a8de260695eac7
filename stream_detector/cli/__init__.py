"""Arguments in, text out. Each command imports what it needs only when it runs."""

from stream_detector.cli.app import main

__all__ = ["main"]
