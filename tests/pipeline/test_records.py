import resource
import subprocess
import sys

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_detector.events.table import MAX_EVENT_BYTES, MAX_NESTING
from tests.pipeline.stream import Stream, normal


def reasons(result):
    return {position: fault.reason for position, fault in result.rejections.items()}


def test_nested_dotted_textual_and_boolean_values_are_read():
    result = Stream(input__features=["m.a", "m.b", "m.c.d"]).send(
        [
            {"m": {"a": 1, "b": "2.5", "c": {"d": True}}},
            {"m.a": 3, "m": {"b": False, "c.d": 4}},
            {"m": 5, "m.c": {"d": 6}},
            {"m": [1], "m.c.d": 7},
        ]
    )
    expected = [[1, 2.5, 1], [3, 0, 4], [np.nan, np.nan, 6], [np.nan, np.nan, 7]]
    np.testing.assert_array_equal(result.scored.values, expected)


def test_a_field_name_may_hold_any_character():
    name = '\\Processor("all")\\% Time'
    result = Stream(input__features=[name, f"m.{name}", "m.n.x"]).send(
        [{name: 1, "m": {name: 2, "n": {"x": 3}}}, b"[]"]
    )
    assert result.scored.values[0].tolist() == [1, 2, 3]
    assert reasons(result) == {1: "not_an_object"}


def test_each_bad_record_has_a_reason_and_leaves_the_model_alone():
    bad = {
        b"{": "malformed",
        b"\xff\xfe": "malformed",
        b"[]": "not_an_object",
        b"\0\0\0\0\1avro": "unknown_schema",
        b'{"t": 1, "x": 1}': "bad_key",
        b'{"k": [1], "t": 1, "x": 1}': "bad_key",
        b'{"k": "%s", "t": 1, "x": 1}' % (b"k" * 1025): "bad_key",
        b'{"k": 1, "t": "soon", "x": 1}': "bad_time",
        b'{"k": 1, "t": 1, "x": "high"}': "not_a_number",
        b'{"k": 1, "t": 1, "x": NaN}': "no_features",
        b'{"k": 1, "t": 1, "x": 1e999}': "no_features",
    }
    clean, dirty = (Stream(input__key="k", input__time="t") for _ in range(2))
    events = normal(200, k=1)
    result = dirty.send([*events[:150], b"", *bad, *events[150:]])
    assert reasons(result) == dict(enumerate(bad.values(), 151))
    assert result.scored.status[150:152].tolist() == ["skipped", "rejected"]
    np.testing.assert_array_equal(result.scored.score[-50:], clean.send(events).scored.score[-50:])


def test_nan_and_infinity_in_json_are_missing_values():
    stream = Stream(input__features="x,y")
    stream.send([event | {"y": -event["x"] % 1} for event in normal(200)])
    assert stream.send([b'{"x": 10, "y": -Infinity}']).scored.flagged[0]
    assert stream.alerts[0]["event"] == {"x": 10, "y": None}
    assert [feature["name"] for feature in stream.alerts[0]["features"]] == ["x"]


def test_a_member_that_nobody_asks_for_may_be_out_of_range():
    records = [
        b'{"x": 1, "z": 1e999}',
        b'{"x": 1, "z": %s}' % (b"9" * 5000),
        b'{"x": 1, "z": "\\ud800"}',
    ]
    result = Stream(input__features="x,unseen").send(records)
    assert result.used + len(result.rejections) == 3


def test_a_feature_that_comes_late_warms_up_by_itself():
    stream = Stream(input__features="x,y")
    assert stream.send(normal(200)).scored.status[-1] == "scored"
    later = [
        event | {"y": 1000 + other["x"]}
        for event, other in zip(normal(200, 1), normal(200, 2), strict=True)
    ]
    assert not stream.send(later).scored.flagged.any()
    assert stream.send([{"y": 1010}, {"x": 10, "y": None}]).scored.flagged.all()


def test_spellings_of_one_key_share_a_model():
    stream = Stream(input__key="k")
    stream.send(
        [{"k": key, "x": 0} for key in (7, 7.0, "7", "7.0", "07", 7.5, True, 1, "1.10", "1.1")]
    )
    assert sorted(stream.pipeline.engine.keys) == [
        "07",
        "1",
        "1.1",
        "1.10",
        "7",
        "7.5",
        "true",
    ]


def test_an_accent_is_one_key_however_it_is_composed():
    stream = Stream(input__key="k")
    stream.send([{"k": "caf\u00e9", "x": 0}, {"k": "cafe\u0301", "x": 0}])
    assert len(stream.pipeline.engine.keys) == 1


def test_parts_of_a_key_cannot_run_together():
    stream = Stream(input__key="a,b")
    pairs = [("x|y", "z"), ("x", "y|z"), ("x\x1fy", "z"), ("x", "y\x1fz")]
    stream.send([{"a": a, "b": b, "x": 0} for a, b in pairs])
    assert len(stream.pipeline.engine.keys) == 4


def test_an_event_too_large_to_include_is_left_out_of_its_alert():
    stream = Stream()
    stream.send([*normal(200), {"x": 10, "trace": "a" * 900_000}])
    (alert,) = stream.alerts
    assert "event" not in alert
    assert "larger than 100,000 bytes" in alert["event_omitted"]


def test_an_alert_is_valid_json_on_one_line_whatever_its_event():
    stream = Stream()
    stream.send(normal(200))
    (alert,) = stream.send([b'{\n "x": 10,\n "note": "\xff"\n}']).alerts
    assert b"\n" not in alert.json
    assert stream.alerts[0]["event"] == {"x": 10, "note": "\ufffd"}


def test_a_new_key_in_every_event_evicts_the_idlest():
    stream = Stream(input__key="k", model__max_keys=100)
    churn = [{"k": "steady" if i % 10 == 0 else i, "x": i % 7} for i in range(5000)]
    result = stream.send(churn)
    engine = stream.pipeline.engine
    assert len(engine.export()["warm"]) == 100
    assert len(result.evicted) == 4501 - len(engine.keys)
    assert result.scored.status[-10:].tolist() == ["scored", *["warming"] * 9]


@pytest.mark.parametrize(
    ("where", "passing"),
    [
        ({"v": 500}, [2, 3]),
        ({"v": ">= 404"}, [1, 2, 3]),
        ({"v": [200, "up"]}, [0, 4]),
        ({"v": [">= 400", "< 500"]}, [1]),
        ({"v": ["< 300", ">= 500"]}, [0, 2, 3, 5]),
        ({"v": [">= 500", "<= 500"]}, [2, 3]),
        ({"v": [">= 500", "< 500"]}, []),
        ({"v": ["<= 500", "> 500", 200]}, [0]),
        ({"v": ["< 500", "> 500"]}, [0, 1, 5]),
        ({"v": ["!= 200", "!= up"]}, [1, 2, 3, 5, 6]),
        ({"v": True}, [5]),
        ({"v": "> 0", "x": "< 2"}, [0, 1]),
    ],
)
def test_where_skips_other_records(where, passing):
    values = [200, 404, 500.0, "500", "up", True, None]
    result = Stream(input__where=where).send({"v": v, "x": i} for i, v in enumerate(values))
    assert np.flatnonzero(result.scored.status != "skipped").tolist() == passing
    assert not result.rejections


def test_limits_hold_exactly():
    def nested(depth):
        return b'{"x": 1, "y": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    def sized(size):
        return b'{"x": 1, "y": "' + b"[" * (size - 17) + b'"}'

    records = (
        nested(MAX_NESTING),
        nested(MAX_NESTING + 1),
        sized(MAX_EVENT_BYTES),
        sized(MAX_EVENT_BYTES + 1),
    )
    assert reasons(Stream().send(records)) == {1: "too_deep", 3: "too_large"}


def test_input_far_past_the_limits_is_refused_under_a_memory_cap():
    program = """if True:
        from stream_detector.events.json_table import JsonDecoder
        huge = [b"[" * 10**6, b'{"a":' * 200_000, b" " * 10**8, b'["' + b'\\\\"[' * 300_000]
        faults = JsonDecoder(["x"]).decode(huge).rejections
        print(*(faults[position].reason for position in sorted(faults)))
    """
    done = subprocess.run(
        [sys.executable, "-c", program],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20)),
        env={"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == ["too_deep", "too_deep", "too_large", "malformed"]


SCALARS = (
    st.none() | st.booleans() | st.floats() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=8)
)
NAMES = st.sampled_from(["k", "t", "x", "m", "y", "m.y", "env"])
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8
)
PLAUSIBLE = st.fixed_dictionaries(
    {
        "k": st.integers(0, 3),
        "t": st.floats() | st.integers(0, 500),
        "x": SCALARS,
        "m.y": st.floats(),
    }
)
RECORDS = st.lists(st.binary(max_size=20) | (JSON | PLAUSIBLE).map(orjson.dumps), max_size=40)


@settings(max_examples=150)
@given(RECORDS, st.booleans())
def test_any_record_is_used_skipped_or_rejected(records, windowed):
    window = {"input__window": "10s", "feature__x__aggregate": "p95"} if windowed else {}
    stream = Stream(
        input__key="k",
        input__time="t",
        input__features="x,m.y",
        input__where={"env": "!= 0"},
        feature__x__transform="log",
        model__warmup=2,
        threshold__epsilon=0.3,
        alerts__silence="1m",
        **window,
    )
    stream.send([event | {"k": i % 4} for i, event in enumerate(normal(400, start=-1_700_000_440))])
    result = stream.send(records)
    scored = result.scored
    assert result.used + len(result.rejections) <= result.records == len(records)
    if not windowed:
        assert np.flatnonzero(scored.status == "rejected").tolist() == list(result.rejections)
    assert np.isfinite(scored.score[scored.status == "scored"]).all()
    assert stream.send([{"k": "new", "t": 1, "x": 1}]).used == 1
