"""Chooses ε, and gives it to a live detector.

`tune.py` records one pass over history as a `Trace`, which says what every ε would do.
`by_labels.py` or `by_rate.py` then picks one. `live.py` is behind `label` and `threshold`.
"""
