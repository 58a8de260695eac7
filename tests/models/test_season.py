from itertools import product

import numpy as np
import pandas as pd
import pytest

from stream_detector import Detector
from stream_detector.config.model import ModelSettings
from stream_detector.errors import UserError
from stream_detector.models.baselines.season import Season
from stream_detector.models.scores import Batch, Explain, Learning
from stream_detector.state.table import KeyTable
from tests.models.harness import DAY, MONDAY, Harness, noise


def every(seconds, days):
    return MONDAY + np.arange(0, days * DAY, seconds)


def hour(times):
    return times % DAY / 3600


def wave(times):
    return 100 - 30 * np.cos(2 * np.pi * times / DAY)


def office(times):
    return 100 + 50.0 * ((hour(times) >= 9) & (hour(times) < 17))


def nightly_job(times):
    return 100 + 40.0 * ((hour(times) >= 3.08) & (hour(times) < 3.16))


def detect(values, times, season="1d", kind="multivariate", **settings):
    return Detector(["x"], kind, season=season, **settings).update(values, times=times)


def flags(result):
    return np.flatnonzero(result.flagged).tolist()


def test_the_filter_is_an_exact_batch_gaussian_process():
    times = MONDAY + np.sort(np.random.default_rng(0).uniform(0, 4 * DAY, 1500))
    values, table = wave(times) + noise(1500), KeyTable(1)
    season = Season(ModelSettings(season="1d", robust=False), 1, table)
    rows = table.admit(["key"] * 1500)
    undo = season.adjust(
        Batch(rows, times, times, values[:, None], Learning.ALWAYS, Explain())
    ).undo
    centre = table["season.features"]["origin"][0, 0]
    day, slot, place = times // DAY, times % DAY // 1800, times % 1800 / 1800 - 0.5
    kernel = (slot[:, None] == slot) * (1e8 + 100 * np.outer(place, place))
    # Within a visit, so that the fading of earlier days has been applied.
    for i in [i for i in range(1400, 1500) if slot[i] == slot[i - 1]][::10]:
        past = np.arange(5, i)
        fading = np.diag(0.8 ** (day[past] - day[i]))
        weights = np.linalg.solve(kernel[np.ix_(past, past)] + fading, kernel[past, i])
        spread = np.sqrt(1 + kernel[i, i] - weights @ kernel[past, i])
        mean, one_above = undo(np.array([i, i]), np.array([[centre], [centre + 1]]))[:, 0]
        assert mean == pytest.approx(weights @ values[past], abs=1e-4)
        assert one_above - mean == pytest.approx(spread, abs=1e-4)


@pytest.mark.parametrize(
    ("shape", "sampling"),
    [
        *product([wave, office], ["minute", "five minutes", "hour", "irregular"]),
        *product([nightly_job], ["minute", "five minutes"]),
    ],
)
def test_only_a_spike_is_flagged_on_any_shape(shape, sampling):
    times = {
        "minute": every(60, 5),
        "five minutes": every(300, 10),
        "hour": every(3600, 20),
        "irregular": np.sort(np.random.default_rng(1).choice(every(1, 15), 3000)),
    }[sampling]
    values, spike = shape(times) + noise(len(times)), np.searchsorted(times, times[-1] - DAY / 2)
    values[spike] = shape(times[spike]) + 7
    assert flags(detect(values, times)) == [spike]


@pytest.mark.parametrize("kind", ["multivariate", "mixture", "one-class"])
def test_a_value_usual_by_day_is_flagged_at_night(kind):
    times = every(300, 5 + 1 / 12)
    values = office(times) + noise(len(times))
    values[-1] = 150
    why = Harness(1, kind=kind, season="1d")(values, None, times, explain=Explain(5)).explanations
    assert why.positions.tolist() == [len(times) - 1]
    assert 90 < why["low"][0, 0] < 100 < why["high"][0, 0] < 110
    assert Harness(1, kind="mixture")(values, None, times).score[-1] < 5


def test_the_first_cycle_is_warming():
    times = every(10, 1.5)
    result = detect(office(times) + noise(len(times)), times)
    assert (result.status[:8640] == "warming").all()
    assert (result.status[8800:] == "scored").all()


def test_weekends_are_ordinary_but_a_weekday_on_one_is_not():
    times = every(900, 27 + 0.5)
    weekend = (times - MONDAY) // DAY % 7 >= 5
    values = np.where(weekend, 100, office(times)) + noise(len(times))
    values[-1] = 150
    assert flags(detect(values, times, "1w")) == [len(times) - 1]


@pytest.mark.parametrize("start", ["2024-03-24", "2024-10-20"])
def test_the_day_follows_a_change_of_the_clocks(start):
    moments = pd.date_range(start, periods=288 * 14, freq="5min", tz="Europe/Paris")
    values = office(3600.0 * moments.hour.to_numpy()) + noise(len(moments))
    times = moments.as_unit("s").asi8.astype(float)
    assert flags(detect(values, times, timezone="Europe/Paris")) == []
    assert len(flags(detect(values, times))) > 20


@pytest.mark.parametrize("seconds", [60, 300])
def test_an_outage_is_not_learned(seconds):
    times = every(seconds, 9)
    days, values = (times - MONDAY) / DAY, wave(times) + noise(len(times))
    values[((days > 4.3) & (days < 4.6)) | ((days > 7.3) & (days < 7.35))] = 0
    result = detect(values, times)
    assert set(days[result.flagged].astype(int)) == {4, 7}


def test_a_new_daily_shape_is_learned_after_three_days():
    times = every(300, 14)
    days = (times - MONDAY) / DAY
    values = 100 + noise(len(times)) + 30 * ((days > 5) & (hour(times) // 1 == 3))
    assert set(days[detect(values, times).flagged].astype(int)) == {5, 6, 7}


def test_a_level_shift_keeps_the_shape():
    times = every(300, 12)
    values = wave(times) + noise(len(times)) + 20 * (np.arange(len(times)) >= 1500)
    values[1800] += 8
    result = detect(values, times)
    assert np.flatnonzero(result.opens).tolist() == [1500, 1800]
    assert result.rebaselined.sum() == 1


@pytest.mark.parametrize("kind", ["multivariate", "mixture"])
def test_a_constant_stays_constant(kind):
    result = detect([7] * 1000 + [7.001, 70], every(300, 4)[:1002], kind=kind)
    assert flags(result) == [1001]


@pytest.mark.parametrize("place", [0, 3, 100])
def test_a_wild_value_on_the_first_day_is_not_learned(place):
    times = every(300, 4)
    values = wave(times) + noise(len(times))
    values[place], values[place + 576] = 1e9, values[place + 576] + 10
    assert flags(detect(values, times)) == [place + 576]


def test_one_wrong_timestamp_does_no_lasting_harm():
    times = every(300, 6)
    values = office(times) + noise(len(times))
    times[[100, 900]] += [400.5 * DAY, -400.5 * DAY]
    assert set(flags(detect(values, times))) <= {900}


def test_a_season_without_times_says_what_is_needed():
    with pytest.raises(UserError, match="needs the time"):
        detect(noise(10), None)
