"""A monitor's numbers, as prometheus_client wants them."""

from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family

from stream_detector.monitor.catalogue import KEY, Metric
from stream_detector.monitor.labels import label_names
from stream_detector.monitor.monitor import Monitor


class _Collector:
    """Reads the monitor at each scrape, on the server's thread."""

    def __init__(self, monitor: Monitor) -> None:
        settings = monitor.settings
        self._monitor, self._key_labels = monitor, label_names(settings.input.key)
        topic = settings.input.topic or ""
        self._info = settings.group, topic, settings.model.kind, version("stream-detector")

    def collect(self) -> Iterator[Family]:
        families: dict[Metric, CounterMetricFamily | GaugeMetricFamily] = {}
        for metric, labels, value in [(Metric.INFO, self._info, 1), *self._monitor.samples()]:
            if metric not in families:
                families[metric] = self._family(metric)
            families[metric].add_metric([str(label) for label in labels], float(value))
        yield from families.values()
        for metric, histogram in self._monitor.histograms.items():
            counts, total = histogram.read()
            buckets = [(str(bound).replace("inf", "+Inf"), count) for bound, count in counts]
            yield HistogramMetricFamily(metric.full_name, metric.value.help, buckets, total)

    def _family(self, metric: Metric) -> CounterMetricFamily | GaugeMetricFamily:
        kind, text, labels = metric.value
        if labels[:1] == (KEY,):
            labels = self._key_labels + labels[1:]
        family = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
        return family(metric.full_name, text, labels=labels)


def registry_of(monitor: Monitor) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Collector(monitor))
    ProcessCollector(registry=registry)
    return registry
