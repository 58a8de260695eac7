import pytest

from stream_detector.kafka.control.thresholds import (
    Basis,
    SettingsRecord,
    ThresholdHistory,
    ThresholdRecord,
)

USUAL = Basis("m", "probability", -5.0)
OTHER_MODEL, OTHER_EPSILON = USUAL._replace(fingerprint="n"), USUAL._replace(log10_epsilon=-6.0)


def running(basis=USUAL, since=0, **where):
    return SettingsRecord(**basis._asdict(), since=since, **where, time=0)


def started_0_1_0(basis=USUAL):
    return running(basis, since=None)


def changed(version, log10_epsilon, **basis):
    return ThresholdRecord(version, log10_epsilon, "test", time=0, **basis)


def history_of(*records):
    history = ThresholdHistory()
    for record in records:
        history.add(record)
    return history


def in_force(*records):
    """The ε and version of each of the settings in use."""
    history = history_of(*records)
    return [history.in_force(basis)[::2] for basis in history.in_use]


def test_rollbacks_walk_back_to_the_settings():
    records = [running(), changed(1, -7), changed(2, -9), changed(3, None), changed(4, None)]
    assert [in_force(*records[:n]) for n in (3, 4, 5)] == [[(-9, 2)], [(-7, 1)], [(-5, 0)]]


def test_of_two_writers_the_first_counts():
    assert in_force(running(), changed(1, -7), changed(1, -9)) == [(-7, 1)]


@pytest.mark.parametrize("other", [OTHER_MODEL, OTHER_EPSILON])
def test_other_settings_have_their_own_epsilon_and_erase_none(other):
    records = running(), changed(1, -7), running(other, since=1)
    assert in_force(*records) == [(other.log10_epsilon, 0)]
    assert in_force(*records, running(since=1)) == [(-7, 1)]


def test_each_model_keeps_its_own_history():
    records = running(), changed(1, -7), running(OTHER_MODEL, 1), changed(2, -9), running(since=2)
    assert in_force(*records) == [(-7, 1)]
    assert in_force(*records, changed(3, None)) == [(-5, 0)]
    assert in_force(*records, changed(3, None), running(OTHER_MODEL, 3)) == [(-9, 2)]


@pytest.mark.parametrize("since", [0, 2])
def test_a_change_made_while_a_stray_is_in_use_outlasts_it(since):
    records = running(), changed(1, -7), running(OTHER_EPSILON, since=1), changed(2, -9)
    assert in_force(*records, running(since=since)) == [(-9, 2)]
    assert in_force(*records, running(since=since), changed(3, None)) == [(-7, 1)]


def test_a_change_is_for_new_settings_only_if_their_copy_was_standing_by():
    records = running(), changed(1, -7)
    assert in_force(*records, running(OTHER_EPSILON, since=0)) == [(-7, 1)]
    assert in_force(*records, running(OTHER_EPSILON, since=1)) == [(-6, 0)]


def test_copies_that_differ_are_both_in_use_and_both_take_a_change():
    records = [running(shards=(0, 1), shard_count=2), changed(1, -7)]
    records.append(running(OTHER_EPSILON, 1, shards=(1,), shard_count=2))
    assert in_force(*records) == [(-6, 0), (-7, 1)]
    assert in_force(*records, changed(2, -9)) == [(-9, 2), (-9, 2)]
    assert in_force(*records, running(OTHER_MODEL, 1)) == [(-5, 0)]  # one shard again


def test_an_epsilon_never_reaches_a_model_that_it_was_not_chosen_for():
    tuned = changed(1, -7, fingerprint="m", on="probability")
    assert in_force(tuned, running(since=1)) == [(-7, 1)]
    assert in_force(tuned, running(OTHER_MODEL)) == [(-5, 0)]
    assert in_force(running(), running(USUAL._replace(on="density")), tuned) == [(-5, 0)]


def test_records_of_the_first_release_keep_their_meaning():
    tuned = started_0_1_0(), changed(1, -7)
    assert in_force(*tuned, started_0_1_0()) == in_force(*tuned, running(since=1)) == [(-7, 1)]
    assert in_force(changed(1, -7), started_0_1_0()) == [(-7, 1)]
    for other in (OTHER_MODEL, OTHER_EPSILON):
        records = *tuned, started_0_1_0(other)
        assert in_force(*records) == [(other.log10_epsilon, 0)]
        assert in_force(*records, started_0_1_0(), running(since=1)) == [(-5, 0)]


@pytest.mark.parametrize(
    "bad",
    [changed(2, 1e308), changed(2, -1e308), changed(2, 1e-7), changed(2, -9, format=2)],
)
@pytest.mark.parametrize("next_version", [2, 3])
def test_a_record_that_cannot_be_right_is_refused_and_holds_up_no_other(bad, next_version):
    history = history_of(running(), changed(1, -7))
    with pytest.raises(ValueError, match=r"must be|later release"):
        history.add(bad)
    assert history.in_force(USUAL).version == 1
    history.add(changed(next_version, -8))
    assert history.in_force(USUAL).log10_epsilon == -8
