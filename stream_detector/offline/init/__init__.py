"""Looks at a sample of events and drafts the settings for them."""

from stream_detector.offline.init.draft import Draft
from stream_detector.offline.init.planning import plan
from stream_detector.offline.init.sample import MAX_EVENTS, Sample, sample_file, sample_records

__all__ = ["MAX_EVENTS", "Draft", "Sample", "plan", "sample_file", "sample_records"]
