"""The models that are tried, simplest first. All but the first are the presets in config/."""

import math
from typing import NamedTuple

from stream_detector.config.load import Tree


class Candidate(NamedTuple):
    name: str
    suits: str
    tables: Tree
    needs_bell_curves: bool = False
    ordered: bool | None = None  # tried only on events whose order means something, or only not


CANDIDATES = (
    Candidate(
        "default",
        "features that scatter about steady values",
        {"model": {"kind": "multivariate"}},
        needs_bell_curves=True,
    ),
    Candidate(
        "metrics",
        "skewed and many-peaked metrics",
        {"model": {"kind": "mixture", "memory": [10_000, "1h"]}, "threshold": {"epsilon": 1e-7}},
        ordered=True,
    ),
    Candidate(
        "sensors",
        "sensors whose faults are small but last",
        {
            "model": {
                "kind": "multivariate",
                "smooth": 25,
                "warmup": 400,
                "memory": 3000,
                "hold": 500,
            },
            "threshold": {"epsilon": 1e-16},
        },
        needs_bell_curves=True,
        ordered=True,
    ),
    Candidate(
        "records",
        "records with heavy tails and no order in time",
        {
            "model": {
                "kind": "multivariate",
                "scaling": "robust",
                "shrinkage": 0.5,
                "clip": 0.2,
                "hold": math.inf,
            },
            "threshold": {"epsilon": 1e-6},
        },
        ordered=False,
    ),
)
