"""OTLP metrics, as OpenTelemetry's SDK writes them."""

import random
import sys
from pathlib import Path

import numpy as np
import orjson
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource

from stream_detector.config import Settings
from stream_detector.engine.counters import take_means
from stream_detector.events.decoders import make_decoder
from stream_detector.events.extract import Extractor
from stream_detector.events.otlp import is_otlp
from stream_detector.events.registry.extras import MissingExtraError
from stream_detector.events.series_kinds import SeriesKind
from stream_detector.events.table import MAX_EVENT_BYTES, Reason, Records
from stream_detector.events.texts import split_key

START, FAULT = 1_700_000_000, 250


def as_json(request):
    return orjson.dumps(MessageToDict(request, use_integers_for_enums=True))


def as_protobuf(request):
    return request.SerializeToString()


ENCODINGS = pytest.mark.parametrize("encode", [as_json, as_protobuf])


class Service:
    """Measures through the SDK, and exports once a minute."""

    def __init__(self, delta=False):
        deltas = dict.fromkeys([Counter, Histogram], AggregationTemporality.DELTA)
        self.reader = InMemoryMetricReader(preferred_temporality=deltas if delta else None)
        view = View(instrument_name="size", aggregation=ExponentialBucketHistogramAggregation())
        resource = Resource({"service.name": "shop", "process.command_args": ["-Xopt"] * 300})
        provider = MeterProvider([self.reader], resource, shutdown_on_exit=False, views=[view])
        self.meter = provider.get_meter("web", "1.2")

    def export(self, minute=0):
        request = encode_metrics(self.reader.get_metrics_data())
        for metric in request.resource_metrics[0].scope_metrics[0].metrics:
            for point in getattr(metric, metric.WhichOneof("data")).data_points:
                point.time_unix_nano = (START + 60 * minute) * 10**9
        return request


def exports_with_faults():
    """The service restarts at minute 150. At FAULT /pay is slow, and / has a burst of bytes."""
    rng = random.Random(0)
    for minute in range(FAULT + 5):
        if minute in (0, 150):
            service = Service()
            latency = service.meter.create_histogram("latency")
            sent = service.meter.create_counter("sent")
        for route in ("/", "/pay"):
            slow, burst = (minute == FAULT and route == each for each in ("/pay", "/"))
            sent.add(round(rng.gauss(6000, 100)) * (3 if burst else 1), {"route": route})
            for _ in range(10):
                latency.record(rng.gauss(300 if slow else 100, 10), {"route": route})
        yield service.export(minute)


def check_alerts(alerts):
    found = {(alert["key"]["metric"], alert["key"]["attributes.route"]): alert for alert in alerts}
    assert sorted(found) == [("latency.mean", "/pay"), ("sent", "/")]
    assert len({alert["id"] for alert in alerts}) == len(alerts) == 2
    slow, burst = found["latency.mean", "/pay"], found["sent", "/"]
    assert slow["key"]["resource.service.name"] == "shop"
    assert slow["time"] == "2023-11-15T02:23:20.000Z"
    assert slow["summary"].startswith("latency.mean is ")
    assert slow["features"][0]["value"] == pytest.approx(300, rel=0.05)
    assert burst["summary"].startswith("the rate of sent is ")
    assert burst["features"][0]["value"] == pytest.approx(300, rel=0.05)


def request_of(*metrics):
    return {"resourceMetrics": [{"scopeMetrics": [{"metrics": list(metrics)}]}]}


def gauge(*points, name="g"):
    return {"name": name, "gauge": {"dataPoints": [{"timeUnixNano": "1", **p} for p in points]}}


def extract(values, feature=None, **source):
    tree = {"input": {"format": "otlp", **source}, "feature": {"value": feature or {}}}
    settings = Settings.model_validate(tree)
    table = make_decoder(settings).decode(values)
    places = np.arange(len(values))
    events = Extractor(settings).extract(Records(table, places, places))
    used = np.flatnonzero(events.used)
    keys = [split_key(events.keys[i], settings.input.key) for i in used]
    return keys, events.values[used].tolist(), events.rejections


@ENCODINGS
@pytest.mark.parametrize("delta", [False, True])
def test_each_instrument_gives_series_of_its_kind(encode, delta):
    service = Service(delta)
    labels = {"code": 200, "ok": True, "tags": ("a", "b")}
    service.meter.create_gauge("errors_total").set(0, labels)
    service.meter.create_counter("disk.used").add(7, labels)
    service.meter.create_up_down_counter("open").add(-2.5, labels)
    for histogram in map(service.meter.create_histogram, ["latency", "size"]):
        histogram.record(10, labels)
        histogram.record(30, labels)
    record = encode(service.export())
    keys, values, rejections = extract([record])
    assert is_otlp(record)
    assert not rejections
    assert keys[0] == {
        "metric": "errors_total",
        "resource.service.name": "shop",
        "scope.name": "web",
        "attributes.code": "200",
        "attributes.ok": "true",
        "attributes.tags": '["a","b"]',
    }
    level = SeriesKind.GAUGE
    counted, mean = (level, [20, 0, level]) if delta else (SeriesKind.COUNTER, [40, 2, level])
    assert {key["metric"]: row for key, row in zip(keys, values, strict=True)} == {
        "errors_total": [0, 0, level],
        "disk.used": [7, 0, counted],
        "open": [-2.5, 0, level],
        "latency.count": [2, 0, counted],
        "latency.mean": mean,
        "size.count": [2, 0, counted],
        "size.mean": mean,
    }


@ENCODINGS
def test_points_without_a_value_are_skipped(encode):
    point = {"timeUnixNano": "1", "count": "4"}
    request = request_of(
        gauge({"asInt": "5", "flags": 1}, {}, {"asDouble": "NaN"}, {"asDouble": "Infinity"}),
        {"name": "h", "histogram": {"dataPoints": [point, point | {"flags": 1, "sum": 1}]}},
        {"name": "s", "summary": {"dataPoints": [point]}},
        {"name": "no data"},
    )
    keys, _, rejections = extract([encode(ParseDict(request, MetricsData())), b"", b"{}"])
    assert [key["metric"] for key in keys] == ["h.count", "s.count", "s.mean"]
    assert not rejections


def test_json_may_write_an_absent_message_as_null():
    metric = gauge({"asInt": 1, "attributes": [{"key": "k", "value": None}]}, {"attributes": None})
    source = {"resource": None, "scopeMetrics": [{"scope": None, "metrics": [metric]}]}
    keys, _, rejections = extract([orjson.dumps({"resourceMetrics": [source]})])
    assert (keys, rejections) == ([{"metric": "g"}], {})


def test_settings_narrow_the_series():
    records = [as_protobuf(next(exports_with_faults()))]
    where = {"metric": "~ latency.*", "attributes.route": "/pay"}
    keys, values, _ = extract(records, key="resource.service.name", where=where, gauges="*.count")
    assert keys[0] == {"metric": "latency.count", "resource.service.name": "shop"}
    assert [row[2] for row in values] == [SeriesKind.GAUGE] * 2
    keys, values, _ = extract(records, {"transform": "diff"}, ignore=["resource.*", "scope.*"])
    assert keys[-1] == {"metric": "latency.mean", "attributes.route": "/pay"}
    assert values[-1] == [pytest.approx(100, rel=0.1)]


@pytest.mark.parametrize("setting", ["events", "features", "time", "metric"])
def test_settings_that_the_format_decides_are_refused(setting):
    with pytest.raises(ValueError, match=setting):
        extract([], **{setting: "other"})


def test_bad_records_are_rejected_with_a_reason():
    good = request_of(gauge({"asInt": 1}))
    nested = {}
    for _ in range(20):
        nested = {"arrayValue": {"values": [nested]}}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "up"}}]}]}]}
    others = [
        b"text",
        b"[1]",
        b"\n\xff",
        orjson.dumps(logs),
        as_protobuf(ParseDict(logs, LogsData())),
    ]
    assert not any(map(is_otlp, others))

    def labelled(value):
        return request_of(gauge({"asInt": 1, "attributes": [{"key": "k", "value": value}]}))

    cases = dict.fromkeys(others, Reason.MALFORMED) | {
        as_protobuf(ParseDict(good, MetricsData()))[:-3]: Reason.MALFORMED,
        orjson.dumps(request_of(gauge({"asInt": "9" * 400}))): Reason.MALFORMED,
        orjson.dumps(request_of(gauge({"asInt": 1}, name=""))): Reason.MALFORMED,
        orjson.dumps(labelled(nested)): Reason.MALFORMED,
        b'{"x":' + b"[" * 100_000: Reason.MALFORMED,
        orjson.dumps(labelled({"stringValue": "x" * 2000})): Reason.BAD_KEY,
        orjson.dumps(request_of(gauge({"asInt": 1, "timeUnixNano": 0}))): Reason.BAD_TIME,
        orjson.dumps(good) + b" " * MAX_EVENT_BYTES: Reason.TOO_LARGE,
    }
    keys, _, rejections = extract([*cases, b"\n" + orjson.dumps(good)])
    assert [rejection.reason for rejection in rejections.values()] == list(cases.values())
    assert len(keys) == 1


def test_protobuf_that_begins_like_json_is_read():
    sized = (request_of(gauge({"asInt": 1}, name="g" * size)) for size in range(80, 120))
    records = [as_protobuf(ParseDict(request, MetricsData())) for request in sized]
    assert any(record.startswith(b"\n{") for record in records)
    assert len(extract(records)[0]) == len(records)


def test_only_protobuf_needs_the_extra(monkeypatch):
    request = next(exports_with_faults())
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.metrics.v1.metrics_pb2", None)
    keys, _, rejections = extract([as_json(request), b"\nrubbish"])
    assert (len(keys), len(rejections)) == (6, 1)
    with pytest.raises(MissingExtraError, match=r"\[otlp\]"):
        extract([as_protobuf(request)])


@pytest.mark.parametrize("batch", [1, 3, 100])
def test_a_mean_is_of_its_interval_in_any_batching(batch):
    nan = np.nan
    # Time, sum, count and mean: with an idle interval, a duplicate, a restart and a late point.
    steps = [(1, 10, 1, nan), (2, 50, 3, 20), (3, 50, 3, nan), (4, 80, 4, 30), (4, 80, 4, nan)]
    steps += [(5, 5, 1, nan), (6, 12, 2, 7), (2, 50, 3, nan), (7, 20, 4, nan), (8, 29, 5, 9)]
    times, sums, counts, means = np.array(steps).T.copy()
    totals, rows, values = np.zeros((1, 3)), np.zeros(len(steps), np.int64), sums[:, None].copy()
    for start in range(0, len(steps), batch):
        at = slice(start, start + batch)
        take_means(totals, rows[at], times[at], values[at], counts[at])
    np.testing.assert_array_equal(values[:, 0], means)


def test_a_file_is_replayed_to_the_right_alerts(cli):
    Path("metrics.json").write_bytes(b"\n".join(map(as_json, exports_with_faults())))
    status, _, log = cli("replay", "metrics.json", "--set", "input.format=otlp", "--alerts", "out")
    assert status == 0, log
    check_alerts(list(map(orjson.loads, Path("out").read_bytes().splitlines())))


def test_a_topic_of_both_encodings_gives_the_right_alerts_across_a_restart(topic, run_to_end):
    exports = enumerate(exports_with_faults())
    records = [(as_json if minute % 3 else as_protobuf)(request) for minute, request in exports]
    options = topic.options("input.format=otlp", features="value", key=None)
    for part in (records[:FAULT], [b"rubbish", *records[FAULT:]]):
        topic.produce(part)
        run_to_end(options)
    check_alerts(topic.alerts())
    assert [letter.value() for letter in topic.dead_letters()] == [b"rubbish"]
