"""Replays of files and topics, and their sinks: summaries, comparisons and output files."""
