"""The models that are tried, simplest first. All but the first are the presets."""

from pathlib import Path
from typing import NamedTuple

from stream_detector.config.load import Tree, read_tree


class Candidate(NamedTuple):
    """Settings to try, and the kind of data that they suit."""

    suits: str
    tables: Tree
    needs_bell_curves: bool = False
    ordered: bool | None = None  # tried only on events whose order means something, or only not


def _preset(name: str) -> Tree:
    """A wheel has the presets beside this file. In a checkout, they are in config/."""
    here = Path(__file__).parent
    packaged = here / "presets" / f"{name}.toml"
    return read_tree(packaged if packaged.exists() else here.parents[1] / "config" / packaged.name)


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
