import numpy as np
import pytest
from scipy.signal import lfilter

from stream_detector import Detector
from stream_detector.models.scores import Explain
from tests.models.harness import Harness, noise


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_an_autoregression_raises_few_false_alarms(correlation):
    values = lfilter([1], [1, -correlation], noise(200_000, 4), axis=0)
    assert 0.3e-3 < (Harness(4, smooth=20)(values).score > 3).mean() < 2e-3


def test_a_small_shift_is_flagged_and_shown_the_old_level():
    values = 50 + noise(2090, 2)
    values[2000:, 1] += 1.5
    assert not (Harness(2)(values).score > 5).any()
    scores = Harness(2, smooth=20)(values, explain=Explain(score_above=5))
    why = scores.explanations
    assert 2000 < why.positions[0] < 2040
    assert why.positions[-1] == 2089
    assert why["share"][-1, 1] > 0.9
    assert 49 < why["low"][-1, 1] < 50 < why["high"][-1, 1] < 51 < why["average"][-1, 1] < 52


def test_a_small_shift_becomes_normal_after_hold():
    values = noise(5000)
    values[2000:] += 1.5
    scores = Harness(1, smooth=20)(values)
    assert scores.rebaselined.sum() == 1
    assert not (scores.score[2500:] > 5).any()


def test_a_jump_stands_out_of_a_wander_much_wider_than_it():
    values = lfilter([1], [1, -0.995], noise(3000))
    values[-1] += 8
    assert np.flatnonzero(Harness(1, smooth=20)(values).score > 6).tolist() == [2999]


@pytest.mark.parametrize(("direction", "flagged"), [("up", True), ("down", False)])
def test_direction_judges_a_shift_by_its_average_not_by_each_value(tmp_path, direction, flagged):
    path = tmp_path / "detector.toml"
    path.write_text(f'model.smooth = 20\nfeature.x.direction = "{direction}"')
    values = noise(2090)
    values[2000:] += 1.5
    assert (Detector.from_config(path, ["x"]).update(values).flagged[2050:] == flagged).all()
