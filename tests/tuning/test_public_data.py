import json
import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.parametrize("kind", ["multivariate", "independent"])
@pytest.mark.parametrize(("name", "width", "f1"), [("ex8data1", 2, 0.875), ("ex8data2", 11, 0.75)])
def test_the_course_data(cli, shared_data, kind, name, width, f1):
    status, out, _ = cli(
        *("tune", shared_data / f"course/{name}_val.csv", "-c", ROOT / "config/textbook.toml"),
        *("--train", shared_data / f"course/{name}_train.csv", "--model", kind),
        *("--features", ",".join(f"f{i}" for i in range(width))),
        *("--label", "label", "--holdout", 0, "--json"),
    )
    result = json.loads(out)
    assert (status, result["on"], result["holdout"]) == (0, "density", None)
    assert result["fit"]["f1"] == pytest.approx(f1)


def test_nabs_windows_improve_on_the_default_epsilon(cli, shared_data, tmp_path):
    script = ROOT / "scripts/convert_nab.py"
    subprocess.run([sys.executable, script, shared_data / "nab", tmp_path], check=True)
    options = "--key", "series", "--time", "timestamp", "--features", "value"
    result = json.loads(cli("tune", "nab.csv", *options, "--labels", "windows.csv", "--json")[1])
    assert result["holdout"]["f1"] > result["current"]["f1"]
