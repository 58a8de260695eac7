"""What can be said of the containers without running them."""

import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stream_detector.cli.app import app
from stream_detector.config.load import build_settings
from tests.conftest import ROOT

DOCKER = ROOT / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


def test_compose_publishes_only_on_loopback_and_mounts_what_exists():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    mounts = [mount for service in SERVICES.values() for mount in service.get("volumes", [])]
    assert [mount for mount in mounts if not (DOCKER / mount.split(":")[0]).exists()] == []


def test_the_kubernetes_example_has_valid_settings_and_arguments():
    files, deployment, job = yaml.safe_load_all((DOCKER / "kubernetes/detector.yaml").read_text())
    assert build_settings(tomllib.loads(files["data"]["detector.toml"])).topic == "checkout"
    for name, owner in ("run", deployment), ("tune", job["spec"]["jobTemplate"]):
        (container,) = owner["spec"]["template"]["spec"]["containers"]
        command, *_ = app.parse_args(container["args"], exit_on_error=False)
        assert command.__name__ == name


def test_the_pinned_versions_fit_the_declared_ones():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in project["dependencies"], *project["optional-dependencies"].values():
        for need in map(Requirement, group):
            own = [pin for pin in pins if pin.name == canonicalize_name(need.name)]
            assert own or need.name == project["name"], f"{need.name} is not pinned"
            assert all(exact.version in need.specifier for pin in own for exact in pin.specifier)
