"""Reads CSV, JSON and Parquet files into records, and writes output files safely.

A new format is a module beside `parquet`, with a function that takes a `FieldPlan` and yields
`FileBatch`es. `reading` chooses it by the file's first bytes.
"""

from stream_detector.files.reading import name_of, read_files
from stream_detector.files.records import FileRecords
from stream_detector.files.streams import Progress

__all__ = ["FileRecords", "Progress", "name_of", "read_files"]
