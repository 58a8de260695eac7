"""Records whose events are not simply their own fields: batches, envelopes, labels and series.

Each step reads JSON and gives a table, so records of any other format are first made JSON.
"""

from stream_detector.events.reshaping.decoder import ReshapingDecoder

__all__ = ["ReshapingDecoder"]
