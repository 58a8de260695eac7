"""A rollback holds against `tune --apply`, though the history changes."""

import pytest

from stream_detector.config import Threshold
from stream_detector.kafka.control.thresholds import ThresholdRecord
from stream_detector.tuning.rollbacks import rollback_against
from tests.kafka.test_thresholds import OTHER_EPSILON, OTHER_MODEL, history_of, running

CRON, PERSON = "tune --apply (cron)", "threshold set (ann)"
ROLLBACK = None, "threshold rollback (ann)"


def refused(*commands, then=()):
    """Which of some ε are refused, where the settings' own is 1e-5."""
    records = [ThresholdRecord(i, *command, time=0) for i, command in enumerate(commands, 1)]
    history = history_of(running(), *records, *then)
    tried = -30, -9, -6, -4.5, -3.1, -2
    return [e for e in tried if rollback_against(Threshold(e), history, history.in_use[0])]


def test_it_holds_against_about_the_same_and_further_that_way():
    assert refused((-3, CRON), ROLLBACK) == [-3.1, -2]
    assert refused((-10, CRON), ROLLBACK) == [-30, -9]
    assert refused((-20, PERSON), (-10, CRON), ROLLBACK) == [-9, -6, -4.5, -3.1, -2]


def test_small_steps_do_not_wear_it_down():
    assert refused((-3, CRON), ROLLBACK, (-4.1, CRON)) == [-3.1, -2]


@pytest.mark.parametrize("by", [PERSON, "tune --apply --force (ann)"])
def test_it_ends_when_a_person_sets_an_epsilon(by):
    assert refused((-3, CRON), ROLLBACK, (-4, by)) == []
    assert refused((-3, CRON), ROLLBACK, (-40, by), ROLLBACK) == [-30, -3.1, -2]


@pytest.mark.parametrize("basis", [OTHER_EPSILON, OTHER_MODEL])
def test_it_ends_with_new_settings(basis):
    assert refused((-3, CRON), ROLLBACK, then=[running(basis, since=2)]) == []
