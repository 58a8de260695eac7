"""The suite, on small folders where every fault is plain to see."""

import json

import numpy as np
import pandas as pd
import pytest

from scripts.benchmarks.quality.__main__ import main
from scripts.benchmarks.quality.study import NAMES, Candidate

ROWS, FAULTS = 1000, [450, 530, 610, 690, 770, 850, 900, 950]
LABELS = np.isin(np.arange(ROWS), FAULTS).astype(int)
TIMES = pd.date_range("2026-01-01", periods=ROWS, freq="min", unit="s")


def features(width, labels=LABELS):
    values = np.random.default_rng(0).random((ROWS, width)) + 100 * labels[:, None]
    return {f"f{i}": column for i, column in enumerate(values.T)}


@pytest.fixture
def place(tmp_path):
    def path_for(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return tmp_path / name

    return path_for


@pytest.fixture
def printed(tmp_path, capsys):
    def run(*parts):
        main([str(tmp_path), "--models", "multivariate", "--only", *parts])
        return capsys.readouterr().out

    return run


def test_operations_data(place, printed):
    labels = LABELS.copy()
    labels[FAULTS[-1]] = 0  # so there is one false page, in half a day
    table = pd.DataFrame({"time": 1_700_000_000 + 60 * np.arange(ROWS), **features(2)})
    table.assign(label=labels).to_parquet(place("ops/asd/a.parquet"))
    entry = {"interval_s": 60, "score_from": ROWS - 720, "vus_window": 0}
    place("ops/asd/index.json").write_text(json.dumps({"a": entry}))
    out = printed("ops")
    assert "| Model | asd | Mean |" in out
    assert f" / {14 / 15:.3f} |" in out
    assert f"| `multivariate` | {1 / (720 - 7 * 61 + 11):.2%} / 2.00 |" in out
    assert out.count("Skipped") == 3


def test_nab_and_its_tuning(place, printed):
    table = pd.DataFrame({"timestamp": TIMES, "value": features(1)["f0"]})
    table.to_csv(place("nab/real/a.csv"), index=False)
    windows = [[str(TIMES[at]), str(TIMES[at + 9])] for at in FAULTS]
    place("nab/windows.json").write_text(json.dumps({"real/a.csv": windows}))
    out = printed("nab", "tune")
    assert "| `multivariate` | 100.0 | 8 of 8 | 0 |" in out
    assert "| held out | 1e-05 (today) | 2 of 2 | 0 | 1.000 | 1.000 | 1.000 |" in out


def test_skab(place, printed):
    run = pd.DataFrame({"datetime": TIMES, **features(8), "anomaly": LABELS})
    run.to_csv(place("skab/valve1/0.csv"), sep=";", index=False)
    healthy = pd.DataFrame({"datetime": TIMES, **features(8, 0 * LABELS)})
    healthy.to_csv(place("skab/anomaly-free.csv"), sep=";", index=False)
    out = printed("skab")
    assert "| `multivariate` | 1.000 | 0.0% |" in out
    assert f"| Flagging everything | {16 / 608:.3f} | 100% |" in out


def test_odds(place, printed):
    pd.DataFrame({**features(3), "label": LABELS}).to_csv(place("odds/a.csv"), index=False)
    assert "| `multivariate` | 1.000 | 1.000 |" in printed("odds")


def test_an_empty_folder_gives_the_parts_that_need_no_data(printed):
    out = printed("ops", "nab", "skab", "odds", "tune", "noise", "state")
    assert (out.count("Skipped"), out.count("## ")) == (9, 2)
    assert "| `multivariate` | 1.0 |" in out  # on Gaussian noise, ε is the false-alarm rate
    assert '| `season = "1d"` adds | 2,396 |' in out


def test_a_folder_that_is_not_there_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / "absent")])
    assert "absent is not a folder" in capsys.readouterr().err


@pytest.mark.parametrize("name", NAMES)
def test_every_row_has_valid_settings(name):
    candidate = Candidate.named(name)
    assert candidate.detector(2).settings.model.kind == candidate.settings["kind"]
