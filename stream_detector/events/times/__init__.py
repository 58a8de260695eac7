"""Times as people and programs write them, and as we do."""
