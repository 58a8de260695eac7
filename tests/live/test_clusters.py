"""The main job on an old cluster, and on one that loses a broker."""

import pytest

from tests.conftest import require_tools
from tests.live.chaos import THREE_BROKERS, Brokers, run_chaos

OLD_KAFKA = {"version": "2.8.2", "properties": "inter.broker.protocol.version=2.7"}


@pytest.mark.parametrize(
    ("cluster", "fault"),
    [(OLD_KAFKA, "upgrade"), ({"count": 3, "properties": THREE_BROKERS}, "lose")],
    ids=["an upgrade gives topics ids", "a broker is lost for good"],
)
def test_no_alert_is_lost_doubled_or_changed(tmp_path, cluster, fault):
    require_tools("java", "mvn")
    faults = ["progress", fault, "progress", "stop"]
    outcome = run_chaos(faults, 0, tmp_path, Brokers(tmp_path, **cluster))
    for alerts, missing, extra in outcome.values():
        assert alerts > 100
        assert (missing, extra) == (0, 0)
