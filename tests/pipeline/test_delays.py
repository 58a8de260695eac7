"""Senders that are late, or wrong about the time, cost no event and raise no false alert."""

import numpy as np
import pandas as pd
import pytest

from tests.pipeline.fleet import (
    HOUR,
    MINUTE,
    Outcome,
    fleet,
    hold_up,
    send_in_batches,
    true_windows,
)
from tests.pipeline.stream import T0

ONSET, FAULT, END = 2 * HOUR + 17, 2.5 * HOUR, 2.8 * HOUR
STRICT = {"threshold__epsilon": 1e-9, "alerts__silence": "1m"}


def faulty_fleet(**how):
    events = fleet(**how)
    events.loc[(events.host == "h3") & (events.sent // MINUTE == FAULT // MINUTE), "x"] += 60
    return events


def assert_whole(outcome, events, before=END, hosts=None):
    found, wanted = outcome.windows(before), true_windows(events, before)
    if hosts is not None:
        found, wanted = found.loc[hosts], wanted.loc[hosts]
    pd.testing.assert_frame_equal(found[found.n != 0], wanted, check_index_type=False)


def everyone_stalls(events):
    hold_up(events, events.sent >= 0, ONSET, 130)


def a_partition_falls_behind(events):
    events.loc[(events.partition == 1) & (events.sent > ONSET), "arrives"] += 90


def a_partition_that_all_share_falls_behind(events):
    events["partition"] = np.random.default_rng(1).integers(4, size=len(events))
    a_partition_falls_behind(events)


def senders_batch(events, seconds):
    for host, phase in zip(events.host.unique(), np.linspace(0, seconds, 21), strict=False):
        send_in_batches(events, events.host == host, seconds, phase)


def senders_batch_a_minute(events):
    senders_batch(events, MINUTE)


def senders_batch_five_minutes(events):
    senders_batch(events, 5 * MINUTE)


def upstream_commits_each_minute(events):
    send_in_batches(events, events.sent > ONSET, MINUTE, 20)


@pytest.mark.parametrize("live", [False, True], ids=["replay", "live"])
@pytest.mark.parametrize(
    "disturb",
    [
        everyone_stalls,
        a_partition_falls_behind,
        a_partition_that_all_share_falls_behind,
        senders_batch_a_minute,
        senders_batch_five_minutes,
        upstream_commits_each_minute,
    ],
)
def test_a_delay_drops_nothing_and_only_the_fault_alerts(disturb, live):
    events = faulty_fleet()
    disturb(events)
    outcome = Outcome(events[events.arrives < 3 * HOUR], live, **STRICT)
    assert (outcome.dropped, outcome.told(), outcome.skewed) == (0, ["h3"], {})
    assert_whole(outcome, events)


@pytest.mark.parametrize("hosts", [["h3"], ["h3", "h4"], [f"h{i}" for i in range(20)]], ids=len)
@pytest.mark.parametrize("error", [12 * HOUR, -12 * HOUR, 1e9])
def test_two_wrong_times_in_a_row_are_as_if_they_had_not_come(hosts, error):
    events = faulty_fleet()
    events = events[events.host.isin(hosts)]
    wrong = pd.DataFrame({"host": "h3", "sent": ONSET, "arrives": ONSET, "x": [0, 0]})
    wrong = wrong.assign(t=[T0 + ONSET + error, T0 + ONSET + error + 1], partition=3)
    outcome = Outcome(pd.concat([events, wrong]), **STRICT)
    assert (outcome.dropped, outcome.late_keys, outcome.told()) == (2, {"h3"}, ["h3"])
    assert_whole(outcome, events)


@pytest.mark.parametrize("onset", [0, ONSET])
@pytest.mark.parametrize("ahead", [5 * MINUTE, 12 * HOUR, 1e8])
def test_a_clock_that_is_ahead_harms_no_key_and_is_named(onset, ahead):
    events = faulty_fleet()
    events.loc[(events.host == "h0") & (events.sent >= onset), "t"] += ahead
    outcome = Outcome(events, **STRICT)
    assert (outcome.dropped, outcome.told()) == (0, ["h3"])
    assert outcome.skewed == {"h0": pytest.approx(ahead, abs=10)}
    assert_whole(outcome, events, hosts=["h1", "h3", "h19"])


def test_a_clock_that_is_put_right_goes_on_at_once_under_new_ids():
    events = faulty_fleet()
    events.loc[(events.host == "h3") & (events.sent < ONSET), "t"] += 12 * HOUR
    outcome = Outcome(events, **STRICT)
    assert (outcome.dropped, outcome.told()) == (0, ["h3"])
    assert outcome.alerts[0]["id"] == "window:h3:2023-11-15T00:44:00.000Z~2"


def random_disturbance(events, random):
    """Each sender is held up in its own way, by five minutes at most. Returns the sound ones."""
    hosts = list(random.permutation(events.host.unique()))
    skewed = [hosts.pop() for _ in range(random.integers((len(hosts) + 1) // 2))]
    for host in skewed:
        error = random.choice([-1, 1]) * random.choice([random.uniform(0, 300), 12 * HOUR])
        events.loc[(events.host == host) & (events.sent > random.uniform(-600, HOUR)), "t"] += error
    for host in hosts + skewed:
        own, seconds = events.host == host, random.choice([random.uniform(5, 300), 300])
        since = own & (events.sent > random.uniform(-600, HOUR))
        match random.integers(4):
            case 0:
                events.loc[since, "arrives"] += seconds
            case 1:
                send_in_batches(events, since, seconds, random.uniform(0, seconds))
            case 2:
                hold_up(events, own, random.uniform(0, HOUR), seconds)
    start = random.uniform(0, HOUR)
    hold_up(events, events.sent >= 0, start, random.uniform(0, 300))
    events["arrives"] = np.minimum(events.arrives, events.sent + 300)
    return hosts


@pytest.mark.parametrize("seed", range(60))
def test_within_five_minutes_sound_senders_have_the_windows_of_an_undisturbed_stream(seed):
    random = np.random.default_rng(seed)
    gap, regular = [(2, False), (30, False), (10, True), (60, True), (150, True)][seed % 5]
    events = fleet(90 * MINUTE, random.integers(1, 16), gap, seed, regular)
    settings = {"model__warmup": 20, "input__window": ["1m", "10s", "5m"][seed % 3]}
    undisturbed = Outcome(events, **settings).windows(75 * MINUTE)
    sound = random_disturbance(events, random)
    cuts = random.integers(len(events), size=4)
    replayed = Outcome(events, **settings)
    live = Outcome(events, live=True, cuts=cuts, restart=True, **settings)
    for outcome in (replayed, live):
        assert not outcome.late_keys & set(sound)
        assert not outcome.told("stalled")
        pd.testing.assert_frame_equal(
            outcome.windows(75 * MINUTE).loc[sound], undisturbed.loc[sound]
        )


@pytest.mark.parametrize("seed", range(10))
def test_nothing_depends_on_batches_or_restarts_however_wild_the_times(seed):
    random = np.random.default_rng(seed)
    events = fleet(HOUR, random.integers(1, 8), 10, seed)
    for _ in range(12):
        start, chosen = random.uniform(0, HOUR), events.host <= random.choice(events.host)
        chosen &= events.sent.between(start, start + random.choice([15, 200, 900]))
        events.loc[chosen, random.choice(["t", "arrives"])] += random.choice([-1e4, 100, 700, 1e8])
    settings = {"model__warmup": 4, "alerts__silence": "30s", "threshold__epsilon": 0.1}
    settings |= {"model__kind": "independent", "model__max_keys": 6, "alerts__accept_after": "5m"}
    whole = Outcome(events, alerts__mode="incidents", **settings)
    cuts = random.integers(len(events), size=30)
    pieces = Outcome(events, cuts=cuts, restart=True, alerts__mode="incidents", **settings)
    assert (pieces.alerts, pieces.dropped) == (whole.alerts, whole.dropped)
    assert len({alert["id"] for alert in whole.alerts}) == len(whole.alerts)
    pd.testing.assert_frame_equal(pieces.windows(), whole.windows())


@pytest.mark.parametrize(("gap", "regular"), [(1, False), (10, True), (60, True), (300, True)])
def test_with_no_delay_a_window_alerts_when_its_grace_is_over(gap, regular):
    events = fleet(HOUR, 100 if gap > 10 else 20, gap, regular=regular)
    events.loc[events.sent.between(40 * MINUTE, 45 * MINUTE), "x"] = 1000
    alerts = Outcome(events, feature__x__max=500).alerts
    waits = [a["at"] - (pd.Timestamp(a["time"]).timestamp() - T0 + MINUTE) for a in alerts]
    assert len(waits) >= 100
    assert max(waits) < 30 + 2 + gap / 8


def test_a_burst_from_a_key_that_is_mostly_quiet_alerts_as_soon():
    rare = fleet(3 * HOUR, 1, 400, regular=False).assign(host="rare")
    rare.loc[rare.index[-8], "x"] = 1000
    [alert] = Outcome(
        pd.concat([fleet(), rare]), feature__x__max=500, threshold__epsilon=1e-30
    ).alerts
    assert alert["at"] - (rare.sent.iloc[-8] // MINUTE + 1) * MINUTE < 35


@pytest.mark.parametrize("stopping", [1, 12, 19])
def test_keys_that_stop_alert_five_times_at_most_and_stay_open(stopping):
    events = fleet()
    stopped = {f"h{i}" for i in range(stopping)}
    outcome = Outcome(events[~events.host.isin(stopped) | (events.sent < ONSET)], **STRICT)
    assert sorted(outcome.told("silence")) == sorted(stopped)
    assert set(outcome.told()) == stopped == set(outcome.engine.sustained(100, 0))
    own = [a for a in outcome.alerts if a["key"]["host"] == "h0" and a["kind"] == "anomaly"]
    assert len({alert["incident"]["id"] for alert in own}) == 1
    assert len(own) == 5
    assert own[0]["at"] < ONSET + 7 * MINUTE


@pytest.mark.parametrize(("returns", "reason"), [(True, "recovered"), (False, "expired")])
def test_the_incident_of_a_key_that_stopped_ends_when_it_is_back_or_expires(returns, reason):
    events = fleet(5 * HOUR, 5)
    away = (events.host == "h0") & events.sent.between(ONSET, 2.5 * HOUR if returns else 5 * HOUR)
    settings = {"alerts__mode": "incidents", "alerts__accept_after": "1h"}
    outcome = Outcome(events[~away], threshold__epsilon=1e-9, **settings)
    opening, end = outcome.alerts
    assert (end["reason"], end["incident"]["id"]) == (reason, opening["id"])
    assert 3 * HOUR < end["at"] < 3.4 * HOUR
    assert outcome.engine.stats().open_incidents == 0


@pytest.mark.parametrize("live", [False, True], ids=["replay", "live"])
@pytest.mark.parametrize("pause", [10 * MINUTE, 2 * HOUR])
def test_an_input_that_stops_is_one_alert(live, pause):
    events = faulty_fleet()
    events.loc[events.sent > ONSET, ["t", "arrives"]] += pause
    outcome = Outcome(events, live, **STRICT)
    assert [alert["kind"] for alert in outcome.alerts] == ["stalled", "anomaly"]
    stall = outcome.alerts[0]
    assert (stall["id"], stall["key"]) == (
        f"t:{stall['source']['partition']}:{(events.sent <= ONSET).sum() - 1}:stalled",
        {},
    )
    assert stall["at"] < ONSET + (330 if live else pause + MINUTE)
    assert (outcome.dropped, outcome.engine.stats().stalled) == (0, False)


def test_a_stall_that_ticks_have_told_of_is_not_told_again_when_events_resume():
    events = fleet(HOUR, 8, gap=10)
    events["sent"] = events["arrives"] = events.sent // 10 * 10
    events = events.assign(t=T0 + events.sent)[~events.sent.between(40 * MINUTE, 47 * MINUTE)]
    assert [a["kind"] for a in Outcome(events, live=True, model__warmup=20, **STRICT).alerts] == [
        "stalled"
    ]


def test_an_input_that_never_comes_back_is_told_once_and_its_whole_windows_are_scored():
    outcome = Outcome(faulty_fleet().query(f"sent < {FAULT + 70}"), idle=HOUR, **STRICT)
    assert [alert["kind"] for alert in outcome.alerts] == ["anomaly", "stalled"]
    assert outcome.alerts[1]["summary"] == "the input has had no event for 5m"
    assert outcome.engine.stats().stalled


def test_all_that_was_held_up_in_a_long_stall_is_used():
    events = faulty_fleet()
    hold_up(events, events.sent >= 0, ONSET, 20 * MINUTE)
    outcome = Outcome(events, live=True, **STRICT)
    assert (outcome.dropped, outcome.told()) == (0, [None, "h3"])
    assert_whole(outcome, events)


def test_past_the_bounds_what_is_dropped_is_counted_and_the_next_such_delay_is_waited_for():
    events = fleet()
    for start in (HOUR, 1.3 * HOUR):
        hold_up(events, events.host == "h5", start, 8 * MINUTE)
    outcome = Outcome(events)
    windows = outcome.windows().loc["h5"]
    assert outcome.late_keys == {"h5"}
    assert outcome.dropped == outcome.engine.key_states(["h5"])[0].dropped == 2 * 12
    assert windows.index[windows.n == 0].tolist() == [HOUR, HOUR + MINUTE]


def test_a_key_with_several_senders_learns_how_late_the_slowest_is():
    events = fleet(hosts=3, partitions=1)
    send_in_batches(events, events.host == "h0", 4 * MINUTE)
    events["host"] = "shared"
    outcome = Outcome(events)
    assert outcome.dropped == 0
    assert_whole(outcome, events)


@pytest.mark.parametrize(("grace", "dropped"), [("1m", 12), ("10m", 0)])
def test_an_explicit_grace_is_how_long_a_window_waits(grace, dropped):
    events = fleet(HOUR)
    hold_up(events, events.host == "h5", 30 * MINUTE, 2.5 * MINUTE)
    assert Outcome(events, input__grace=grace).dropped == dropped


def visitors(seconds, count, events_each=1):
    """Keys that each send a burst, a second apart, and are gone."""
    first = np.random.default_rng(3).uniform(0, seconds, count).repeat(events_each)
    sent = first + np.tile(np.arange(events_each), count)
    hosts = [f"v{i}" for i in np.arange(count).repeat(events_each)]
    columns = {"host": hosts, "sent": sent, "t": T0 + sent, "arrives": sent}
    return pd.DataFrame(columns | {"partition": 0, "x": 100.0})


@pytest.mark.parametrize("steady", [0, 5])
@pytest.mark.parametrize("others", ["sparse", "visitors", "bursts"])
def test_keys_that_come_and_go_lose_nothing_and_hold_up_nothing(steady, others):
    events = {
        "sparse": fleet(4 * HOUR, 300, HOUR, regular=False).assign(host=lambda e: "v" + e.host),
        "visitors": visitors(4 * HOUR, 3000),
        "bursts": visitors(4 * HOUR, 500, 20),
    }[others]
    if steady:
        hosts = fleet(4 * HOUR, steady, partitions=1)
        events = pd.concat([events, hosts[(hosts.host != "h0") | (hosts.sent < ONSET)]])
    outcome = Outcome(events, **STRICT)
    assert (outcome.dropped, outcome.skewed, outcome.told("stalled")) == (0, {}, [])
    assert_whole(outcome, events, 3.5 * HOUR)
    silences = [a["at"] for a in outcome.alerts if a["key"] == {"host": "h0"}][:1]
    assert silences == [pytest.approx(ONSET + 60, abs=10)][:steady]


@pytest.mark.parametrize("live", [False, True], ids=["replay", "live"])
@pytest.mark.parametrize("error", [-12 * HOUR, -10 * MINUTE, 10 * MINUTE, 12 * HOUR])
def test_a_wrong_clock_among_the_survivors_hides_no_dead_key(error, live):
    events, dead = fleet(), {f"h{i}" for i in range(12)}
    events.loc[events.host == "h19", "t"] += error
    outcome = Outcome(events[~events.host.isin(dead) | (events.sent < ONSET)], live, **STRICT)
    assert set(outcome.told()) == set(outcome.told("silence")) == dead
    assert max(a["at"] for a in outcome.alerts if a["kind"] == "silence") < ONSET + 7 * MINUTE


@pytest.mark.parametrize("live", [False, True], ids=["replay", "live"])
def test_keys_that_do_not_return_after_a_stall_are_soon_reported(live):
    events = fleet(4 * HOUR)
    kept = (events.sent < ONSET) | ((events.host == "h0") & (events.sent > ONSET + HOUR))
    outcome = Outcome(events[kept], live, **STRICT)
    silences = [a["at"] for a in outcome.alerts if a["kind"] == "silence"]
    assert len(silences) == 19
    assert max(silences) < ONSET + HOUR + 8 * MINUTE
    assert len(outcome.told("stalled")) <= 1


def test_dead_keys_are_reported_although_only_a_slow_one_goes_on_between_ticks():
    slow = fleet(3 * HOUR, 1, 240).assign(host="slow")
    outcome = Outcome(pd.concat([fleet(2 * HOUR), slow]), live=True, threshold__epsilon=1e-9)
    assert set(outcome.told()) == {f"h{i}" for i in range(20)}


def test_one_stray_event_holds_up_no_later_alert():
    events = faulty_fleet()
    events.loc[events.index[(events.host == "h3") & (events.sent > ONSET)][0], "arrives"] += 290
    [alert] = [a for a in Outcome(events, **STRICT).alerts if a["summary"].startswith("x")]
    assert alert["at"] < FAULT + MINUTE + 35
