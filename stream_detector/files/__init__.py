"""Files in, records out."""

from stream_detector.files.reading import name_of, read_files
from stream_detector.files.records import FileRecords
from stream_detector.files.streams import Progress

__all__ = ["FileRecords", "Progress", "name_of", "read_files"]
