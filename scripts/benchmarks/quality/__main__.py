"""Prints the manual's figures of quality as Markdown. docs/quality.md describes the folder."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from scripts.benchmarks.quality import nab, noise, odds, ops, skab, state
from scripts.benchmarks.quality.study import NAMES, Study

PARTS = {
    "ops": ops.print_scores,
    "nab": nab.print_scores,
    "skab": skab.print_scores,
    "odds": odds.print_scores,
    "tune": nab.print_tuning,
    "noise": noise.print_false_incidents,
    "state": state.print_sizes,
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("scripts/benchmark quality", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the public data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="these parts")
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES, help="these rows")
    given = parser.parse_args(arguments)
    if not given.folder.is_dir():
        parser.error(f"{given.folder} is not a folder. docs/quality.md says how to assemble one.")
    for part in given.only:
        PARTS[part](Study(given.folder, given.models))


if __name__ == "__main__":
    main()
