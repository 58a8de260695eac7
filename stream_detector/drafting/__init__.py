"""Looks at a sample of events and drafts the settings for them."""

from stream_detector.drafting.draft import Draft
from stream_detector.drafting.planning import plan
from stream_detector.drafting.sample import MAX_EVENTS, Sample, sample_file, sample_records

__all__ = ["MAX_EVENTS", "Draft", "Sample", "plan", "sample_file", "sample_records"]
