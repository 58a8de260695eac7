"""All that is remembered of the keys: one table of arrays, and its archive."""
