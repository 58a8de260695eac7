"""The simulation, with a state topic that has room for only one step in a journal entry."""

from stream_detector.kafka.state.journal import make_chain
from stream_detector.live import checkpointer
from tests.live.simulation.test_simulation import POINTS, _small_scale, check_exactly_once  # noqa: F401
from tests.live.simulation.world import World


def test_a_journal_in_many_entries_recovers_the_same_run(monkeypatch):
    lengths = set()

    def divided(after, steps, new_key, _):
        lengths.add(len(entries := make_chain(after, steps, new_key, 0)))
        return entries

    monkeypatch.setattr(checkpointer, "make_chain", divided)
    for seed in range(12):
        check_exactly_once(World(seed, POINTS, kind="multivariate").run())
    assert max(lengths) > 2
