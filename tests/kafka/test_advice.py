"""What the commands say about a live detector."""

from tests.kafka.helpers import noise


def test_threshold_set_warns_of_an_epsilon_that_is_likely_a_slip(topic, cli):
    def warning(epsilon):
        where = "--brokers", topic.brokers, "--topic", topic.name
        status, _, err = cli("threshold", "set", epsilon, *where)
        assert status == 0
        return err

    assert "would flag about 50% of ordinary events" in warning("0.5")
    assert warning("1e-7") == ""
    assert "far stricter than 1e-07" in warning("1e-70")


def test_inspect_does_not_pass_off_the_events_since_a_snapshot_as_all(topic, cli, run_to_end):
    topic.produce(noise(900, spikes={600}))
    run_to_end(topic.options())
    topic.produce(noise(3, start=900))
    out = cli("inspect", "h0", *topic.options())[1]
    assert "Flagged" not in out
    assert "use --at or `replay`" in out
    assert (
        "Flagged: 1 of 201 scored events" in cli("inspect", "h0", *topic.options(), "--at", "1s")[1]
    )


def test_the_help_of_label_names_the_verdict(cli):
    assert "ID VERDICT" in cli("label", "--help")[1]
