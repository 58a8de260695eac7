import logging
import socket
import ssl
import subprocess
from collections import Counter
from traceback import format_exception

import pytest

from scripts.benchmarks.encodings import loopback_registry
from stream_detector.config.client import RegistrySettings
from stream_detector.config.load import build_settings, load_settings, parse_override
from stream_detector.errors import TryAgainError, UserError
from stream_detector.events.registry import schemas
from stream_detector.events.registry.client import Registry
from stream_detector.events.registry.definitions import Definitions
from tests.conftest import require_tools
from tests.events.registry.writers import avro_header, decoder_for, header, record

SECRET = "s3c/r#e,t@ x"


def one(registry, name="Event"):
    return avro_header(registry, record(name, x="int")) + b"\2"


@pytest.fixture
def unanswered():
    """A port of our own that refuses connections until it listens, and then never answers."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield server, f"http://127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_an_outage_changes_nothing(registry, status):
    decoder, old, new = decoder_for(registry, "avro"), one(registry), one(registry, "New")
    decoder.decode([old])
    registry.override = lambda path: (status, b"<html>")
    assert decoder.decode([old]).columns["x"] == [1]
    with pytest.raises(TryAgainError, match=f"{registry.url}.*HTTP {status}"):
        decoder.decode([old, new])
    registry.override = lambda path: None
    assert decoder.decode([old, new]).columns["x"] == [1, 1]


def test_a_refused_or_silent_connection_is_an_outage(unanswered):
    server, url = unanswered
    decoder = decoder_for(url, "avro", timeout=0.05)
    with pytest.raises(TryAgainError, match="refused"):
        decoder.decode([header(1)])
    server.listen()
    with pytest.raises(TryAgainError, match="timed out"):
        decoder.decode([header(1)])


def test_a_second_url_stands_in_for_the_first(registry, unanswered):
    decoder = decoder_for([unanswered[1], registry.url], "avro")
    assert decoder.decode([one(registry)]).columns["x"] == [1]


@pytest.mark.parametrize(
    "answer",
    [(200, b"<html>"), (200, b""), (200, {}), (200, []), (404, b"no"), (404, {}), (302, b"")],
    ids=str,
)
def test_another_server_is_a_mistake_at_first_and_an_outage_later(registry, answer):
    decoder = decoder_for(registry, "avro")
    for error, message in ((UserError, "input.registry.url"), (TryAgainError, "Cannot reach")):
        value = one(registry, error.__name__)
        registry.override = lambda path: answer
        with pytest.raises(error, match=message):
            decoder.decode([value])
        registry.override = lambda path: None
        assert not decoder.decode([value]).rejections


def test_a_wrong_path_is_not_taken_for_a_missing_schema(registry):
    with pytest.raises(UserError, match=r"input\.registry\.url"):
        decoder_for(f"{registry.url}/api", "avro").decode([one(registry)])


@pytest.mark.parametrize("place", ["url", "environment", "setting"])
def test_a_login_is_used_and_never_shown(registry, place, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("PASSWORD", SECRET)
    table = {
        "url": {"url": registry.url.replace("//", f"//me:{SECRET}@")},
        "environment": {"url": registry.url.replace("//", "//me:${PASSWORD}@")},
        "setting": {"url": registry.url, "basic": {"auth": {"user": {"info": f"me:{SECRET}"}}}},
    }[place]
    decoder, value = decoder_for(table.pop("url"), "avro", **table), one(registry)
    shown = ""
    for answer, error in (((401, SECRET), UserError), ((500, {"message": SECRET}), TryAgainError)):
        registry.override = lambda path, answer=answer: answer
        with pytest.raises(error) as caught:
            decoder.decode([value])
        shown += "".join(format_exception(caught.value))
    registry.override, registry.login = lambda path: None, f"me:{SECRET}"
    assert not decoder.decode([value]).rejections
    assert "s3c" not in shown + caplog.text


def test_settings_show_no_secret():
    url = parse_override(f"input.registry.url=https://me:{SECRET}@127.0.0.1")
    settings = load_settings(overrides=[("input.features", "x"), url])
    assert "s3c" not in repr(settings) + settings.input.registry.model_dump_json()
    assert settings.input.registry.reveal()["url"] == "https://127.0.0.1"


TOKEN = {
    "bearer.auth.credentials.source": "STATIC_TOKEN",
    "bearer.auth.logical.cluster": "c",
    "bearer.auth.identity.pool.id": "p",
}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"url": f"me:{SECRET}@127.0.0.1:8081"}, "not an address"),
        ({"url": f"http://me:{SECRET}"}, "not an address"),
        ({"url": "http://a:b@127.0.0.1", "basic.auth.user.info": f"a:{SECRET}"}, "two logins"),
        ({"basic.auth.user.info": SECRET}, "username"),
        ({"basic.auth.userinfo": SECRET}, 'Did you mean "basic.auth.user.info"'),
        ({"basic.auth.user.info": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        ({"timeout": SECRET}, "timeout: write a number"),
        ({"proxy": f"ftp://me:{SECRET}@127.0.0.1"}, "proxy"),
        ({"ssl.ca.location": "/no/such/file"}, "ssl settings"),
        (TOKEN | {"bearer.auth.token": f"{SECRET}\n"}, "credentials"),
    ],
)
def test_a_mistake_is_named_without_its_value(registry, table, message):
    table = dict(table)
    with pytest.raises(UserError, match=message) as caught:
        decoder_for(table.pop("url", registry), "avro", **table).decode([header(1)])
    assert "s3c" not in str(caught.value)


def test_a_registry_needs_a_url():
    with pytest.raises(UserError, match=r"input\.registry: url is not set"):
        build_settings({"input": {"features": "x", "registry": {}}})


@pytest.mark.parametrize(
    ("answer", "error"),
    [((503, b"away"), TryAgainError), ((401, {"error": "invalid_client"}), UserError)],
)
def test_a_token_server_may_be_away_or_refuse(registry, answer, error):
    oauth = TOKEN | {
        "bearer.auth.credentials.source": "OAUTHBEARER",
        "bearer.auth.client.id": "me",
        "bearer.auth.client.secret": SECRET,
        "bearer.auth.scope": "schemas",
        "bearer.auth.issuer.endpoint.url": f"{registry.url}/token",
    }
    decoder = decoder_for(registry, "avro", **oauth)
    registry.override = {"/token": answer}.get
    with pytest.raises(error):
        decoder.decode([one(registry)])
    registry.override = {"/token": (200, {"access_token": "t", "expires_in": 60})}.get
    assert not decoder.decode([one(registry)]).rejections


def test_tls_needs_a_trusted_certificate(tmp_path):
    require_tools("openssl")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with loopback_registry(context) as registry:
        with pytest.raises(UserError, match=r"TLS .*self.signed"):
            decoder_for(registry, "avro").decode([one(registry)])
        trusting = decoder_for(registry, "avro", **{"ssl.ca.location": str(certificate)})
        assert trusting.decode([one(registry)]).columns["x"] == [1]


def test_a_missing_reference_is_the_records_fault(registry):
    reference = {"name": "Gone", "subject": "gone", "version": 1}
    registry.register("s", {"schema": '"Gone"', "references": [reference]})
    assert "refers to" in decoder_for(registry, "avro").decode([header(1)]).rejections[0].detail


def test_a_flood_of_unknown_ids_costs_a_few_requests_and_loses_no_event(registry):
    decoder = decoder_for(registry, "avro")
    for start in (1000, 20_000):
        good = one(registry, f"From{start}")
        registry.requests.clear()
        table = decoder.decode([*map(header, range(start, start + 10_000)), good])
        assert sorted(table.rejections) == list(range(10_000))
        assert len(registry.requests) <= 2 * schemas.MISSES_BEFORE_LISTING + 3


def schemas_with_clock(registry, clock):
    client = Registry(RegistrySettings.model_validate(registry.url))
    return schemas.Schemas(Definitions(client, None), [], clock=clock)


def test_an_unknown_id_is_asked_about_again_only_later(registry):
    now = [0]
    finder = schemas_with_clock(registry, lambda: now[0])
    assert finder.find(Counter([1])) == finder.find(Counter([1])) == {}
    assert len(registry.requests) == 1
    one(registry)
    now[0] += 2
    assert list(finder.find(Counter([1]))) == [1]


def test_without_a_list_of_ids_each_try_is_short_and_makes_progress(registry):
    registry.override = {"/schemas": (404, {})}.get
    one(registry)
    finder = schemas_with_clock(registry, lambda: len(registry.requests) / 4)
    uses = Counter([*range(100, 120), 1])
    for _ in range(2):
        with pytest.raises(TryAgainError, match="Still fetching"):
            finder.find(uses)
    assert list(finder.find(uses)) == [1]


def test_the_schemas_kept_are_the_latest_used(registry, monkeypatch):
    monkeypatch.setattr(schemas, "MAX_SCHEMAS", 2)
    decoder = decoder_for(registry, "avro", topic=None)
    a, b, c = (one(registry, name) for name in "ABC")
    for values in ([a, b, c], [b], [a], [b]):
        assert not decoder.decode(values).rejections
    assert [request.rstrip("?")[-1] for request in registry.requests] == ["1", "2", "3", "1"]
