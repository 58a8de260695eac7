import pytest

from tests.kafka.helpers import Topic


@pytest.fixture
def topic(brokers):
    return Topic(brokers)


@pytest.fixture
def run_to_end(cli):
    """Runs `run --until-end` in this process, and gives its log."""

    def run(options):
        status, _, log = cli("run", "--until-end", *options)
        assert status == 0, log
        return log

    return run
