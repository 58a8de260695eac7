from stream_detector.config import build_settings
from stream_detector.pipeline import time_warnings


def test_of_very_many_late_keys_the_worst_are_named_and_every_event_is_counted(monkeypatch):
    monkeypatch.setattr(time_warnings, "_MOST_KEYS", 10)
    late = time_warnings.LateKeys()
    for i in range(1000):
        late.add({"slow": 2, f"pod-{i}": 1})
    warning = late.warning(build_settings({"input": {"key": "host", "features": "a"}}))
    assert "3,000 events" in warning
    assert "from slow (2,000), " in warning
    assert " and over " in warning
