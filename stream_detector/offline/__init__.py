"""Work on history: replay, labels, tuning, the report and first settings."""
