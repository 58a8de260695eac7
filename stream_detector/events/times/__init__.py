"""Times: `reader` reads a column in any spelling, and `iso` writes times for people."""
