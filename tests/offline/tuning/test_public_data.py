import json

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
