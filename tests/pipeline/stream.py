"""Feeds JSON records to a pipeline, as the live loop does."""

import numpy as np
import orjson

from stream_detector.config import build_settings
from stream_detector.config.load import assign
from stream_detector.events.decoders import make_decoder
from stream_detector.events.table import Records
from stream_detector.pipeline import End, Pipeline, Tick, TopicSource

T0 = 1_700_000_040  # the start of a minute


def settings_of(**given):
    """input__window="1m" sets input.window."""
    tree = {"input": {"features": ["x"]}}
    for name, value in given.items():
        assign(tree, name.replace("__", "."), value)
    return build_settings(tree)


class Stream:
    def __init__(self, settings=None, **given):
        self.settings = settings or settings_of(**given)
        self.pipeline = Pipeline(self.settings, TopicSource("t"))
        self.alerts, self._offset = [], 0
        self._decoder = make_decoder(self.settings)

    def send(self, events):
        values = [event if isinstance(event, bytes) else orjson.dumps(event) for event in events]
        offsets = np.arange(self._offset, self._offset + len(values))
        self._offset += len(values)
        return self._keep(
            self.pipeline.apply(Records(self._decoder.decode(values), 0 * offsets, offsets))
        )

    def tick(self, seconds):
        return self._keep(self.pipeline.apply(Tick(seconds)))

    def finish(self):
        return self._keep(self.pipeline.apply(End.INPUT))

    def restart(self):
        state = self.pipeline.engine.export()
        self.pipeline = Pipeline(self.settings, TopicSource("t"))
        self.pipeline.engine.restore(state)

    def kinds(self):
        return [alert["kind"] for alert in self.alerts]

    def _keep(self, result):
        self.alerts += [orjson.loads(alert.json) for alert in result.alerts]
        return result


def normal(count, seed=0, step=1, start=0, **fixed):
    """Events with a standard normal x, and a time t."""
    values = np.random.default_rng(seed).normal(size=count).tolist()
    return [{"t": T0 + start + i * step, "x": x, **fixed} for i, x in enumerate(values)]
