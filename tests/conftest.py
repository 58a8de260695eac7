import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from stream_detector.cli import main
from tests.kafka.helpers import Topic

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared_data():
    """The folder of public benchmark data, which is kept outside the project."""
    folder = Path(os.environ.get("BENCHMARK_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("no benchmark data; set BENCHMARK_DATA")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder. Gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of a real Kafka broker."""
    if address := os.environ.get("TEST_KAFKA_BROKERS"):
        yield address
    elif _docker_answers():
        from testcontainers.kafka import KafkaContainer

        container = KafkaContainer().with_kraft().with_env("KAFKA_LOG_RETENTION_HOURS", "-1")
        container.with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        container.ports[container.port] = ("127.0.0.1", None)
        with container:
            yield container.get_bootstrap_server()
    else:
        require_tools("java", "mvn")
        environment = os.environ | {"KAFKA_DIR": str(tmp_path_factory.mktemp("kafka"))}
        script = ROOT / "scripts/kafka"
        try:
            yield subprocess.check_output([script, "start"], env=environment, text=True).split()[-1]
        finally:
            subprocess.run([script, "stop"], env=environment, check=True)


def require_tools(*commands):
    if missing := [command for command in commands if not shutil.which(command)]:
        stop = pytest.fail if os.environ.get("REQUIRE_BROKER") else pytest.skip
        stop(f"needs {' and '.join(missing)}")


def _docker_answers():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, check=False).returncode == 0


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
