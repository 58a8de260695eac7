import pytest

from scripts.benchmarks.encodings import loopback_registry


@pytest.fixture
def registry():
    with loopback_registry() as server:
        yield server
