"""Preprocessing before a model, which takes a season or heavy tails out of the values."""
