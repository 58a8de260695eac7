import json

import pytest

from tests.history.history import BY_HOST as WITH_DEFAULT
from tests.history.history import GAUSSIAN, MODELS, START, history, iso, save, scores

# These faults come so often that `auto` would learn them as routine. A Gaussian scores each alike.
BY_HOST = (*WITH_DEFAULT, *GAUSSIAN)
FAULTS = dict.fromkeys(range(1000, 4000, 300), 14.0)
BLIPS = dict.fromkeys(range(1150, 4000, 300), 6.0)


def labelled(spikes=FAULTS | BLIPS, faults=FAULTS, yes=1, no=0):
    return [e | {"y": yes if i in faults else no} for i, e in enumerate(history(spikes))]


def windows(rows, key="h0"):
    return [{"key": key, "start": iso(row - 10), "end": iso(row + 10)} for row in rows]


def ids(right=(), wrong=()):
    rows = [*((row, True) for row in right), *((row, False) for row in wrong)]
    return [{"id": f"e.csv:{row}", "label": label} for row, label in rows]


@pytest.fixture
def tune(cli):
    def run(events, *options, labels=None, name="e.csv", base=BY_HOST):
        options += ("--labels", save("labels.csv", labels)) if labels else ()
        status, out, err = cli("tune", save(name, events), *base, *options, "--json")
        return json.loads(out) if status == 0 else (status, err)

    return run


def counts(part):
    return part["found"], part["positives"], part["false_alarms"]


def test_chosen_on_earlier_events_and_tried_on_later_ones(tune, cli):
    result = tune(labelled(), "--label", "y")
    assert [counts(result[part]) for part in ("fit", "holdout", "current")] == [
        *((7, 7, 0), (3, 3, 0), (3, 3, 4))
    ]
    assert result["fit"]["events"] + result["holdout"]["events"] == 3800
    rows = scores(cli, "e.csv", *BY_HOST, "--epsilon", result["epsilon"])
    assert [int(row["row"]) for row in rows if row["flagged"] == "1"] == list(FAULTS)


def test_the_default_model_is_tuned_to_tell_rare_faults_from_blips(tune, cli):
    faults = dict.fromkeys(range(2000, 24_000, 2222), 20.0)
    events = history(faults | dict.fromkeys(range(3111, 24_000, 2222), 8.0), 24_000)
    result = tune(events, labels=windows(faults), base=WITH_DEFAULT)
    assert [counts(result[part]) for part in ("fit", "holdout")] == [(7, 7, 0), (3, 3, 0)]
    assert result["current"]["false_alarms"] > 0
    rows = scores(cli, "e.csv", *WITH_DEFAULT, "--epsilon", result["epsilon"])
    assert [int(row["row"]) for row in rows if row["opens"] == "1"] == list(faults)


def test_the_later_part_gets_its_share_of_faults_that_all_came_early(tune):
    early = dict.fromkeys(range(300, 1300, 100), 14.0)
    result = tune(labelled(early, early), "--label", "y")
    assert (result["fit"]["positives"], result["holdout"]["positives"]) == (7, 3)


def test_later_labels_do_not_move_epsilon(tune):
    other = labelled(FAULTS | BLIPS | {3400: 7.0, 3700: 7.0})
    assert tune(other, "--label", "y")["epsilon"] == tune(labelled(), "--label", "y")["epsilon"]


def test_beta_trades_precision_for_recall(tune):
    spikes = FAULTS | BLIPS | {1080: 5.0, 2080: 5.0, 3080: 5.0}
    events = labelled(spikes, {*FAULTS, 1080, 2080, 3080})
    careful, eager = (tune(events, "--label", "y", "--holdout", 0, "--beta", b) for b in (0.5, 3))
    assert (careful["fit"]["precision"], eager["fit"]["recall"]) == (1, 1)
    assert careful["epsilon"] < eager["epsilon"]


@pytest.mark.parametrize(("yes", "no"), [(True, False), ("Yes", "NO"), ("anomaly", "normal")])
@pytest.mark.parametrize("name", ["e.csv", "e.jsonl"])
def test_spellings_of_a_label(tune, yes, no, name):
    assert counts(tune(labelled(yes=yes, no=no), "--label", "y", name=name)["fit"]) == (7, 7, 0)


def test_blank_labels_are_normal_only_when_asked(tune):
    events = labelled(no=None)
    assert "--unlabelled normal" in tune(events, "--label", "y")[1]
    result = tune(events, "--label", "y", "--unlabelled", "normal")
    assert result["notes"] == ["Unlabelled events were counted as normal: 3,790."]


def test_a_window_of_events_is_a_fault_if_any_event_in_it_is(tune):
    result = tune(labelled(), "--label", "y", "--set", "input.window=20m", "--holdout", 0)
    assert counts(result["fit"]) == (10, 10, 0)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["--set", "alerts.persist=2"],
        ["--set", "alerts.quiet=3"],
        ["--set", "alerts.quiet=1d"],
        ["--set", "input.window=20m"],
        ["--set", "threshold.on=density", "--set", "feature.a.direction=up"],
    ],
)
def test_false_alarms_beside_windows_are_the_incidents_that_replay_opens(tune, cli, settings):
    spikes = {row + i: size for row, size in (FAULTS | BLIPS).items() for i in (0, 2, 4, 14)}
    spikes |= {1220: -20.0, 2222: 20.0}
    options = *settings, "--epsilon", "1e-3"
    result = tune(history(spikes), *options, "--holdout", 0, labels=windows(FAULTS))
    for part, epsilon in (("fit", result["epsilon"]), ("current", 1e-3)):
        rows = scores(cli, "e.csv", *BY_HOST, *settings, "--epsilon", epsilon)
        inside = [
            any(
                row["key"] == "h0" and w["start"][:19] <= row["time"][:19] <= w["end"][:19]
                for w in windows(FAULTS)
            )
            for row in rows
        ]
        false = sum(
            row["opens"] == "1" and not within for row, within in zip(rows, inside, strict=True)
        )
        # That pass flags all that any ε could, so it cannot see a further fault in an incident.
        slack = int("threshold.on=density" in settings)
        assert counts(result[part]) == (10, 10, pytest.approx(false, abs=slack))
    assert result["current"]["false_alarms"] > result["fit"]["false_alarms"]


def test_flagging_everything_does_not_count_as_one_false_alarm(tune):
    result = tune(history(FAULTS), "--holdout", 0, labels=windows([*FAULTS, 500, 700, 1120]))
    assert counts(result["fit"]) == (10, 13, 0)


def test_the_latest_label_wins_and_strays_are_counted(tune):
    rows = [w | {"label": 1} for w in windows([*FAULTS, 1150, 9000]) + windows([1000], "h9")]
    result = tune(history(FAULTS | BLIPS), labels=[*rows, windows([1150])[0] | {"label": 0}])
    assert result["fit"]["positives"] + result["holdout"]["positives"] == 10
    assert "Of 13 labels, 2 matched no scored event" in result["notes"][0]


def test_labelled_alerts_tighten_epsilon(tune):
    labels = ids(right=[1150]) + ids(FAULTS, BLIPS) + ids(wrong=[5, 99_999])
    result = tune(history(FAULTS | BLIPS), labels=labels)
    assert (counts(result["holdout"]), result["epsilon"] < 1e-8) == ((3, 3, 0), True)
    assert "Of 22 labels, 2 matched no" in result["notes"][0]
    assert "left out: 3,780" in result["notes"][1]


def test_labelled_alerts_never_loosen_epsilon(tune):
    labels = ids([*FAULTS, *BLIPS], wrong=range(500, 510))
    result = tune(history(FAULTS | BLIPS), "--epsilon", "1e-15", labels=labels)
    assert result["epsilon"] == 1e-15
    assert "can only be tightened" in result["notes"][-1]


def test_a_label_on_the_opening_alert_speaks_for_the_incidents_peak(tune, cli):
    ramps = {row + 2: 10.0 for row in BLIPS} | {row + 2: 30.0 for row in FAULTS}
    events = history(dict.fromkeys([*FAULTS, *BLIPS], 6.0) | ramps)
    result = tune(events, labels=ids(FAULTS, BLIPS))
    rows = scores(cli, "e.csv", *BY_HOST, "--epsilon", result["epsilon"])
    assert [int(r["row"]) - 2 for r in rows if r["flagged"] == "1"] == list(FAULTS)


@pytest.mark.parametrize("settings", [[], ["--set", "input.window=20m"]])
@pytest.mark.parametrize("mode", ["events", "incidents"])
def test_an_alerts_file_with_labels_added_survives_a_renaming(cli, settings, mode):
    options = *BY_HOST, *settings, "--set", f"alerts.mode={mode}"
    events = history(FAULTS | dict.fromkeys(BLIPS, 9.0), hosts=("a b:c", "x"))
    alerts = cli("replay", save("e.csv", events), *options, "--alerts", "-")[1].splitlines()
    right = {iso(row)[:19] for row in FAULTS}
    alerts = [a for a in map(json.loads, alerts) if a["kind"] == "anomaly"]
    save("labels.jsonl", [alert | {"label": alert["time"][:19] in right} for alert in alerts])
    _, out, _ = cli("tune", save("moved.csv", events), *options, "--labels", "labels.jsonl")
    assert f"Of {len(alerts)} labels, each matched" in out
    assert "7 of 7" in out


@pytest.mark.parametrize(
    ("rate", "a_day"), [("1/d", 1), ("7/week", 1), ("1/4h", 6), ("0.5/day", 0.5)]
)
def test_a_rate_gives_that_many_incidents(tune, cli, rate, a_day):
    events = history(FAULTS | BLIPS, size=8000)
    events[2000]["ts"] = START * 2  # one wrong time does not stretch the history
    options = "--set", "alerts.quiet=3"
    result = tune(events, "--alert-rate", rate, *options, "--force")
    rows = scores(cli, "e.csv", *BY_HOST, *options, "--epsilon", result["epsilon"])
    opened = sum(row["opens"] == "1" for row in rows)
    assert opened == result["fit"]["incidents"] == int(a_day * 7799 * 300 / 86_400)


def test_a_rate_has_a_table_of_its_own(cli):
    _, out, _ = cli("tune", save("e.csv", history(FAULTS)), *BY_HOST, "--alert-rate", "1/d")
    assert "Part ε Scored Over Incidents A day" in " ".join(out.split())


@pytest.mark.parametrize("settings", [[], ["--set", "input.window=20m"]])
def test_init_replay_and_tune_agree_on_incidents_a_day(tune, cli, settings):
    events = history(FAULTS | BLIPS)
    for event in events[2000:] * (not settings):
        event["ts"] += 90 * 86_400  # a gap in the history
    today = tune(events, "--alert-rate", "1/d", *settings)["current"]
    assert 10 < today["days"] < 13.2
    said = f"in {today['incidents']} incidents ({today['incidents_a_day']:.3g} a day, over"
    assert said in cli("replay", "e.csv", *BY_HOST, *settings)[1]
    drafted = cli("init", "e.csv", *BY_HOST, *settings)[1]
    assert (
        next(line for line in drafted.splitlines() if "At ε" in line) in cli("replay", "e.csv")[1]
    )


def test_a_rate_that_rests_on_few_incidents_comes_with_a_caution(tune, cli):
    events = history(dict.fromkeys(FAULTS, 9.0))
    (thin,) = tune(events, "--alert-rate", "1/w")["cautions"]
    assert "rests on 1 incident." in thin
    assert "needs 70 days" in thin
    assert f"Caution: {thin}" in cli("tune", "e.csv", *BY_HOST, "--alert-rate", "1/w")[1]
    assert tune(events, "--alert-rate", "0.8/d")["cautions"] == []


@pytest.mark.parametrize("times", [True, False])
def test_a_key_and_time_outrank_the_id_of_a_row_that_has_moved(cli, times):
    events = history(FAULTS | dict.fromkeys(BLIPS, 9.0))
    alerts = cli("replay", save("e.csv", events), *BY_HOST, "--alerts", "-")[1].splitlines()
    labels = [a | {"label": a["source"]["row"] in FAULTS} for a in map(json.loads, alerts)]
    if times:
        del events[1000], events[500]  # one of these was labelled
    else:  # they say when each label was given, so only the ids can help
        labels = [each | {"time": iso(9000)} for each in labels]
    options = *BY_HOST, "--labels", save("labels.jsonl", labels), "--holdout", 0, "--json"
    result = json.loads(cli("tune", save("e.csv", events), *options)[1])
    assert counts(result["fit"]) == ((9, 9, 0) if times else (10, 10, 0))


@pytest.mark.parametrize(
    ("events", "options", "cause"),
    [
        (labelled(faults=[1000, 1300]), ["--label", "y"], "have 2 faults and 3,798 normal"),
        (labelled(faults=[]), ["--label", "y"], "have 0 faults"),
        (labelled(yes=1, no=-1), ["--label", "y"], "e.csv, line 2: \"y\" is '-1'"),
        (labelled()[:150], ["--label", "y"], "nothing was scored"),
        (labelled(), ["--label", "a"], "the model must not see it"),
        (labelled(), ["--label", "yy"], 'Did you mean "y"?'),
        (labelled(), ["--label", "y", "--holdout", 30], "below 1"),
        (labelled(), ["--label", "y", "--beta", 0], "positive"),
        (labelled(), ["--label", "y", "--alert-rate", "1/d"], "only one of"),
        (labelled(), ["--label", "y", "--apply"], "input.topic is not set"),
        (labelled(), ["--alert-rate", "1/d", "--beta", 1], "--beta goes with labels"),
        (labelled(), ["--alert-rate", "1/d", "--unlabelled", "normal"], "--unlabelled goes with"),
        (labelled(), ["--label", "y", "--apply", "--epsilon", "1e-9"], "use `threshold set`"),
        (labelled(), [], "there are no labels"),
        (labelled(), ["--alert-rate", "5"], "such as 5/d"),
        (labelled(), ["--alert-rate", "1/99d"], "at least 99 days"),
        (labelled(), ["--alert-rate", "100/d"], "Ask for a lower rate"),
    ],
)
def test_an_explanation_in_place_of_a_number(tune, events, options, cause):
    status, message = tune(events, *options)
    assert status == 2
    assert cause in message


def test_only_wrong_alerts_name_the_epsilon_that_would_silence_them(tune, cli):
    _, message = tune(history(BLIPS), labels=ids(wrong=BLIPS))
    epsilon = message.split("ε = ")[1].split()[0]
    assert not any(
        r["flagged"] == "1" for r in scores(cli, "e.csv", *BY_HOST, "--epsilon", epsilon)
    )


@pytest.mark.parametrize("model", MODELS)
def test_every_model_does_live_what_tune_said(tune, cli, model):
    result = tune(labelled(), "--label", "y", "--holdout", 0, *MODELS[model], base=WITH_DEFAULT)
    rows = scores(cli, "e.csv", *WITH_DEFAULT, *MODELS[model], "--epsilon", result["epsilon"])
    flagged = {int(row["row"]) for row in rows if row["flagged"] == "1"}
    assert counts(result["fit"]) == (len(flagged & set(FAULTS)), 10, len(flagged - set(FAULTS)))
    assert result["fit"]["f1"] >= result["current"]["f1"] > 0
