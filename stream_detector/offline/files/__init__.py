"""Files in, records out."""

from stream_detector.offline.files.reading import read_files, source_of
from stream_detector.offline.files.records import FileRecords
from stream_detector.offline.files.streams import Progress

__all__ = ["FileRecords", "Progress", "read_files", "source_of"]
