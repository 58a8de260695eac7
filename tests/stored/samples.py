"""Writes this release's stored formats into a folder: python -m tests.stored.samples FOLDER

Do it once for each new format, into a new folder. Folders of released formats never change.
"""

import base64
import sys
from pathlib import Path

import numpy as np
import orjson

from stream_detector import Detector
from stream_detector.kafka.client.cluster import Committed
from tests.live.simulation.world import World

MODELS = {
    "auto": {"kind": "auto"},
    "multivariate": {"kind": "multivariate"},
    "independent-smooth": {"kind": "independent", "smooth": 10},
    "mixture-season": {"kind": "mixture", "season": "1d"},
    "one-class": {"kind": "one-class"},
    "records": {"scaling": "robust", "shrinkage": 0.5, "clip": 0.2},
}
SEED = 2  # a topic shard with windows, in the simulation


def events(first, count):
    """Not random, so that no library's release can change them."""
    i = np.arange(first, first + count)
    X = np.column_stack([i * 7919 % 101, i * i * 31 % 97]) / 10
    return {"X": X, "keys": "web-1", "times": 1_700_000_000 + 900 * i}


def windowed_events(count):
    """Three keys take turns, with a pause before the 600th."""
    i = np.arange(count)
    times = 1_700_000_040 + 2 * i + 100 * (i >= 599)
    return {"k": [f"k{n % 3}" for n in i], "t": times, "x": i * 7919 % 101}


def write_open_windows(folder):
    """Each file is named for how many events it has seen."""
    folder.mkdir()
    settings = folder / "detector.toml"
    settings.write_text(
        '[input]\nkey = "k"\ntime = "t"\nwindow = "1m"\nfeatures = ["n", "x", "p"]\n'
        '[feature]\nn = { aggregate = "count" }\np = { field = "x", aggregate = "p95" }\n'
        '[alerts]\nsilence = "5m"\n'
    )
    for count in (580, 600):
        detector = Detector.from_config(settings)
        detector.update(windowed_events(count))
        detector.save(folder / f"{count}.npz")
    settings.unlink()


def calm_world():
    world = World(SEED, ["nowhere"])
    world.faults_left = 0
    return world


def dump_broker(broker):
    def record(message):
        key, value = (base64.b64encode(x or b"").decode() for x in (message.key(), message.value()))
        return [message.offset(), key, value, message.timestamp()[1]]

    topics = {
        name: [
            [len(log), [record(m) for m in log if m and m.transaction.state == "committed"]]
            for log in logs
        ]
        for name, logs in broker.topics.items()
    }
    return {"topics": topics, "offsets": [[p, *commit] for p, commit in broker.offsets.items()]}


def load_broker(broker, dumped):
    for name, logs in dumped["topics"].items():
        broker.topics[name] = [[] for _ in logs]
        for partition, (length, records) in enumerate(logs):
            log = broker.topics[name][partition]
            for offset, key, value, stamp in records:
                log += [None] * (offset - len(log))
                broker.append(name, partition, *map(base64.b64decode, (key, value)), stamp)
            log += [None] * (length - len(log))
    broker.offsets = {p: Committed(offset, metadata) for p, offset, metadata in dumped["offsets"]}


def facts(engine):
    """What must come back: the keys, the ε in force, and what each model believes."""
    keys = sorted(engine.keys)
    scores = engine.ask(keys, np.full(len(keys), np.nan), np.ones((len(keys), 2))).score
    return {
        "keys": keys,
        "threshold": list(engine.threshold),
        "scores": np.nan_to_num(scores).tolist(),
    }


def write(folder):
    folder.mkdir()
    write_open_windows(folder / "open-windows")
    expected = {}
    for name, settings in MODELS.items():
        detector = Detector(["a", "b"], **settings)
        detector.update(**events(0, 600))
        detector.save(folder / f"{name}.npz")
        expected[name] = detector.update(**events(600, 5)).score.tolist()
    world = calm_world().run()
    (copy,) = (
        copy
        for copy in world.copies
        if not copy.dead and copy.loop.session and copy.loop.session.running
    )
    copy.loop.session.commit()
    world.broker.compact(world.topics.state)
    world.broker.topics[world.topics.alerts] = [[]]
    expected["shard"] = facts(copy.loop.session.running[0].engine)
    (folder / "cluster.json").write_bytes(orjson.dumps(dump_broker(world.broker)))
    (folder / "expected.json").write_bytes(orjson.dumps(expected, option=orjson.OPT_INDENT_2))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
