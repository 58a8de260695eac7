"""What is compared, and on which data."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from scripts.benchmarks.contest import ROOT
from stream_detector import Detector
from stream_detector.arrays import Flags, Floats
from stream_detector.models.catalogue import MODELS

PRESETS = "metrics", "sensors", "records"
NAMES = *MODELS, *PRESETS


class Outcome(NamedTuple):
    """What a detector made of each row of a series. A row that was not scored has a score of 0."""

    score: Floats
    flagged: Flags
    opens: Flags


@dataclass(frozen=True)
class Candidate:
    """A row of a table: a kind of model or a preset, perhaps with changed settings."""

    name: str
    settings: Mapping[str, Any]  # as `Detector` takes them
    change: str = ""

    @classmethod
    def named(cls, name: str) -> Self:
        if name in MODELS:
            return cls(name, {"kind": name})
        tables = tomllib.loads((ROOT / f"config/{name}.toml").read_text()).values()
        return cls(name, {setting: value for table in tables for setting, value in table.items()})

    @property
    def title(self) -> str:
        return f"`{self.name}` {self.change}".strip()

    def having(self, **settings: object) -> Self:
        words = ", ".join(f"`{name} = {value!r}`" for name, value in settings.items())
        change = f"with {words}".replace("'", '"')
        return replace(self, settings={**self.settings, **settings}, change=change)

    def without(self, *names: str) -> Self:
        kept = {name: value for name, value in self.settings.items() if name not in names}
        words = " and ".join(f"`{name}`" for name in names)
        return replace(self, settings=kept, change=f"without its {words}")

    def detector(self, features: int) -> Detector:
        return Detector([f"f{i}" for i in range(features)], **self.settings)

    def run(self, values: Floats, times: Any = None) -> Outcome:
        """Give one series, with a column for each feature, to a new detector."""
        scored = self.detector(values.shape[1]).update(values, times=times)
        return Outcome(np.nan_to_num(scored.score), scored.flagged, scored.opens)


@dataclass(frozen=True)
class Study:
    """The folder of data, and the models and presets that were asked for."""

    folder: Path
    names: Collection[str] = NAMES

    def candidates(self, *variants: Candidate) -> list[Candidate]:
        """Each model and preset as it comes, and then these variants of them."""
        every = *map(Candidate.named, NAMES), *variants
        return [candidate for candidate in every if candidate.name in self.names]

    def find(self, pattern: str) -> list[Path]:
        """The files that match. If there are none, a line says so."""
        paths = sorted(self.folder.glob(pattern))
        if not paths:
            print(f"\nSkipped: there is no {self.folder / pattern}.", flush=True)
        return paths
