import re

import pytest

from tests.history.history import BY_HOST, MODELS, history, iso, save, scores


@pytest.fixture
def inspect(cli):
    def run(key, events, *options):
        status, out, err = cli("inspect", key, save("e.jsonl", events), *BY_HOST, *options)
        assert status == 0, err
        return out

    return run


def limits(out, feature="a"):
    row = next(line for line in out.splitlines() if line.startswith(f"{feature} "))
    return [
        None if cell == "-" else float(cell.replace(",", "")) for cell in re.split("  +", row)[-2:]
    ]


def last_flagged(cli, events, *options):
    return scores(cli, save("next.jsonl", events), *BY_HOST, *options)[-1]["flagged"] == "1"


def test_each_reason_for_no_alert(inspect):
    events = history(size=400, hosts=("web-1", "web-2"))
    events += [
        events[-1] | change for change in ({"host": "new"}, {"host": "bad", "a": "high", "b": None})
    ]
    events += [events[-3] | {"host": "test", "env": "test"}]
    where = "--set", 'input.where={env = "!= test"}'
    assert inspect("web-1", events, *where).startswith("web-1: normal.")
    assert "warming up. Scoring starts after 100 events" in inspect("new", events, *where)
    assert "rejected. Its latest record could not be used, at e.jsonl, line 402" in inspect(
        "bad", events
    )
    assert inspect("test", events, *where).startswith("test: filtered.")
    assert 'not seen. No model has this key. Did you mean "web-1"?' in inspect("WEB-1", events)
    for name, limit in (("model.max_keys", 2), ("model.max_memory", "5kB")):
        said = inspect("web-1", events, "--set", f"{name}={limit}")
        assert f"forgotten. It was idle longest when the keys reached {name}." in said


def test_events_that_were_left_out_and_a_clock_that_is_ahead(inspect):
    events = history(size=3000, hosts=("h0", "h1", "h2", "h3", "h4"), step=1)
    for event in events[1::5]:
        event["ts"] += 300
    events[2000]["ts"] += 43_200
    window = "--set", "input.window=1m"
    assert "Left out of its windows: 1 event " in inspect("h0", events, *window)
    assert "Ahead of most keys' times: h1 by 5m" in inspect("h1", events, *window)
    assert not re.search("Left out|ahead", inspect("h2", events, *window))


def test_values_that_were_not_numbers(inspect):
    events = history(size=400)
    events[10]["a"] = events[12]["a"] = events[13]["a"] = "1, 1"
    assert '"a" was not a number, and so was missing, in 2 records.' in inspect("h0", events)


def test_a_moment_in_the_past(inspect):
    events = history({500: 20.0}, size=1000)
    assert inspect("h0", events).startswith("h0: normal.")
    out = inspect("h0", events, "--at", iso(500))
    assert f"alerting. An incident is open since {iso(500)[:-1]}" in out
    assert re.search(r"^a +20 ", out, re.MULTILINE)
    assert "persist needs 2" in inspect("h0", events, "--at", iso(500), "--set", "alerts.persist=2")


@pytest.mark.parametrize(
    "options",
    [*MODELS.values(), ["--set", "threshold.on=density"], ["--set", "feature.a.transform=asinh"]],
    ids=str,
)
def test_the_values_that_would_fire_do(inspect, cli, options):
    events = history(size=2001, step=150)
    for limit in limits(inspect("h0", events, *options)):
        for factor in (0.97, 1.03):
            trial = events[-1] | {"a": limit * factor}
            assert last_flagged(cli, [*events, trial], *options) == (factor > 1)


def test_a_direction_that_is_excused_never_fires(inspect):
    below, above = limits(inspect("h0", history(size=600), "--set", "feature.a.direction=up"))
    assert (below, 4 < above < 6) == (None, True)


@pytest.mark.parametrize(
    "settings",
    [["feature.a.transform=rate"], ["feature.a.divide_by=unit"], ["input.window=20m"]],
)
def test_derived_features_are_shown_in_their_own_units(inspect, settings):
    events = [e | {"a": e["a"] * 600, "unit": 600} for e in history(size=1200)]
    if "window" in settings[0]:
        events = history(size=1200)
    if "rate" in settings[0]:
        for before, event in zip(events, events[2:], strict=False):
            event["a"] += before["a"] + 6000
    below, above = limits(inspect("h0", events, "--set", *settings))
    assert 5 < above - below < 12


def test_one_model_needs_no_key(cli):
    _, out, _ = cli("inspect", save("e.csv", history(size=300)), "--features", "a,b")
    assert out.startswith("The model: normal.")


def test_a_log_feature_that_has_fallen_to_zero_is_alerting(cli):
    events = [event | {"a": 100 + event["a"]} for event in history(size=600)]
    events += [events[-2] | {"a": 0}]
    options = "--key", "host", "--features", "a", "--set", "feature.a.transform=log"
    _, out, _ = cli("inspect", "h0", save("e.jsonl", events), *options)
    assert out.startswith("h0: alerting.")


@pytest.mark.parametrize("window", [[], ["--set", "input.window=20m"]])
def test_a_key_that_has_raised_silence_is_silent_until_it_sends(inspect, window):
    events, options = history(size=1200), ["--set", "alerts.silence=2h", *window]
    gap = [event for i, event in enumerate(events) if i < 1000 or event["host"] != "h0"]
    assert inspect("h0", gap, *options).startswith("h0: silent. Nothing has been heard since 20")
    assert inspect("h1", gap, *options).startswith("h1: normal.")
    assert inspect("h0", [*gap, events[-2]], *options).startswith("h0: normal.")


def outage(size):
    """From event 1,000 on, a is 30 higher."""
    events = history(size=size, hosts=["h"], step=10)
    return events[:1000] + [event | {"a": event["a"] + 30} for event in events[1000:]]


@pytest.mark.parametrize(("kind", "size"), [("auto", 4000), ("multivariate", 1150)])
def test_an_outage_that_the_model_has_got_used_to_is_still_alerting(inspect, kind, size):
    out = inspect("h", outage(size), "--model", kind)
    assert out.startswith(f"h: alerting. An incident is open since {iso(1000, 10)[:-1]}")
    assert re.search(r"At its worst, a was [23]\d", out)
    assert "The model does not flag its latest event" in out


def test_a_further_fault_is_told_beside_the_oldest_incident(inspect):
    events = outage(3000)
    events[-1]["b"] = 20
    out = inspect("h", events)
    assert f"is open since {iso(1000, 10)[:-1]}" in out
    assert f"A further fault, in b, opened an incident of its own at {iso(2999, 10)[:-1]}" in out


@pytest.mark.parametrize("size", [20, 600], ids=["warming", "warm"])
def test_a_key_past_a_limit_is_alerting(inspect, size):
    events = history({size - 1: 3.5}, size, hosts=["h"])
    out = inspect("h", events, "--set", "feature.a.max=3.2")
    assert out.startswith("h: alerting.")
    assert "a is above its max of 3.2" in out
    assert ("Usual range" in out) == (size > 100)


def test_the_model_s_range_is_shown_though_it_has_settled_past_a_limit(inspect):
    out = inspect("h", outage(3000), "--set", "feature.a.max=20")
    low, high = re.search(r"^a .* (\S+) to (\S+)$", out, re.MULTILINE).groups()
    assert 25 < float(low) < 30 < float(high) < 35


def test_a_limit_fires_before_the_model_would(inspect):
    _, above = limits(inspect("h0", history(size=600), "--set", "feature.a.max=3.2"))
    assert above == pytest.approx(3.2, abs=0.05)
