from datetime import UTC, datetime

import pytest

from stream_detector.config.load import build_settings
from stream_detector.errors import UserError
from stream_detector.tuning.label_files import read_label_files


def at(*parts):
    return datetime(2026, *parts, tzinfo=UTC).timestamp()


@pytest.fixture
def read(tmp_path):
    def run(text, key=("host",), **more):
        (path := tmp_path / "labels").write_text(text)
        source = {"features": "a", "key": key} | more
        return read_label_files([path], build_settings({"input": source}))

    return run


@pytest.mark.parametrize(
    "text",
    [
        "key,start,end\n7,2026-02-03T09:00Z,2026-02-13T10:30Z\n",
        "Outages\n\nHOST;Start Time;End_Time;note\n\n7;03.02.2026 09:00;13.02.2026 10:30;disk\n",
        "host\tfrom\tto\tlabel\r\n7\t2/3/2026 9:00 AM\t2/13/2026 10:30 AM\tYes\r\n8\t\t\t\r\n",
        "key,start,end\n7.0,46056.375,46066.4375\n",
        f'[{{"key": {{"host": 7}}, "start": {at(2, 3, 9) * 1000}, "end": "2026-02-13 11:30+01"}}]',
    ],
)
def test_windows_as_people_save_them(read, text):
    assert read(text).windows == {("7", at(2, 3, 9), at(2, 13, 10, 30)): True}


def test_a_date_alone_includes_its_day(read):
    [(key, start, end)] = read("start,end\n2026-02-03,2026-02-03\n").windows
    assert (key, start, end) == (None, at(2, 3), pytest.approx(at(2, 4), abs=1e-3))


def test_a_key_of_several_fields(read):
    for text in ("dc,host,start,end\neu,a,1,2\n", "key,start,end\neu|a,1,2\n"):
        assert list(read(text, ("dc", "host")).windows) == [("eu|a", 1, 2)]


def test_ids_of_one_event_share_its_latest_label(read):
    labels = read("Alert ID;Label\nt:0:1;TRUE\nt:0:2 ;1\nt:0:3;\nt:0:1:resolved;false\n").alerts
    assert {name: label.fault for name, label in labels.items()} == {"t:0:1": False, "t:0:2": True}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id\nt:0:1\n", "the columns id and label"),
        ("t:0:1,true\nt:0:2,false\n", "need a header"),
        ("id,label\nt:0:1,maybe\n", "line 2: \"label\" is 'maybe'"),
        ("id,label\n,true\n", "line 2: the id is missing"),
        ("id,label\nt:0:1,true\nt:0:2,true,x\nt:0:3,true\nt:0:4,true\n", "line 3: the row has 3"),
        ("start,end\n03/02/2026,04/02/2026\n", "input.date_order"),
        ("start,end\n2026-02-03,soon\n", "not a time"),
        ("start,end\n2026-02-03,2026-02-01\n", "ends before it starts"),
        ("start,end,real\n11,12,yes\n13,14,no\n", 'if "real" holds the labels'),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(UserError) as refusal:
        read(text)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ("txn_id,label\nA,fraud\nB,Legit\n", [True, False]),
        ("txn_id,from,to,amount\nA,1000,2000,5\nB,1001,2001,5\n", [True, True]),
        ("txn_id,from,to\nA,alice,bob\nB,bob,alice\n", [True, True]),
        ("txn_id,amount,retries\nA,12.5,0\nB,3,0\n", [True, True]),
        ("txn_id,status,state\nA,fraud,NY\nB,fraud,CA\n", [True, True]),
    ],
)
def test_tables_of_events(read, text, faults):
    labels = read(text, id="txn_id").alerts
    assert [labels[name].fault for name in "AB"] == faults


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("status", "fraud legit"),
        ("status", "upheld dismissed"),
        ("review", "fraud pending legit"),
        ("review", "legit legit"),
        ("is_chargeback", "1 0"),
    ],
)
def test_rows_that_may_be_normal_are_not_taken_for_faults(read, column, values):
    rows = "".join(f"T-{i},{value}\n" for i, value in enumerate(values.split()))
    with pytest.raises(UserError, match=f'if "{column}" holds the labels'):
        read(f"txn_id,{column}\n{rows}", id="txn_id")
