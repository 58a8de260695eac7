import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.events import json_table
from stream_detector.events.numbers import to_numbers

VALUES = st.sampled_from([1, 2.5, True, None, "3", "high", [1], 2**70])
FLAT = st.dictionaries(st.sampled_from(["x", "m.y", "host"]), VALUES)
EVENTS = st.builds(lambda flat, y: flat | y, FLAT, st.sampled_from([{}, {"m": {"y": 7}}, {"m": 1}]))
RECORDS = st.lists(EVENTS.map(json.dumps) | st.sampled_from(["", "{", "[]"]), max_size=12)


@given(RECORDS, st.integers(1, 5))
def test_columns_do_not_depend_on_where_the_decoder_cuts(records, at_once):
    decoder = json_table.JsonDecoder(["x", "m.y", "host"], numeric={"x", "m.y"})
    decoder._at_once = at_once
    table = decoder.decode([record.encode() for record in records])
    events = [json.loads(r) if r.startswith("{") and r != "{" else {} for r in records]
    nested = [7 if event.get("m") == {"y": 7} else None for event in events]
    expected = {
        "x": [event.get("x") for event in events],
        "m.y": [
            y if e.get("m.y") is None else e["m.y"] for e, y in zip(events, nested, strict=True)
        ],
    }
    for field, values in expected.items():
        numbers, bad = to_numbers(table.columns[field])
        np.testing.assert_array_equal(numbers, to_numbers(values)[0])
        assert bad == [i for i, value in enumerate(values) if value in ("high", [1])]
    assert list(table.columns["host"]) == [event.get("host") for event in events]
    assert list(table.empty) == [i for i, record in enumerate(records) if not record]
    assert sorted(table.rejections) == [
        i for i, record in enumerate(records) if record in ("{", "[]")
    ]
