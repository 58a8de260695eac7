"""Faults on real clusters. They are in one file so that they never run at the same time."""

import pytest

from tests.conftest import require_tools
from tests.live.chaos import THREE_BROKERS, Brokers, run_chaos

OLD_KAFKA = {"version": "2.8.2", "properties": "inter.broker.protocol.version=2.7"}


@pytest.mark.parametrize(
    ("cluster", "faults"),
    [
        ({}, "join freeze kill join restart stop"),
        (OLD_KAFKA, "progress upgrade progress stop"),
        ({"count": 3, "properties": THREE_BROKERS}, "progress lose progress stop"),
    ],
    ids=["copies come and go", "an upgrade gives topics ids", "a broker is lost for good"],
)
def test_no_alert_is_lost_doubled_or_changed(tmp_path, cluster, faults):
    require_tools("java", "mvn")
    outcome = run_chaos(faults.split(), 0, tmp_path, Brokers(tmp_path, **cluster))
    for alerts, missing, extra in outcome.values():
        assert alerts > 100
        assert (missing, extra) == (0, 0)
