"""Every state of the commit policy. Of its numbers, only the side of each limit matters."""

from itertools import product

from stream_detector.live import commit_policy
from stream_detector.live.commit_policy import Action, Facts, decide, must_hold
from stream_detector.live.startup_check import Verdict

VALUES = dict.fromkeys(Facts._fields, (False, True)) | {
    "verdict": list(Verdict),
    "output_age": (0, commit_policy.OUTPUT_DELAY),
    "commit_age": (0, commit_policy.COMMIT_INTERVAL),
}
STATES = [
    facts
    for facts in map(Facts._make, product(*VALUES.values()))
    if facts.uncommitted or not (facts.output_full or facts.journal_full or facts.output_age)
]


def is_full(facts):
    return facts.output_full or facts.journal_full


def test_there_is_no_state_in_which_it_can_neither_work_nor_commit_nor_fail():
    for facts in STATES:
        if is_full(facts) and not facts.restoring:  # a restore is work, and comes to an end
            assert decide(facts) in (Action.COMMIT, Action.FAIL), facts


def test_a_commit_leads_back_to_reading():
    settled = ("retrying", "uncommitted", "output_full", "journal_full", "snapshot_ready")
    nothing = dict.fromkeys((*settled, "renewal_due", "output_age", "commit_age"), 0)
    for facts in STATES:
        if decide(facts) is Action.COMMIT:
            assert decide(facts._replace(**nothing)) is Action.FETCH, facts


def test_with_settings_that_fit_all_that_is_read_is_committed_in_time():
    for facts in STATES:
        if facts.verdict is Verdict.FINE:
            assert decide(facts) in (Action.FETCH, Action.COMMIT), facts
            if facts.uncommitted and facts.commit_age:
                assert decide(facts) is Action.COMMIT, facts


def test_nothing_is_read_until_a_failed_commit_has_been_made():
    assert {decide(facts) for facts in STATES if facts.retrying} == {Action.COMMIT, Action.FAIL}


def test_wrong_settings_fail_once_restored_and_commit_no_new_input():
    for facts in STATES:
        if facts.verdict is Verdict.WRONG and not facts.restoring:
            assert decide(facts) is Action.FAIL, facts
        if facts.verdict is Verdict.WRONG and facts.uncommitted and not facts.retrying:
            assert must_hold(facts), facts
        if must_hold(facts):
            assert decide(facts) in (Action.HOLD, Action.FAIL), facts


def test_time_alone_never_makes_it_fail():
    for facts in STATES:
        if facts.verdict is Verdict.UNSURE and not facts.output_full:
            assert decide(facts) is not Action.FAIL, facts
