import doctest
import json
import math

import numpy as np
import pandas as pd
import pytest

import stream_detector.detector
from stream_detector import Detector
from stream_detector.config.model import ModelSettings
from stream_detector.errors import UserError
from stream_detector.state.archive import read_archive

X = np.random.default_rng(0).normal(size=(600, 2))
HOSTS = np.array(["a", "b"] * 300)


def test_the_docstring_runs():
    assert doctest.testmod(stream_detector.detector) == (0, 3)


def test_arrays_frames_dicts_and_single_events_agree():
    stamps = pd.date_range("2026-01-01", periods=600, freq="10s", tz="Europe/Paris")
    seconds = np.array([stamp.timestamp() for stamp in stamps])
    expected = Detector(["x", "y"]).update(X, keys=HOSTS, times=seconds)
    assert expected.status[[0, -1]].tolist() == ["warming", "scored"]
    frame = pd.DataFrame({"y": X[:, 1], "other": "text", "x": X[:, 0], "host": HOSTS, "t": stamps})
    result = Detector(["x", "y"]).update(frame, keys=frame.host, times=frame.t)
    np.testing.assert_array_equal(result.score, expected.score)
    np.testing.assert_array_equal(result.times, seconds)
    detector = Detector(["x", "y"])
    singly = [
        detector.update(row if i % 2 else {"x": row[0], "y": row[1]}, key, time).score[0]
        for i, (row, key, time) in enumerate(zip(X, HOSTS, seconds, strict=True))
    ]
    np.testing.assert_array_equal(singly, expected.score)


def test_score_learns_nothing(tmp_path):
    detector, untouched = Detector(["x", "y"]), Detector(["x", "y"])
    for each in (detector, untouched):
        each.update(X[:400], keys=HOSTS[:400])
    result = detector.score([[0, 0], [0, 50], [0, 0], [np.nan, None]], keys=["a", "a", "new", "a"])
    assert result.status.tolist() == ["scored", "scored", "warming", "rejected"]
    assert result.flagged.tolist() == [False, True, False, False]
    later = [each.update(X[400:], keys=HOSTS[400:]).score for each in (detector, untouched)]
    np.testing.assert_array_equal(*later)


def test_a_saved_detector_goes_on_exactly(tmp_path):
    detector = Detector(["x", "y"], kind="independent", epsilon=0.01, memory=math.inf)
    detector.update(X[:400], keys=HOSTS[:400])
    detector.save(tmp_path / "model")
    loaded = Detector.load(tmp_path / "model")
    assert loaded.settings == detector.settings
    later = [each.update(X[400:], keys=HOSTS[400:]).score for each in (detector, loaded)]
    np.testing.assert_array_equal(*later)


def test_a_saved_file_names_its_model_though_its_settings_did_not(tmp_path):
    (tmp_path / "d.toml").write_text('[input]\nfeatures = ["x"]\n')
    detector = Detector.from_config(tmp_path / "d.toml")
    detector.save(tmp_path / "model.npz")
    with (tmp_path / "model.npz").open("rb") as file:
        header, _ = read_archive(file, "model.npz")
    assert json.loads(header["settings"])["model"] == {"kind": ModelSettings().kind}
    assert Detector.load(tmp_path / "model.npz").settings == detector.settings


def test_a_damaged_file_is_refused(tmp_path):
    detector, path = Detector(["x", "y"], "multivariate"), tmp_path / "model.npz"
    detector.update(X)
    detector.save(path)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-40], whole.replace(b"multivariate", b"multivariatE")):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            Detector.load(path)


def test_a_settings_file_names_the_columns_and_its_secrets_are_not_saved(tmp_path):
    (tmp_path / "d.toml").write_text(
        '[kafka.client]\n"sasl.password" = "hunter2"\n[input]\nkey = "host"\nfeatures = ["x"]\n'
    )
    detector = Detector.from_config(tmp_path / "d.toml")
    result = detector.update(pd.DataFrame({"x": X[:, 0], "host": HOSTS}))
    assert (result.status == "warming").sum() == 200
    detector.save(tmp_path / "model.npz")
    assert b"hunter2" not in (tmp_path / "model.npz").read_bytes()


def test_training_teaches_a_detector_that_does_not_learn():
    textbook = {"robust": False, "hold": math.inf, "memory": math.inf}
    detector = Detector(["x"], "multivariate", learn=False, **textbook)
    detector.train(X[:, 0])
    densities = detector.update([1.0, 5.0, 1.0]).log_density
    mean, variance = X[:, 0].mean(), X[:, 0].var()
    expected = -0.5 * (math.log(2 * math.pi * variance) + (1 - mean) ** 2 / variance)
    assert densities[[0, 2]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((5, 3)),), r"shape \(5, 3\)"),
        ((pd.DataFrame({"x": [1], "Y": [2]}),), 'Did you mean "Y"'),
        ((X, ["a"]), "600 events, but 1 of key"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Detector(["x", "y"]).update(*arguments)


def test_no_events_give_no_results():
    assert len(Detector(["x", "y"]).update(np.empty((0, 2)), keys=[]).score) == 0


def test_score_takes_each_row_alone(tmp_path):
    (tmp_path / "d.toml").write_text('[input]\nfeatures = ["x"]\n[feature.x]\ntransform = "diff"\n')
    detector = Detector.from_config(tmp_path / "d.toml")
    totals = X[:, 0].cumsum()
    detector.update(totals)
    together = detector.score([100, 101])
    assert together.values[:, 0] == pytest.approx([100 - totals[-1], 101 - totals[-1]])
    assert together.score.tolist() == [detector.score([x]).score[0] for x in (100, 101)]


@pytest.mark.parametrize("field", ["", 'field = "ms"'])
def test_score_takes_a_window_s_aggregates_as_they_are(tmp_path, field):
    (tmp_path / "d.toml").write_text(
        '[input]\nfeatures = ["n", "slow"]\nwindow = "1s"\nwhere = {env = "prod"}\n'
        f'[feature.n]\naggregate = "count"\n{field}\n'
        '[feature.slow]\nfield = "ms"\naggregate = "max"\n'
    )
    detector, random = Detector.from_config(tmp_path / "d.toml"), np.random.default_rng(0)
    times = np.sort(random.uniform(0, 300, 15_000))
    detector.update(pd.DataFrame({"ms": random.normal(size=15_000), "env": "prod"}), times=times)
    rows = [[5000, 2.2], [50, 2.2]]
    for given in (rows, pd.DataFrame(rows, columns=["n", "slow"])):
        result = detector.score(given)
        assert (result.values.tolist(), result.flagged.tolist()) == (rows, [True, False])


FRAME = pd.DataFrame(
    {"x": X[:, 0], "host": HOSTS, "dc": ["eu", "eu", "us"] * 200, "ts": range(600)}
)


def test_text_that_names_a_column_stands_for_that_column():
    expected = Detector(["x"]).update(FRAME, keys=FRAME.host, times=FRAME.ts)
    for events in (FRAME, FRAME.to_dict("list")):
        result = Detector(["x"]).update(events, keys="host", times="ts")
        assert (list(result.keys), result.times.tolist()) == (HOSTS.tolist(), list(range(600)))
        np.testing.assert_array_equal(result.score, expected.score)
    assert set(Detector(["x"]).update(FRAME, keys="web-1").keys) == {"web-1"}
    with pytest.raises(ValueError, match=r'neither a time nor a column.*"ts"'):
        Detector(["x"]).update(FRAME, times="tss")


@pytest.mark.parametrize(
    "keys",
    [["host", "dc"], FRAME[["host", "dc"]], list(zip(FRAME.host, FRAME.dc, strict=True))],
    ids=["names", "frame", "pairs"],
)
def test_a_key_may_have_two_columns(keys):
    expected = Detector(["x"]).update(FRAME, keys=FRAME.host + FRAME.dc)
    result = Detector(["x"]).update(FRAME, keys=keys)
    assert len(set(result.keys)) == 4
    np.testing.assert_array_equal(result.score, expected.score)
