"""What `init` must see in ordinary records, and what it must not be misled by."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_detector.drafting import Draft, features, request_logs
from stream_detector.drafting.fields import Field
from stream_detector.drafting.fillers import find_fillers
from stream_detector.drafting.times import choose_time

START = 1_700_000_000
SIZE = 400
ONE_KEY = np.zeros(SIZE, np.int64)


def readings(mean=15.0, spread=2.0):
    return np.random.default_rng(0).normal(mean, spread, SIZE).round(1)


def rising(start=5000):
    return start + np.cumsum(np.random.default_rng(0).integers(1, 9, SIZE)).astype(float)


def scores(cli, file="events.csv"):
    status, _, err = cli("replay", file, "--scores", "scores.csv")
    assert status == 0, err
    return pd.read_csv("scores.csv")


def drafted_time(**columns):
    draft = Draft({})
    choose_time([Field(name, list(column)) for name, column in columns.items()], draft)
    return draft


@pytest.mark.parametrize("filler", [-999, -9999, -999.9, 9999, 65535, -32768, -200, 9.96921e36])
def test_a_filler_is_found(filler):
    values = readings()
    values[::10], values[5] = filler, 60
    assert find_fillers(values) == [filler]


@pytest.mark.parametrize(("mean", "spread", "value"), [(9000, 900, 9999), (0, 3, -5), (15, 2, 500)])
def test_a_reading_is_no_filler(mean, spread, value):
    values = readings(mean, spread)
    values[::10] = value
    assert find_fillers(values) == []


def test_fillers_are_passed_over_and_hide_no_fault(init, cli):
    values = readings()
    values[::10], values[3::50], values[355] = -999, 9999, 60
    init({"ts": START + 60 * np.arange(SIZE), "pm25": values, "heat": readings()[::-1]})
    assert np.flatnonzero(scores(cli)["flagged"] == 1).tolist() == [355]


@pytest.mark.parametrize(
    ("zone", "start", "drafted"),
    [
        ("Europe/Berlin", "2026-03-01", "Europe/Berlin"),
        ("America/New_York", "2026-10-01", "America/New_York"),
        ("Europe/London", "2026-03-20", "Europe/London"),
        ("Asia/Kathmandu", "2026-03-20", "Asia/Kathmandu"),
        ("UTC", "2026-03-01", None),
    ],
)
def test_the_zone_fits_the_offsets(zone, start, drafted):
    times = pd.date_range(start, periods=SIZE, freq="h", tz=zone)
    assert drafted_time(ts=[t.isoformat() for t in times]).get("model", "timezone") == drafted


def test_offsets_of_several_zones_are_told():
    draft = drafted_time(
        ts=[f"2026-03-{day:02}T12:00+0{1 + day % 2 * 7}:00" for day in range(1, 20)]
    )
    assert draft.get("model", "timezone") is None
    assert "Set model.timezone" in draft.notes[0]


@pytest.mark.parametrize(
    ("date", "name", "clock"),
    [
        ("%m/%d/%Y", "Time", "%I:%M %p"),
        ("%d.%m.%Y", "Uhrzeit", "%H.%M.%S"),
        ("%Y%m%d", "hour", "%H"),
        ("%Y-%m-%d 00:00:00", "Time", "%H:%M:%S"),
    ],
)
def test_a_date_and_a_time_of_day_are_one_time(init, cli, date, name, clock):
    times = pd.date_range("2026-03-05", periods=SIZE, freq="h")
    found = init({"Date": times.strftime(date), name: times.strftime(clock), "x": readings()})
    assert (found["input"]["time_of_day"], found["input"]["features"]) == (name, ["x"])
    assert "key" not in found["input"]
    assert list(scores(cli)["time"]) == list(times.strftime("%Y-%m-%dT%H:%M:%S.000Z"))


def test_a_time_of_day_is_local_and_a_bad_one_is_named(cli):
    rows = ["2026-07-01,09:30,1", "2026-07-01,noon,2", "2026-07-01 10:00,10:00,3"]
    Path("events.csv").write_text("\n".join(["d,t,x", *rows, "2026-07-01,11:00,4", ""]))
    Path("detector.toml").write_text(
        'model.timezone = "Europe/Paris"\n[input]\ntime = "d"\ntime_of_day = "t"\nfeatures = "x"'
    )
    found = scores(cli)
    assert found["time"][0] == "2026-07-01T07:30:00.000Z"
    assert list(found["status"][1:3]) == ["rejected", "rejected"]
    assert "'noon', which is not a time of day" in "".join(cli("replay", "events.csv")[1:])


def test_a_duration_is_not_the_time_of_day():
    days = pd.date_range("2026-03-05", periods=50).strftime("%Y-%m-%d")
    draft = drafted_time(day=days, lap=[f"00:{7 * i % 60:02}:10" for i in range(50)])
    assert draft.get("input") == {"time": "day"}


def test_units_in_cells_are_refused_by_name(cli):
    Path("events.csv").write_text("host,p95\na,120 ms\na,2.40 s\na,98 ms\n")
    status, _, err = cli("init", "events.csv")
    assert (status, "p95 (numbers with a unit in each cell" in err) == (2, True)


@pytest.mark.parametrize(
    "name",
    [
        "invoice",
        "InvoiceNo",
        "order_number",
        "userid",
        "log.offset",
        "source.pos",
        "binlog_position",
        "source.lsn",
        "_PID",
        "process.ppid",
        "@metadata.size",
        "id.resp_p",
        "sc-substatus",
        "errno",
    ],
)
def test_ids_codes_and_a_collectors_fields_are_not_measured(name):
    assert features.why_not_measured(Field(name, rising()))


@pytest.mark.parametrize(
    "name", ["valve_position", "level", "humid", "_value", "log.duration", "per_hour"]
)
def test_measurements_with_like_names_are(name):
    assert features.why_not_measured(Field(name, rising())) is None


@pytest.mark.parametrize(("name", "transform"), [("energy_wh", "rate"), ("disk_used_bytes", None)])
def test_a_meter_that_says_0_is_a_counter_and_a_filling_disk_is_not(name, transform):
    values, draft = rising(), Draft({})
    values[20::30] = 0
    features.propose_reading([Field(name, values)], ONE_KEY, True, draft)
    assert draft.get("feature", name, "transform") == transform


def test_only_requests_are_a_request_log():
    def is_log(status, times):
        return bool(request_logs.http_status([Field("response", status)], ONE_KEY, times))

    fine, uneven = np.full(SIZE, 200.0), rising()
    assert is_log(fine, uneven)
    assert not is_log(np.where(np.arange(SIZE) == 7, fine, np.nan), uneven)  # one record's
    assert not is_log(fine, 30.0 * np.arange(SIZE))  # a probe's
    assert not is_log(readings(200, 20).round(), uneven)  # milliseconds


@pytest.mark.parametrize(
    ("comments", "gap"),
    [
        ("#Software: Internet Information Services\n#Fields: date time sc-bytes\n", " "),
        ("#Version: 1.0\n#Fields: date time sc-bytes\n", "\t"),
        ("#separator \\x09\n#fields\tdate\ttime\tsc-bytes\n#types\tstring\tcount\n", "\t"),
    ],
    ids=["IIS", "CloudFront", "Zeek"],
)
def test_a_header_in_a_comment_is_read_each_time_it_comes(init, cli, comments, gap):
    rows = [gap.join(["2026-03-05", f"09:{i:02}:00", f"{i * 7 % 11}\n"]) for i in range(40)]
    log = Path("access.log")
    log.write_text("".join([comments, *rows[:20], comments, *rows[20:], "#close\n"]))
    assert init(log.name)["input"] == {
        "time": "date",
        "time_of_day": "time",
        "features": ["sc-bytes"],
    }
    assert list(scores(cli, log.name)["status"]) == ["warming"] * 40
    log.write_text("".join([comments, *rows, comments.replace("sc-", "cs-"), *rows]))
    assert "names other columns" in cli("replay", log.name)[2]


def test_the_mark_of_a_commented_header_is_no_column(init):
    np.savetxt("saved.txt", np.c_[readings(), readings(40)], header="flow heat")
    assert init("saved.txt")["input"]["features"] == ["flow", "heat"]
