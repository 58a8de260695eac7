"""Labels that name events by `input.id`."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from stream_detector import Detector
from stream_detector.config.load import build_settings
from tests.history.history import BY_HOST, GAUSSIAN, history, save

OPTIONS = *BY_HOST, *GAUSSIAN, "--set", "input.id=txn_id"
FRAUDS, BLIPS = range(1000, 4000, 300), range(1150, 4000, 300)
SPELLINGS = {"text": "T-{}".format, "zeros": "{:08}".format, "large": lambda row: 10**18 + row}


def payments(name=SPELLINGS["text"], size=14.0):
    events = history(dict.fromkeys(FRAUDS, size) | dict.fromkeys(BLIPS, 3.5))
    return [event | {"txn_id": name(row)} for row, event in enumerate(events)]


def tune(cli, events, labels, *options):
    arguments = *OPTIONS, "--labels", labels, "--holdout", 0, "--json", *options
    status, out, err = cli("tune", events, *arguments)
    assert status == 0, err
    result = json.loads(out)
    return (
        result["fit"]["found"],
        result["fit"]["positives"],
        result["fit"]["false_alarms"],
    ), result


def write(name, rows):
    if name.endswith(".parquet"):
        pd.DataFrame(rows).to_parquet(name)
        return name
    return save(name, rows)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_table_of_chargebacks_lists_the_faults(cli, spelling, suffix):
    name = SPELLINGS[spelling]
    rows = [
        {"id": case, "TXN_ID": name(row), "time": "2026-03-01T09:00Z", "amount": 12.5}
        for case, row in enumerate([*FRAUDS, 99_999])
    ]
    counts, result = tune(cli, write(f"e{suffix}", payments(name)), write(f"c{suffix}", rows))
    assert counts == (10, 10, 0)
    assert result["notes"] == [
        f"Of 11 labels, 1 matched no scored event, such as {name(99_999)}.",
        "Unlabelled events were counted as normal: 3,790.",
    ]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("header", ["", "txn_id\r\n", "\ufeffID\n"])
def test_a_bare_list_of_ids(cli, spelling, header):
    name = SPELLINGS[spelling]
    text = header + "\r\n".join(str(name(row)) for row in FRAUDS)
    Path("frauds.txt.gz").write_bytes(gzip.compress(text.encode()))
    counts, result = tune(cli, save("e.csv", payments(name)), "frauds.txt.gz")
    assert (counts, result["notes"][0]) == (
        (10, 10, 0),
        "Of 10 labels, each matched a scored event.",
    )


def test_frauds_that_raised_no_alert_loosen_epsilon(cli):
    listed = [{"id": f"T-{row}", "label": True} for row in FRAUDS]
    dismissed = [{"id": "T-2000", "label": False}]
    events = payments(size=4.6)
    events[2000]["a"] = 30
    counts, result = tune(cli, save("e.csv", events), save("l.csv", listed + dismissed))
    assert (counts[:2], result["epsilon"] > 1e-5) == ((10, 10), True)
    assert "counted as normal" in result["notes"][1]


def test_where_good_events_are_labelled_too_the_rest_is_left_out(cli):
    rows = [{"txn_id": f"T-{row}", "is_fraud": int(row in FRAUDS)} for row in range(1000, 4000, 50)]
    counts, result = tune(cli, save("e.csv", payments()), save("l.csv", rows))
    assert (counts, result["fit"]["events"]) == ((10, 10, 0), 60)


def test_an_id_that_several_events_share_is_one_fault(cli):
    events = payments(lambda row: f"T-{row // 10}")
    labels = save("l.csv", [{"txn_id": f"T-{row // 10}"} for row in FRAUDS])
    assert tune(cli, save("e.csv", events), labels)[0] == (10, 10, 0)


def test_an_id_stands_for_its_window(cli):
    labels = save("l.csv", [{"txn_id": f"T-{row + i}"} for row in FRAUDS for i in (0, 2)])
    assert tune(cli, save("e.csv", payments()), labels, "--set", "input.window=20m")[0] == (
        10,
        10,
        0,
    )


def test_an_alert_has_its_events_id(cli):
    events = payments(SPELLINGS["large"])
    events[5]["a"], events[5]["b"], events[FRAUDS[0]]["txn_id"] = None, None, None
    options = *OPTIONS, "--set", "alerts.include_event=false", "--alerts", "-"
    alerts = map(json.loads, cli("replay", save("e.jsonl", events), *options)[1].splitlines())
    assert [a["event_id"] for a in alerts] == [None, *(str(10**18 + row) for row in FRAUDS[1:])]


def test_mistakes_are_explained(cli):
    labels = save("l.csv", [{"txn_id": "T-1000"}])
    options = save("e.csv", payments()), *BY_HOST, "--labels", labels
    assert "name that in input.id" in cli("tune", *options)[2]
    assert 'Did you mean "txn_id"' in cli("replay", "e.csv", *BY_HOST, "--set", "input.id=txnid")[2]
    assert "also a feature" in cli("tune", *options, "--set", "input.id=a")[2]


def test_it_shapes_no_state_and_python_needs_no_such_column():
    plain, named = (build_settings({"input": {"features": "a"} | i}) for i in ({}, {"id": "txn"}))
    assert plain.fingerprint == named.fingerprint
    Path("d.toml").write_text('[input]\nfeatures = ["a"]\nid = "txn"')
    values = [event["a"] for event in payments()]
    assert Detector.from_config("d.toml").update(values).flagged[FRAUDS[0]]


@pytest.mark.parametrize("later", [True, False])
@pytest.mark.parametrize("ids", [("e.csv:{}", "T-{}"), ("T-{}", "e.csv:{}")])
def test_the_later_label_counts_whichever_id_each_has(cli, ids, later):
    rows = [{"id": f"T-{row}", "label": True} for row in FRAUDS]
    for name, label in zip(ids, (not later, later), strict=True):
        rows += [{"id": name.format(row), "label": label} for row in BLIPS]
    events = payments()
    for row in BLIPS:
        events[row]["a"] = 9.0
    counts, _ = tune(cli, save("e.csv", events), save("l.csv", rows), "--unlabelled", "normal")
    assert counts == ((20, 20, 0) if later else (10, 10, 0))


def test_a_dismissed_alert_does_not_stand_for_a_fraud_in_its_incident(cli):
    events, rows = payments(), [{"id": f"T-{row}", "label": True} for row in FRAUDS]
    for row in FRAUDS:
        events[row - 2]["a"] = 9.0
        rows.append({"id": f"e.csv:{row - 2}", "label": False})
    assert tune(cli, save("e.csv", events), save("l.csv", rows))[0][:2] == (10, 10)
