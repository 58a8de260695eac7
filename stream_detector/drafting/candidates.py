"""The models that are tried, simplest first. All but the first are the presets."""

import tomllib
from importlib.resources import files
from typing import NamedTuple

from stream_detector.config.load import Tree


class Candidate(NamedTuple):
    """Settings to try, and the kind of data that they suit."""

    suits: str
    tables: Tree
    needs_bell_curves: bool = False
    ordered: bool | None = None  # tried only on events whose order means something, or only not


def _preset(name: str) -> Tree:
    """The files are in the package so that a wheel has them. config/ links to them."""
    return tomllib.loads((files(__package__) / "presets" / f"{name}.toml").read_text("utf-8"))


CANDIDATES = (
    Candidate(
        "features that scatter about steady values",
        {"model": {"kind": "multivariate"}},
        needs_bell_curves=True,
    ),
    Candidate("skewed and many-peaked metrics", _preset("metrics"), ordered=True),
    Candidate(
        "sensors whose faults are small but last",
        _preset("sensors"),
        needs_bell_curves=True,
        ordered=True,
    ),
    Candidate("records with heavy tails and no order in time", _preset("records"), ordered=False),
)
