from stream_detector.config import Threshold
from stream_detector.kafka.control.thresholds import (
    SettingsRecord,
    ThresholdHistory,
    ThresholdRecord,
)


def started(model="m", log10_epsilon=-5.0, on="probability"):
    return SettingsRecord(model, log10_epsilon, on, time=0)


def changed(version, log10_epsilon, **basis):
    return ThresholdRecord(version, log10_epsilon, "test", time=0, **basis)


def in_force(*records):
    history = ThresholdHistory()
    for record in records:
        history.add(record)
    return history.in_force(Threshold(-5.0))[::2]


def test_rollbacks_walk_back_to_the_settings():
    records = [started(), changed(1, -7), changed(2, -9), changed(3, None), changed(4, None)]
    assert [in_force(*records[:n]) for n in (3, 4, 5)] == [(-9, 2), (-7, 1), (-5, 0)]


def test_of_two_writers_the_first_counts():
    assert in_force(started(), changed(1, -7), changed(1, -9)) == (-7, 1)


def test_only_changed_settings_overrule_the_topic():
    assert in_force(started(), changed(1, -7), started()) == (-7, 1)
    for change in (started(model="other"), started(log10_epsilon=-6)):
        assert in_force(started(), changed(1, -7), change) == (-5, 0)


def test_an_epsilon_never_reaches_a_model_that_it_was_not_chosen_for():
    tuned = changed(1, -7, fingerprint="m", on="probability")
    assert in_force(tuned, started()) == (-7, 1)
    assert in_force(tuned, started(model="other")) == (-5, 0)
    assert in_force(started(), started(on="density"), tuned) == (-5, 0)
