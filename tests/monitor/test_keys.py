"""The series of single keys."""

import subprocess

import numpy as np
import pytest

from stream_detector.errors import UserError
from stream_detector.monitor.catalogue import label_names
from tests.conftest import require_tools
from tests.monitor.rig import MODELS, Rig

SPELLS, SILENT = "spell_duration_seconds", "silent_since_timestamp_seconds"


def spell(rig):
    return rig.value("spell_flagged_events"), rig.value("spell_duration_seconds")


def test_one_flagged_event_shows_what_its_alert_says_for_five_minutes():
    rig = Rig({"alerts.quiet": 1}).warm()
    (alert,) = rig.send([rig.event(shift=50), rig.event()]).alerts
    assert rig.value("open_incidents") == 0  # over before any scrape
    rig.wait(290)
    blamed = alert.fields["features"][0]
    assert rig.value("anomaly_score", key="h", host="h", feature="b") == alert.fields["score"]
    assert rig.value("anomaly_value") == blamed["value"]
    assert rig.value("anomaly_expected_low") == blamed["low"]
    assert rig.value("anomaly_expected_high") == blamed["high"]
    rig.wait(20)
    assert not [sample for sample in rig.samples() if "key" in sample.labels]


def test_stray_flags_that_keep_an_incident_open_are_no_spell():
    rig = Rig({"model.learn": False}).warm()
    for i in range(200):
        rig.send([rig.event(shift=50 * (i % 10 == 0))], 10)
        assert spell(rig) in [(0, 0), (1, 0)]
    assert rig.value("incidents_total") == rig.value("open_incidents") == 1


@pytest.mark.parametrize("every", [1, 3])
def test_a_spell_is_timed_from_its_own_events_and_ends_in_calm(every):
    rig = Rig({"model.kind": "multivariate", "model.learn": False, "alerts.quiet": 1000}).warm()
    rig.wait(86_400)
    for i in range(30 * every + 1):
        rig.send([rig.event(shift=50 * (i % every == 0))], 10)
    assert spell(rig) == (31, pytest.approx(300 * every, abs=10 * every + 0.01))
    rig.send([rig.event() for _ in range(30 if every == 1 else 1100)], 10)
    assert spell(rig) == (0, 0)  # one that was sustained lasts as long as its incident


@pytest.mark.parametrize(("gap", "recent_for"), [(10, 300), (3600, 3 * 3600)])
def test_a_key_that_stops_in_mid_fault_keeps_its_spell_until_accept_after(gap, recent_for):
    rig = Rig({"alerts.accept_after": "2d", "model.kind": "multivariate"}).warm()
    for _ in range(40):
        rig.send([rig.event(shift=50)], gap)
    rig.wait(recent_for - gap - 5)
    assert rig.shown() == {"h"}
    rig.wait(10)
    assert (rig.shown(), rig.shown(SPELLS)) == (set(), {"h"})
    rig.restart()
    rig.wait(2 * 86_400 - recent_for - gap - 10)  # its clock is that of its last event but one
    assert spell(rig) == (40, pytest.approx(38 * gap))
    rig.wait(10)
    assert (rig.shown(SPELLS), rig.value("open_incidents")) == (set(), 1)


@pytest.mark.parametrize("kind", MODELS)
def test_a_change_that_the_model_has_accepted_is_shown_until_it_is_resolved(kind):
    rig = Rig({"model.kind": kind, "alerts.mode": "incidents"}).warm()
    for _ in range(1000):
        rig.send([rig.event(shift=50)], 10)
    for _ in ("as it ran", "after a restart"):
        assert rig.shown() == set()  # nothing has been flagged for a long time
        assert rig.value(SPELLS, key="h") > 9900
        assert rig.value("anomaly_value", feature="b") > 49
        assert -5 < rig.value("anomaly_expected_low") < 0 < rig.value("anomaly_expected_high") < 5
        assert rig.value("key_value", feature="b") > 49
        rig.restart()
        for _ in range(2):
            rig.send([rig.event(shift=50)], 10)
    flagged = 0
    for _ in range(100):
        flagged += rig.send([rig.event()], 10).scored.flagged.sum()
        assert rig.shown() == set()  # coming back is no anomaly
        assert bool(rig.shown(SPELLS)) != bool(rig.value("alerts_total", kind="resolved"))
    assert flagged
    assert not [sample for sample in rig.samples() if "key" in sample.labels]


def test_of_more_lasting_faults_than_places_the_same_ones_stay_shown():
    hosts = [f"h{i}" for i in range(6)]
    rig = Rig({"metrics.max_keys": 2, "model.kind": "multivariate"}).warm(hosts)
    for _ in range(200):
        rig.send([rig.event(host, shift=50) for host in hosts], 10)
    shown, omitted = rig.shown(SPELLS), rig.value("omitted_anomalies_total")
    assert (len(shown), rig.shown()) == (2, set())
    for host in hosts[::-1] * 10:  # each in turn has the longest spell
        rig.send([rig.event(host, shift=50)], 2)
        assert rig.shown(SPELLS) == shown
    assert rig.value("omitted_anomalies_total") == omitted


@pytest.mark.parametrize("silence", [600, 3 * 86_400])
def test_a_silent_key_is_shown_until_it_sends_or_accept_after_has_passed(silence):
    rig = Rig({"alerts.silence": f"{silence}s"}).warm(["h", "back", "retired"])
    while not rig.value("alerts_total", kind="silence"):
        assert (rig.value("silent_keys"), rig.shown(SILENT)) == (0, set())
        rig.send([rig.event()], silence / 20)
    rig.restart()
    rig.wait(1)
    assert (rig.value("silent_keys"), rig.shown(SILENT)) == (2, {"back", "retired"})
    assert rig.value(SILENT, host="back") == 0
    rig.send([rig.event("back")])
    rig.wait(silence + 86_399 - rig.now)
    assert (rig.value("silent_keys"), rig.shown(SILENT)) == (1, {"retired"})
    rig.wait(2)
    assert (rig.value("silent_keys"), rig.shown(SILENT)) == (0, set())


@pytest.mark.parametrize(("most", "shown"), [(2, {"h2", "h3"}), (0, set())])
def test_at_the_cap_all_silent_keys_are_counted_and_the_latest_are_shown(most, shown):
    hosts = [f"h{i}" for i in range(5)]
    rig = Rig({"alerts.silence": "1m", "metrics.max_keys": most}).warm(hosts)
    for i in range(50):  # when most keys stop, they are first waited for
        rig.send([rig.event(host) for host in hosts[min(i, 4) :]], 10)
    assert (rig.value("silent_keys"), rig.shown(SILENT)) == (4, shown)


@pytest.mark.parametrize("mode", ["events", "incidents"])
def test_series_leave_with_their_shard_and_the_spell_goes_on_at_its_next_owner(mode):
    rig = Rig({"alerts.mode": mode, "metrics.keys": "h"}).warm()
    for _ in range(20):
        rig.send([rig.event(shift=50)], 10)
    rig.wait(1, owning=False)
    assert not [sample for sample in rig.samples() if {"key", "partition"} & sample.labels.keys()]
    rig.restart()
    rig.send([rig.event(shift=50)])
    assert spell(rig) == (21, pytest.approx(190))
    assert rig.value("anomaly_value", feature="b") > 49 > 5 > rig.value("anomaly_expected_high")


def test_a_flag_that_opens_no_incident_is_not_shown():
    rig = Rig({"alerts.persist": 2}).warm()
    assert rig.send([rig.event(shift=50)]).scored.flagged.all()
    assert rig.shown() == set()
    rig.send([rig.event(shift=50)])
    assert rig.shown() == {"h"}


def test_at_the_cap_keys_keep_their_places_except_to_a_lasting_fault():
    hosts = [f"h{i}" for i in range(10)]
    rig = Rig({"metrics.max_keys": 3}).warm(hosts)
    rig.send([rig.event(host, shift=50 + 10 * i) for i, host in enumerate(hosts[:5])])
    assert (rig.shown(), rig.value("omitted_anomalies_total")) == ({"h2", "h3", "h4"}, 2)
    rig.send([rig.event("h5", shift=1000)])
    assert (rig.shown(), rig.value("omitted_anomalies_total")) == ({"h2", "h3", "h4"}, 3)
    for _ in range(10):
        rig.send([rig.event("h9", shift=20)], 10)
    assert rig.shown() == {"h9", "h3", "h4"}


def test_an_evicted_key_has_no_spell():
    rig = Rig({"model.max_keys": 1}).warm()
    rig.send([rig.event(shift=50), rig.event("other")])
    assert (rig.shown(), spell(rig)) == ({"h"}, (0, 0))


def test_a_listed_key_shows_its_last_value_and_a_band_in_its_own_units():
    rig = Rig({"metrics.keys": ["h"], "feature.a.transform": "rate", "feature.b.transform": "log"})
    random, total = np.random.default_rng(1), 0.0
    for _ in range(300):
        total += (step := random.normal(100, 5))
        last = {"host": "h", "a": total, "b": float(np.exp(random.normal(3, 0.1)))}
        rig.send([last, last | {"host": "other"}, last | {"b": "rejected"}], 10)
    assert {sample.labels["key"] for sample in rig.find("key_value")} == {"h"}
    assert rig.value("key_value", feature="a") == pytest.approx(step / 10)
    assert rig.value("key_value", feature="b") == last["b"]
    for name, sigmas in [("key_expected_low", -3), ("key_expected", 0), ("key_expected_high", 3)]:
        assert rig.value(name, feature="a") == pytest.approx(10 + 0.5 * sigmas, rel=0.04)
        assert rig.value(name, feature="b") == pytest.approx(np.exp(3 + 0.1 * sigmas), rel=0.07)
    rig.wait(301)
    assert not rig.find("key_value")


@pytest.mark.parametrize(
    "settings",
    [
        {"feature.a.transform": "diff", "feature.b.transform": "log"},
        {"input.window": "1s", "input.grace": "0s"},
        {"model.kind": "mixture"},
        {"model.smooth": 5},
    ],
    ids=str,
)
def test_watching_a_key_changes_no_state(settings):
    rig = Rig(settings | {"input.key": "", "model.warmup": 20})
    unwatched = Rig(settings | {"input.key": "", "model.warmup": 20})
    for i in range(60):
        events = [rig.event(shift=50 if i == 50 else 2)]
        unwatched.now = rig.now
        unwatched.process(events)
        rig.send(events)
    assert rig.value("key_expected_low", key="", feature="b") < rig.value(
        "key_expected", feature="b"
    )
    ours, theirs = (r.pipeline.engine.export() for r in (rig, unwatched))
    assert [name for name in ours if ours[name].tobytes() != theirs[name].tobytes()] == []


def test_any_text_in_keys_and_fields_makes_a_page_that_promtool_accepts():
    require_tools("promtool")
    fields = ["host", "job", "dataCenter", "地域"]
    hosts = ['a"} 1\nup{x="', "back\\slash", "é\r\t\0", "a|b", "a", "{{ $value }}"]
    rig = Rig({"input.key": fields, "input.features": ['a"\n', "b"], "metrics.keys": ["a|j|d|r"]})

    def event(host, shift=0):
        other = {"job": "j", "dataCenter": "d", "地域": "r", 'a"\n': rig.event()["a"] + shift}
        return rig.event(host, **other)

    rig.send([event(host) for _ in range(200) for host in hosts])
    rig.send([event(host, 50) for host in hosts])
    rig.send([event(host) for host in hosts])
    assert {sample.labels["host"] for sample in rig.find("anomaly_score")} == set(hosts)
    assert rig.value("key_value", key="a|j|d|r", key_job="j", data_center="d", feature="b")
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=rig.page(), capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_label_names_are_valid_and_distinct():
    fields = ["@key", "key", "k8s.pod-name", "hostID", "a.b", "a_b", "__name__", "2xx", "é", "le"]
    assert " ".join(label_names(fields)) == (
        "key record_key key_key k8s_pod_name host_id a_b key_a_b name key_2xx key_9 key_le"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input.key": "host,dc", "metrics.keys": "h"}, r'lists "h", but write it as host\|dc'),
        ({"input.key": "", "metrics.keys": 7}, "input.key is not set"),
        ({"metrics.keys": list(range(101))}, "at most 100"),
    ],
)
def test_a_listed_key_that_cannot_exist_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        Rig(settings)


@pytest.mark.parametrize("first", [True, False])
def test_a_record_with_no_timestamp_does_not_stop_a_season(first):
    rig = Rig({"model.season": "1d", "metrics.keys": "h"})
    for untimed in (first, False, True, False):
        rig.behind = np.nan if untimed else 0.0
        rig.send([rig.event()])
    assert rig.value("events_total", status="warming") == 4
