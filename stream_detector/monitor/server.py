"""Serves /metrics, /healthz and /readyz from a monitor's numbers."""

import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.exposition import ThreadingWSGIServer

from stream_detector.errors import UserError
from stream_detector.monitor.catalogue import KEY, Metric, label_names
from stream_detector.monitor.monitor import Monitor
from stream_detector.monitor.view import Activity

log = logging.getLogger(__name__)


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


class _Server(ThreadingWSGIServer):
    """Listens on IPv4 or IPv6, and prints no traceback for a failed request."""

    def __init__(self, address: tuple[str, int], handler: Any) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A request for metrics failed.", exc_info=True)  # a client that went away


class _QuietHandler(WSGIRequestHandler):
    """Logs no requests, and drops a client that stalls."""

    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _probe(monitor: Monitor, path: str) -> tuple[str, str]:
    if path == "/healthz":
        return ("503 Service Unavailable", "stuck") if monitor.stuck else ("200 OK", "ok")
    if path != "/readyz":
        return "404 Not Found", "try /metrics, /healthz or /readyz"
    if monitor.activity in (Activity.RUNNING, Activity.STANDBY):
        return "200 OK", monitor.activity
    progress = f" {monitor.restored:.0%}" if monitor.activity is Activity.RESTORING else ""
    return "503 Service Unavailable", monitor.activity + progress


@contextmanager
def serve(monitor: Monitor, listen: str) -> Iterator[None]:
    """Serve in the background, unless `listen` is empty."""
    if not listen:
        yield
        return
    metrics = make_wsgi_app(registry_of(monitor))

    def application(environ: dict[str, Any], respond: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return list(metrics(environ, respond))
        status, text = _probe(monitor, environ["PATH_INFO"])
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    host, _, port = listen.rpartition(":")
    try:
        server = make_server(host.strip("[]"), int(port), application, _Server, _QuietHandler)
    except OSError as error:
        advice = 'Give each copy on a machine its own metrics.listen, or "" for none.'
        raise UserError(f"Cannot serve metrics at {listen}: {error.strerror}. {advice}") from None
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
