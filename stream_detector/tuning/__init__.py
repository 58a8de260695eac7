"""Chooses ε, and gives it to a live detector.

`tune.py` records one pass over history as a `Trace`, which says what every ε would do.
`planting.py` tries faults on the models as it goes, from which `safety.py` tells which ε are safe.
`by_labels.py` or `by_rate.py` then picks one of those. `labelling.py` is behind `label`, and
`control.py` behind `threshold`.
"""
