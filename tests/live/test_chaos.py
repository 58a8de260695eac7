from tests.conftest import require_tools
from tests.live.chaos import run_chaos


def test_no_alert_is_lost_doubled_or_changed(tmp_path):
    require_tools("java", "mvn")
    outcome = run_chaos(["join", "freeze", "kill", "join", "restart", "stop"], 0, tmp_path)
    for alerts, missing, extra in outcome.values():
        assert alerts > 100
        assert (missing, extra) == (0, 0)
