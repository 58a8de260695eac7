"""A snapshot is parsed as its pages come, whatever a broker has done to them."""

import numpy as np
import pytest

from stream_detector.config import Threshold
from stream_detector.errors import TryAgainError
from stream_detector.kafka.state import snapshots
from stream_detector.kafka.state.snapshots import Snapshot, StateTopic
from stream_detector.state.table import KeyLimit
from tests.live.simulation.test_scenarios import calm_world, run
from tests.live.simulation.world import Copy

VALUES = np.arange(5000.0)


def snapshot():
    return Snapshot({0: 7}, Threshold(-5, "probability"), None, {"a": VALUES}, KeyLimit(8, 9000))


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(snapshots, "PAGE_BYTES", 4096)
    world = calm_world("topic")
    run(world, copy := Copy(world), seconds=5)
    return StateTopic(copy.loop.session.context.cluster, world.topics.state, None)


@pytest.mark.parametrize(
    ("change", "is_whole"),
    [
        (lambda pages: pages[::-1], True),
        (lambda pages: [*pages[:4], *pages[2:]], True),
        (lambda pages: [*pages[:4], *pages[5:]], False),
        (lambda pages: pages[:-1], False),
        (lambda pages: [*pages, (pages[3][0], b"other")], False),
        (lambda pages: [(key, page.replace(b"(5000,)", b"(9**99)")) for key, page in pages], False),
        (
            lambda pages: [
                (key, page.replace(b"5000,), }   ", b"5000000,), }")) for key, page in pages
            ],
            False,
        ),
    ],
    ids=["reversed", "repeated", "gap", "cut", "overwritten", "no shape", "huge shape"],
)
def test_pages_may_come_in_any_order_but_must_all_be_sound(store, monkeypatch, change, is_whole):
    location, read = store.save(snapshot(), "all/snapshot/x", "", store.end()), store._read
    monkeypatch.setattr(store, "_read", lambda *given: iter(change(list(read(*given)))))
    loaded = store.load(location).snapshot
    assert (loaded is not None) == is_whole
    if loaded:
        assert np.array_equal(loaded.state["a"], VALUES)
        assert loaded.key_limit == (8, 9000)


def test_a_snapshot_that_is_abandoned_writes_no_more_and_holds_nothing(store):
    unwanted, end = snapshot(), store.end()
    unwanted.abandoned = True
    with pytest.raises(TryAgainError):
        store.save(unwanted, "all/snapshot/x", "", end)
    assert (store.end(), unwanted.state) == (end, {})
