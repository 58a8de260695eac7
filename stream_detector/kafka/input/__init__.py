"""The input topic: fetched, buffered, and merged into batches that can be repeated."""
