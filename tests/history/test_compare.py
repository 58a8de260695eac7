import io
from pathlib import Path

import pytest

from tests.history.history import BY_HOST, GAUSSIAN, history, save

EVENTS = history({1000: 14.0, 1002: 6.0, 1501: 6.0, 2000: 6.0, 2002: 14.0})


@pytest.fixture
def compare(cli):
    def run(other, *options):
        Path("other.toml").write_text(other)
        status, out, err = cli("replay", save("e.csv", EVENTS), *options, "--compare", "other.toml")
        assert status == 0, err
        return out.partition("other.toml changes ")[2]

    return run


@pytest.mark.parametrize("options", [BY_HOST, ("--key", "host", "--features", "a,b")])
@pytest.mark.parametrize("mode", ["events", "incidents"])
def test_an_incident_that_opens_later_is_the_same_incident(compare, options, mode):
    options = *options, *GAUSSIAN, "--set", f"alerts.mode={mode}"  # which scores 14σ over 15
    out = compare("[threshold]\nepsilon = 1e-15", *options)
    assert "2 incidents in place of 3: 0 added, 1 removed." in out
    assert "h1  e.csv:1501" in out.partition("Removed")[2]


def test_the_other_file_wins_over_the_command_line(compare):
    out = compare("[threshold]\nepsilon = 1e-5", *BY_HOST, "--epsilon", "1e-15")
    assert "e.csv:1501" in out.partition("Added")[2]


def test_a_partial_file_is_laid_over_the_settings_and_a_whole_one_stands_alone(compare):
    whole = '[input]\nkey = "host"\nfeatures = ["a", "b"]\n'
    Path("detector.toml").write_text(whole + '[feature.a]\ndirection = "down"')
    assert compare("[alerts]\npersist = 2").startswith("alerts.persist.")
    assert compare(whole).startswith("feature.a.\nAt ε = 1e-05 it has 3 incidents in place of 0")


def test_standard_input_is_read_twice_and_keeps_its_name(cli, monkeypatch):
    Path("other.toml").write_text("[threshold]\nepsilon = 1e-15")
    with Path(save("e.csv", EVENTS)).open("rb") as file:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(file))
        assert "stdin:1501" in cli("replay", "-", *BY_HOST, "--compare", "other.toml")[1]


@pytest.mark.parametrize("mode", ["events", "incidents"])
def test_a_further_fault_is_not_taken_for_the_incident_that_it_came_in(cli, mode):
    events = history(size=1300, hosts=["h"], step=10)
    for event in events[1000:]:
        event["a"] += 30
    events[1250]["b"] = 20
    Path("other.toml").write_text('[feature.b]\ndirection = "down"')
    options = *BY_HOST, "--set", f"alerts.mode={mode}", "--compare", "other.toml"
    out = cli("replay", save("e.csv", events), *options)[1]
    assert "Still open at the end" in out
    assert "1 incident in place of 2: 0 added, 1 removed." in out
    assert "e.csv:1250" in out.partition("Removed")[2]
