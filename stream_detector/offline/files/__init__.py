"""Files in, records out."""

from stream_detector.offline.files.reading import Progress, read_files, source_of
from stream_detector.offline.files.records import FileRecords

__all__ = ["FileRecords", "Progress", "read_files", "source_of"]
