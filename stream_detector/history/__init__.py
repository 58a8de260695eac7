"""`replay`: files and stretches of a topic taken through the pipeline, and what came of it."""
