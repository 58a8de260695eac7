import pytest

from scripts.benchmarks.encodings import loopback_registry


@pytest.fixture
def registry():
    with loopback_registry() as server:
        yield server


@pytest.fixture(autouse=True)
def _no_public_certificates(monkeypatch, tmp_path):
    """Loading them is most of the time that it takes to make a client."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
