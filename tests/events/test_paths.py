import tracemalloc

import orjson

from stream_detector.events.json_table import JsonDecoder
from stream_detector.events.paths import fields_of


def fields(records, most=100, lists=False):
    table = JsonDecoder([]).decode(records)
    return fields_of(table, table.decoded_positions(), most, lists)


def test_fields_are_named_by_their_paths():
    records = [b'{"a":{"b":1,"c":[2]},"":3}', b"{broken", b"", b'{"d":null,"a":{"b":4}}']
    assert fields(records) == ["a.b", "d"]
    assert fields(records, lists=True) == ["a.b", "a.c", "d"]
    assert fields(records, most=1) == ["a.b"]


def test_a_long_name_is_not_repeated_for_each_field_below_it():
    event = orjson.dumps({"n" * 500_000: dict.fromkeys(map(str, range(1000))), "x": 1})
    tracemalloc.start()
    found = fields([event], most=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ["x"]
    assert peak < 50e6  # their paths would take 500 MB
