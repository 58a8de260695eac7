"""What users stored with any release opens, whole, in this one."""

from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import pytest

from stream_detector import Detector
from stream_detector.errors import UserError
from stream_detector.state import archive
from tests.live.simulation.world import Copy
from tests.pipeline.stream import Stream, normal
from tests.stored.samples import calm_world, events, facts, load_broker, windowed_events

HERE = Path(__file__).parent


def expected(folder):
    return orjson.loads((folder / "expected.json").read_bytes())


def test_the_current_format_has_samples():
    assert (HERE / f"format-{archive.FORMAT_VERSION}").is_dir()


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/*.npz")), ids=lambda path: path.stem)
def test_a_saved_model_scores_as_it_did(path):
    scores = Detector.load(path).update(**events(600, 5)).score
    assert scores == pytest.approx(expected(path.parent)[path.stem], rel=1e-6)


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")), ids=lambda path: path.name)
def test_a_snapshot_journal_and_thresholds_bring_a_shard_back(folder, caplog):
    caplog.set_level("WARNING", "stream_detector")
    world = calm_world()
    load_broker(world.broker, orjson.loads((folder / "cluster.json").read_bytes()))
    kinds = {message.key().split(b"/")[1] for message in world.broker.visible(world.topics.state)}
    assert kinds == {b"snapshot", b"journal", b"spare"}
    copy = Copy(world)
    for _ in range(500):
        copy.step()
    (shard,) = copy.loop.session.running
    found, wanted = facts(shard.engine), expected(folder)["shard"]
    assert (found["keys"], found["threshold"]) == (wanted["keys"], wanted["threshold"])
    assert shard.engine.threshold.version > 0
    # Format 1's journal has ticks, which made empty windows then and do not now.
    tolerance = 0.05 if folder.name == "format-1" else 1e-6
    np.testing.assert_allclose(found["scores"], wanted["scores"], rtol=tolerance)
    assert shard.checkpointer.checkpoint.snapshot.id in world.broker.offsets[0].metadata
    assert not caplog.messages


def test_a_later_format_is_refused_and_not_misread(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        Detector(["a"]).save(tmp_path / "model.npz")
    with pytest.raises(UserError, match="Upgrade stream-detector"):
        Detector.load(tmp_path / "model.npz")


def test_an_incident_that_was_open_in_format_1_goes_on_and_ends():
    stream = Stream(model__kind="multivariate", alerts__mode="incidents")
    stream.send(normal(300))
    state = {n: a for n, a in stream.pipeline.engine.export().items() if "incidents" not in n}
    # Partition, offset, time opened, events, peak, run, calm events, clock at the last flag.
    state["incidents"] = np.array([[0, 295, np.nan, 3, 12.5, 0, 2, np.nan]])
    state["incidents.spells"] = np.zeros((1, 4))
    stream.pipeline.engine.restore(state)
    stream.send([{"x": 50}, *normal(100, 1)])
    [end] = stream.alerts
    assert (end["id"], end["reason"]) == ("t:0:295:resolved", "recovered")
    assert "4 flagged events" in end["summary"]


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/open-windows/*.npz")), ids=str)
def test_windows_that_were_left_open_are_closed_whole(path):
    detector, saved_after = Detector.load(path), int(path.stem)
    frame = pd.DataFrame(windowed_events(1200))
    scored = detector.update(frame[saved_after:])
    assert min(scored.times) == (frame.t[saved_after - 2] - 30) // 60 * 60
    assert len(scored) == 3 * len(set(scored.times)) > 30
    for key, start, values in zip(scored.keys, scored.times, scored.values, strict=True):
        x = frame.x[(frame.k == key) & (frame.t // 60 * 60 == start)]
        np.testing.assert_allclose(values, [len(x), x.mean(), x.quantile(0.95)])
