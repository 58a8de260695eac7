"""A model with a table of its own."""

import numpy as np

from stream_detector.config.model import ModelSettings
from stream_detector.models.catalogue import build_model
from stream_detector.models.scores import Batch, Explain, Learning
from stream_detector.state.table import KeyTable

DAY = 86_400
MONDAY = 1_704_067_200.0  # 2024-01-01T00:00Z
EVERYTHING = Explain(score_above=-np.inf)
NOTHING = Explain()


class Harness:
    def __init__(self, features, kind="multivariate", **settings):
        self.table = KeyTable(10_000)
        self.model = build_model(ModelSettings(kind=kind, **settings), features, self.table)
        self.features = features

    def __call__(self, values, keys=None, times=None, learning=Learning.ALWAYS, explain=NOTHING):
        values = np.array(values, float).reshape(-1, self.features)
        keys = np.zeros(len(values), int) if keys is None else keys
        times = np.full(len(values), np.nan) if times is None else np.array(times, float)
        names = list(map(str, keys))
        rows = self.table.find(names) if learning == Learning.NEVER else self.table.admit(names)
        return self.model.update(Batch(rows, times, times, values, learning, explain))

    def state(self):
        arrays = self.table.export().items()
        return {name: array.tobytes() for name, array in arrays if not name.startswith("keys")}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)
