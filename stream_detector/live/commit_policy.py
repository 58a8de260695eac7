"""What the loop does next. A pure function, so that a test can try every state."""

from enum import Enum, auto
from typing import NamedTuple

from stream_detector.live.startup_check import Verdict

OUTPUT_DELAY = 0.05  # the longest that an alert waits for its commit, when caught up
COMMIT_INTERVAL = 1.0


class Action(Enum):
    """One turn of the loop."""

    FETCH = auto()  # read and score
    COMMIT = auto()
    HOLD = auto()  # read on, but commit no input: the settings may be wrong
    FAIL = auto()  # they are


class Facts(NamedTuple):
    """How this copy's shards stand, taken together."""

    verdict: Verdict
    retrying: bool  # the last commit failed
    restoring: bool  # that goes on while buffers are full, and may yet find a usable event
    uncommitted: bool
    output_full: bool  # nothing more is scored until a commit
    journal_full: bool  # nor with this
    snapshot_ready: bool  # written, and waiting for a commit to point to it
    renewal_due: bool  # of offsets that would otherwise expire
    at_goal: bool  # of --until-end
    far_behind: bool
    output_age: float  # seconds since the oldest output that waits, or 0
    commit_age: float


def decide(facts: Facts) -> Action:
    if must_hold(facts):
        # With no room for more rejects, those in hand are all the evidence that there will be.
        settled = facts.verdict is Verdict.WRONG or facts.output_full
        return Action.FAIL if settled and not facts.restoring else Action.HOLD
    if facts.verdict is Verdict.WRONG and not facts.restoring:
        return Action.FAIL
    forced = facts.retrying or facts.output_full or facts.journal_full
    due = (
        facts.snapshot_ready
        or facts.renewal_due
        or (facts.output_age >= OUTPUT_DELAY and not facts.far_behind)
        or (facts.uncommitted and (facts.at_goal or facts.commit_age >= COMMIT_INTERVAL))
    )
    return Action.COMMIT if forced or due else Action.FETCH


def must_hold(facts: Facts) -> bool:
    """Whether what has been read must stay uncommitted, even at a stop or a hand-over."""
    if facts.verdict is Verdict.FINE or facts.retrying or not facts.uncommitted:
        return False
    # Time fills the journal, and proves nothing against the settings: the few rejects may go.
    return facts.verdict is Verdict.WRONG or facts.output_full or not facts.journal_full
