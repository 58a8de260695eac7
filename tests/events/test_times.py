import math
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.config import build_settings
from stream_detector.events.times.iso import (
    EARLIEST,
    LATEST,
    format_time,
    format_times,
    parse_lines,
)
from stream_detector.events.times.reader import TimeReader

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def reader(zone="UTC", **source):
    tree = {"input": {"features": "x", **source}, "model": {"timezone": zone}}
    return TimeReader(build_settings(tree))


def test_times_that_step_back_are_scored_and_counted_as_late(cli, tmp_path):
    times = [*range(100), 100, 101, 101, 99]
    noise = np.random.default_rng(0).normal(size=len(times))
    (tmp_path / "e.csv").write_text("t,x\n" + "".join(map("{},{}\n".format, times, noise)))
    options = "--time", "t", "--features", "x", "--set", "model.warmup=50", "--scores", "-"
    _, out, err = cli("replay", "e.csv", *options)
    assert [line.split(",")[3] for line in out.splitlines()[-4:]] == ["scored"] * 4
    assert "Late: 1 event" in err


@given(st.integers(2 * 10**14, 4 * 10**15), st.integers(-14 * 60, 14 * 60))
def test_every_spelling_of_an_instant_is_the_same_float(micros, offset):
    moment = EPOCH + timedelta(microseconds=micros)
    elsewhere = moment.astimezone(timezone(timedelta(minutes=offset)))
    numbers = [
        micros / 10**6,
        micros / 1000,
        micros,
        micros * 1000,
        micros * 1000 + 499,
        micros * 1e3,
    ]
    spellings = [
        *numbers,
        *map(str, numbers),
        moment,
        elsewhere.isoformat(),
        elsewhere.strftime("%Y-%m-%d %H:%M:%S,%f%z"),
        elsewhere.strftime("%Y%m%dT%H%M%S.%f%z"),
        elsewhere.strftime("%d/%b/%Y:%H:%M:%S.%f %z"),
        moment.strftime("%Y-%m-%dT%H:%M:%S.%f499Z"),
        moment.strftime("%Y-%m-%d %H:%M:%S.%f"),
    ]
    read = reader().read
    assert set(read(spellings)) == {micros / 10**6}
    for spelling in spellings:
        assert read([spelling])[0] == read([spelling, None])[0] == micros / 10**6


def test_an_offset_of_whole_hours_is_read_in_the_compiled_pass():
    micros, local = parse_lines("1970-01-01 03:00:00+02\n1970-01-01 03:00:00.5-01", 2)
    assert (micros.tolist(), local.any()) == ([3600 * 10**6, 14_400_500_000], False)


@given(st.datetimes(datetime(1, 1, 3), datetime(9999, 12, 29)))
def test_the_calendar_agrees_with_pythons(moment):
    moment = moment.replace(microsecond=0, fold=0)
    expected = moment.replace(tzinfo=ZoneInfo("Europe/Paris")).timestamp()
    assert reader("Europe/Paris").read([moment.isoformat()])[0] == expected


def test_the_time_zone_applies_only_without_an_offset():
    texts = ["2024-07-01T14:00", "2024-07-01T12:00Z", "2024-03-31 01:59:59", "2024-03-31 03:00:00"]
    summer, explicit, before, after = reader("Europe/Paris").read(texts)
    assert (summer, after - before) == (explicit, 1)


@pytest.mark.parametrize(
    "text",
    [
        " 2024-01-31t15:04:00z ",
        "2024-01-31 15:04:00 UTC",
        "2024-01-31 16:04:00 +0100 CET",
        "2024-01-31T16:04+01:00[Europe/Paris]",
        "2024-01-31 10:04:00-05",
        "2024/1/31 15:04",
        "31 Jan 2024 15:04",
        "31-JAN-24 3:04 pm",
        "January 31st, 2024 at 3:04 PM",
        "Wed, 31 Jan 2024 15:04:00 GMT",
        "Wed Jan 31 15:04:00 2024",
    ],
)
def test_other_spellings(text):
    assert reader().read([text])[0] == 1_706_713_440


@pytest.mark.parametrize(
    "value",
    [
        *("", "soon", "15:04", "Jan 31 15:04:00", "2023-02-29", "2024-13-01", "2024-01-31T25:00"),
        *("2024-01-31 15:04 EST", "2024-01-31\n2024-01-31", "２０２４-01-31", "1" * 5000),
        *(None, True, math.nan, math.inf, [1], {}, 10**400),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_not_a_time_spoils_no_other(value):
    for other in (5, 5.0, "1970-01-01T00:00:05Z"):
        np.testing.assert_array_equal(reader().read([value, other]), [np.nan, 5])
    assert reader().problem(value).startswith("is ")


@given(st.lists(st.text("0123456789-:TZ+. \n/", max_size=30) | st.floats() | st.integers()))
def test_a_value_reads_the_same_in_any_batch(values):
    read = reader("Asia/Kolkata", date_order="day-first").read
    np.testing.assert_array_equal(read(values), [read([value])[0] for value in values])


@pytest.mark.parametrize("text", ["01/02/2024", "13/02/2024"])
def test_a_stream_of_dates_with_the_year_last_needs_their_order(text):
    """Even on the 13th, or the stream would work until the month turned."""
    assert np.isnan(reader().read([text])[0])
    assert "input.date_order" in reader().problem(text)
    assert format_time(reader(date_order="day-first").read([text])[0])[:7] == "2024-02"


def test_a_stated_unit_overrides_the_size_of_the_number():
    assert reader(time_unit="milliseconds").read([1500, 2.5]).tolist() == [1.5, 0.0025]


@given(
    st.lists(
        st.floats(-1e12, 1e12) | st.just(math.nan) | st.integers(0, 2**41).map(lambda n: n / 1000)
    )
)
def test_times_are_written_as_datetime_writes_them(seconds):
    def written(one):
        moment = datetime(1970, 1, 1) + timedelta(seconds=min(max(one, EARLIEST), LATEST))
        return moment.isoformat(timespec="milliseconds") + "Z"

    expected = [None if math.isnan(one) else written(one) for one in seconds]
    assert list(map(format_time, seconds)) == expected
    assert format_times(np.array(seconds)).tolist() == [(e or "").encode() for e in expected]


def test_every_day_is_written_as_numpy_writes_it():
    days = np.arange("0001-01-02", "9999-12-31", dtype="datetime64[D]")
    written = format_times(days.astype(np.int64) * 86_400.0)
    np.testing.assert_array_equal(written.astype("S10"), days.astype("S10"))
