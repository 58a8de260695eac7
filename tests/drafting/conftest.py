import tomllib
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def init(cli):
    """Runs `init` on these columns, saved as CSV, or on a file. Gives the settings written."""

    def run(events, *options):
        if isinstance(events, dict):
            pd.DataFrame(events).to_csv("events.csv", index=False)
            events = "events.csv"
        status, run.out, err = cli("init", events, *options)
        assert status == 0, err
        return tomllib.loads(Path("detector.toml").read_text(encoding="utf-8"))

    return run
