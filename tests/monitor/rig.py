"""The real pipeline, tally and monitor, joined as the live loop joins them, on simulated time."""

import numpy as np
import orjson
from prometheus_client import generate_latest

from stream_detector.config import load_settings
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.live.view import shard_view
from stream_detector.monitor import Activity, Monitor, Tally, View
from stream_detector.monitor.catalogue import PREFIX
from stream_detector.monitor.server import registry_of
from stream_detector.pipeline import Pipeline, Tick, TopicSource

START = 0.0  # where promtool begins
DEFAULTS = {"input.topic": "t", "input.key": "host", "input.features": "a,b"}
MODELS = ["auto", "multivariate"]


class Rig:
    def __init__(self, settings=None):
        self.settings = load_settings(None, (DEFAULTS | (settings or {})).items())
        self.now = START
        self.behind = 0.0  # how much older the events are than the wall clock
        self.pipeline = Pipeline(self.settings, TopicSource("t"))
        self._decoder, self._offset = make_decoder(self.settings), 0
        self._random = np.random.default_rng(0)
        self.restart()

    def restart(self):
        """A new process, with the same state."""
        self.monitor = Monitor(self.settings, lambda: self.now)
        self._registry = registry_of(self.monitor)

    def process(self, events):
        values = [event if isinstance(event, bytes) else orjson.dumps(event) for event in events]
        offsets = self._offset + np.arange(len(values))
        self._offset += len(values)
        times = np.full(len(values), self.now - self.behind)
        return self.pipeline.apply(
            Records(self._decoder.decode(values), 0 * offsets, offsets, times)
        )

    def send(self, events, seconds=1.0):
        """Score and commit events, or with none a tick, then let time pass."""
        result = self.process(events) if events else self.pipeline.apply(Tick(seconds))
        tally = Tally("all", self.monitor.followed)
        tally.add(result, windowed=bool(self.settings.input.window))
        self.now += 0.2
        self.monitor.committed([tally], 0.01)
        self.wait(0)
        self.wait(seconds - 0.2)
        return result

    def wait(self, seconds, owning=True):
        self.now += seconds
        self.monitor.beat()
        engine = self.pipeline.engine
        shards = [shard_view("all", engine, self.monitor)] if owning else []
        activity = Activity.RUNNING if owning else Activity.STANDBY
        self.monitor.show(View(activity, engine.threshold, shards, {0: 0} if owning else {}))

    def event(self, host="h", shift=0.0, **fields):
        a, b = self._random.uniform(-1, 1, 2).tolist()
        return {"host": host, "a": a, "b": b + shift} | fields

    def warm(self, hosts=("h",), **fields):
        self.send([self.event(host, **fields) for _ in range(200) for host in hosts])
        return self

    def samples(self):
        return [sample for family in self._registry.collect() for sample in family.samples]

    def find(self, name, **labels):
        return [
            sample
            for sample in self.samples()
            if sample.name == PREFIX + name and labels.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        found = self.find(name, **labels)
        assert len(found) <= 1
        return found[0].value if found else None

    def shown(self, name="anomaly_score"):
        return {sample.labels["key"] for sample in self.find(name)}

    def page(self):
        return generate_latest(self._registry)
