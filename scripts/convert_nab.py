"""Writes the Numenta Anomaly Benchmark as nab.csv and windows.csv, for `tune`."""

import argparse
import csv
import json
from pathlib import Path


def convert(source: Path, out: Path) -> None:
    windows = json.loads((source / "windows.json").read_text())
    with (out / "nab.csv").open("w") as events, (out / "windows.csv").open("w") as labels:
        print("series,timestamp,value", file=events)
        print("key,start,end", file=labels)
        for name, spans in windows.items():
            series = Path(name).stem
            rows = (source / name).read_text().splitlines()[1:]
            events.writelines(f"{series},{row}\n" for row in rows)
            csv.writer(labels).writerows([series, *span] for span in spans)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="has windows.json, and the series that it names")
    parser.add_argument("out", type=Path, help="the folder to write to")
    convert(**vars(parser.parse_args()))
