"""The logins and ACLs that docs/security.md gives, read from it and tried on a real broker."""

import itertools
import logging
import re
import tomllib
from contextlib import closing

import pytest

from stream_detector.config import load_settings
from stream_detector.errors import UserError
from stream_detector.kafka.client.cluster import Cluster
from stream_detector.live.loop import Loop
from stream_detector.monitor import Monitor
from tests.conftest import ROOT, require_tools
from tests.kafka.helpers import Copy, Topic, eventually, noise
from tests.kafka.secured import (
    CLIENT_SECRET,
    KEY_PASSWORD,
    PASSWORD,
    SecuredBroker,
    flaky,
    token_service,
)

DOCS = (ROOT / "docs/security.md").read_text()
SCRAM, MUTUAL, OIDC, FUNCTION = (
    tomllib.loads(block)["kafka"]["client"]
    for block in re.findall(r"```toml\n(.*?)```", DOCS, re.S)
)
RIGHTS = [
    (kind, name, pattern, operation)
    for kind, name, pattern, operations in re.findall(
        r"\| (\w+) \| `(.*?)` \| (literal|prefixed) \| (.*?) \|", DOCS
    )
    for operation in operations.split(", ")
]
FOR_LABEL = "Topic", "checkout.alerts", "literal", "Read"
SECRETS = {
    "KAFKA_PASSWORD": PASSWORD,
    "KAFKA_KEY_PASSWORD": KEY_PASSWORD,
    "KAFKA_CLIENT_SECRET": CLIENT_SECRET,
}
WRONG = "wrong-6b1e0d"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    require_tools("java", "mvn", "openssl")
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker, token_service() as url:
        broker.token_url = url
        yield broker


@pytest.fixture(autouse=True)
def secrets_in_the_environment(monkeypatch):
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)


def login(broker, client):
    """The documented settings, with this broker's files and addresses."""
    own = {
        "/etc/kafka": str(broker.folder),
        "https://login.example.com/token": broker.token_url,
        "kafka_login": "tests.kafka.secured",
    }
    listener = "MUTUAL" if client["security.protocol"] == "SSL" else "LOGIN"
    settings = {"kafka.brokers": broker.addresses[listener]}
    for name, value in client.items():
        settings[f"kafka.client.{name}"] = re.sub("|".join(own), lambda m: own[m[0]], value)
    return settings


def options(broker, topic, client, *more):
    words = ["--topic", topic.name, "--set", "input.key=host", "--set", "input.features=a,b"]
    settings = [f"{name}={value}" for name, value in login(broker, client).items()]
    for setting in ("kafka.start=earliest", "metrics.listen=", *settings, *more):
        words += ["--set", setting]
    return words


def topic_with(broker, rights, partitions=2):
    """It holds one anomaly and one malformed record."""
    topic = Topic(broker.addresses["PLAINTEXT"], partitions)
    broker.allow(
        [(kind, name.replace("checkout", topic.name), *rest) for kind, name, *rest in rights]
    )
    topic.produce([*noise(400, spikes=[390]), b"{"])
    return topic


def without(**unwanted):
    names = "kind", "name", "pattern", "operation"
    return [r for r in RIGHTS if not unwanted.items() <= dict(zip(names, r, strict=True)).items()]


@pytest.mark.parametrize(
    ("client", "sharding", "unused"),
    [
        pytest.param(SCRAM, "partition", "literal", id="scram"),
        pytest.param(MUTUAL, "topic", "prefixed", id="mutual-tls"),
        pytest.param(OIDC, "topic", "prefixed", id="oidc"),
    ],
)
def test_it_runs_and_recovers_with_the_documented_rights(broker, cli, client, sharding, unused):
    topic = topic_with(broker, without(kind="TransactionalId", pattern=unused))
    words = options(broker, topic, client, f"input.sharding={sharding}")
    status, _, log = cli("run", "--until-end", *words)
    assert status == 0, log
    if client is SCRAM:
        topic.produce(noise(30, start=400, spikes=[420]))
        status, _, log = cli("run", "--until-end", *words)
        assert status == 0, log
    assert len(topic.alerts()) == (2 if client is SCRAM else 1)
    assert len(topic.dead_letters()) == 1
    assert "lacks" not in log


def test_a_token_function_may_fail_after_the_start_and_serves_few_clients(
    broker, monkeypatch, caplog
):
    topic = topic_with(broker, RIGHTS, partitions=32)
    source = {"topic": topic.name, "key": "host", "features": "a,b", "sharding": "partition"}
    given = {f"input.{setting}": value for setting, value in source.items()}
    given |= login(broker, FUNCTION | {"oauth_cb": "kafka_login:flaky"})
    settings = load_settings(None, [*given.items(), ("kafka.start", "earliest")])
    cluster = Cluster(settings.kafka, settings.group)
    with closing(Loop(settings, cluster, Monitor(settings), until_end=True)) as loop:
        loop.start()
        monkeypatch.setattr(flaky, "failing", True)
        eventually(lambda: loop.step() or "ConnectionError: the token service is" in caplog.text)
        flaky.failing = False
        eventually(lambda: any(loop.step() or loop.stopping for _ in range(100)))
    assert len(topic.alerts()) == 1
    assert flaky.calls < 32


def test_at_least_once_needs_no_transactional_id(broker, cli):
    topic = topic_with(broker, without(kind="TransactionalId"))
    words = options(broker, topic, MUTUAL, "kafka.guarantee=at-least-once")
    assert cli("run", "--until-end", *words)[0] == 0
    assert len(topic.alerts()) == 1


def test_label_needs_to_read_the_alerts(broker, cli):
    topic = topic_with(broker, [right for right in RIGHTS if right != FOR_LABEL])
    words = options(broker, topic, MUTUAL)
    assert cli("run", "--until-end", *words)[0] == 0
    status, _, log = cli("label", topic.alerts()[0]["id"], "true", *words)
    assert status == 2
    assert f'read "{topic.name}.alerts": this user lacks the right Read on the topic' in log


@pytest.mark.parametrize("right", [r for r in RIGHTS if r != FOR_LABEL], ids=" ".join)
def test_each_documented_right_is_needed_and_named(broker, caplog, right):
    kind, name, pattern, operation = right
    seeing = [("Topic", "checkout", "prefixed", "Describe")]  # or that would be named first
    topic = topic_with(broker, seeing + [other for other in RIGHTS if other != right])
    by_partition = (kind, pattern) == ("TransactionalId", "prefixed")
    source = {"topic": topic.name, "key": "host", "features": "a,b"}
    source["sharding"] = "partition" if by_partition else "topic"
    given = {f"input.{setting}": value for setting, value in source.items()}
    given |= login(broker, MUTUAL) | {"kafka.start": "earliest"}
    settings = load_settings(None, given.items())
    loop = Loop(settings, Cluster(settings.kafka, settings.group), Monitor(settings))
    caplog.set_level(logging.INFO, "stream_detector")
    try:
        loop.start()
        eventually(lambda: loop.step() or "lacks" in caplog.text, 20)
        message = caplog.text
    except UserError as error:
        message = str(error)
    finally:
        loop.close()
    message = message.replace("on the input topic", f"on the topic {topic.name}")
    assert name.replace("checkout", topic.name) in message
    if operation == "Create":
        assert "--create --topic" in message
    else:
        resource = kind.replace("Id", " id").lower()
        needed = "(Read|Describe)" if kind == "Group" else operation
        assert re.search(f"lacks the right {needed} on the {resource}", message)


@pytest.mark.parametrize(
    ("client", "cause"),
    [
        (SCRAM | {"sasl.password": WRONG}, "refused the login .* invalid credentials"),
        (SCRAM | {"sasl.mechanism": "PLAIN"}, "supported mechanisms: SCRAM-SHA-512"),
        (SCRAM | {"ssl.ca.location": "/etc/kafka/other-ca.pem"}, "certificate is not trusted"),
        (SCRAM | {"ssl.ca.location": "/etc/kafka/none.pem"}, '"ssl.ca.location" cannot be used'),
        (SCRAM | {"sasl.password": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        (SCRAM | {"sasl.pasword": WRONG}, 'No such configuration property: "sasl.pasword"'),
        (SCRAM | {"sasl.jaas.config": f'x password="{WRONG}";'}, "JAAS .* not supported"),
        (MUTUAL | {"ssl.key.password": WRONG}, '"ssl.key.password" opens it'),
        (dict(itertools.islice(MUTUAL.items(), 2)), "wants a client certificate"),
        (OIDC | {"sasl.oauthbearer.client.secret": WRONG}, r"invalid_client detector:\[hidden\]"),
        (FUNCTION | {"oauth_cb": "json:nothing"}, "must name a function"),
        (
            FUNCTION | {"oauth_cb": "builtins:float", "sasl.oauthbearer.config": WRONG},
            r"got no token \(ValueError: .*\[hidden\]",
        ),
    ],
)
def test_a_wrong_login_is_named_and_not_quoted(broker, cli, client, cause):
    topic = Topic(broker.addresses["PLAINTEXT"], partitions=1)
    status, _, log = cli("run", "--log-level", "debug", *options(broker, topic, client))
    assert status == 2
    assert re.search(cause, log.splitlines()[-1])
    assert not any(secret in log for secret in (WRONG, *SECRETS.values()))


def test_a_login_that_is_refused_later_is_logged(broker, caplog):
    broker.set_password("rotated", PASSWORD)
    client = login(broker, SCRAM | {"sasl.username": "rotated"})
    kafka = load_settings(None, [("input.features", "a"), *client.items()]).kafka
    cluster = Cluster(kafka, "group")
    assert not cluster.may_have_members()
    cluster.clients.connected()
    broker.set_password("rotated", WRONG)
    producer = cluster.clients.producer()
    producer.produce("anywhere", b"")
    eventually(lambda: producer.poll(0.1) and "refused the login" in caplog.text)


def test_every_command_logs_in_and_lets_no_secret_out(broker, cli, tmp_path):
    topic = topic_with(broker, RIGHTS)
    # Written out, so that they are in the settings themselves and not only in the environment.
    client = MUTUAL | SCRAM | {"sasl.password": PASSWORD, "ssl.key.password": KEY_PASSWORD}
    words = options(broker, topic, client)
    with Copy([*words, "--log-level", "debug", "--log-format", "json"], tmp_path) as copy:
        eventually(lambda: copy.metric("incidents_total"))
        seen = [copy.get(path)[1] for path in ("/metrics", "/healthz", "/readyz")]
        assert copy.stop() == 0
    for command in (
        ["label", topic.alerts()[0]["id"], "true"],
        ["threshold", "set", "1e-7"],
        ["threshold", "rollback"],
        ["threshold", "show"],
        ["inspect", "h0"],
        ["replay", "--report", "replay.html", "--alerts", "alerts.jsonl"],
        ["tune", "--alert-rate", "1000/d", "--json", "--report", "tune.html", "--apply", "--force"],
        ["init", "--output", "found.toml"],
    ):
        status, *printed = cli(*command, *words)
        assert status == 0, printed
        seen += printed
    topics = [name for name in topic.admin.list_topics(timeout=30).topics if topic.name in name]
    records = [record for name in topics for record in topic.read(name)]
    seen += [f"{record.key()} {record.value()} {record.headers()}" for record in records]
    seen += [str(topic.committed()), *(path.read_text() for path in tmp_path.iterdir())]
    assert len({record.topic() for record in records}) >= 5
    assert [text for text in seen if PASSWORD in text or KEY_PASSWORD in text] == []


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("acks=1", "delivery guarantee"),
        ("topic.request.required.acks=0", "delivery guarantee"),
        ("enable.auto.commit=true", "delivery guarantee"),
        ("enable.idempotence=false", "delivery guarantee"),
        ("isolation.level=read_uncommitted", "delivery guarantee"),
        ("default.topic.config.auto.offset.reset=latest", "delivery guarantee"),
        ("partition.assignment.strategy=range", "delivery guarantee"),
        ("transactional.id=mine", "delivery guarantee"),
        ("group.id=mine", "as kafka.group"),
        ("error_cb=print", "is for programs"),
        (f"sasl.password={WRONG}", '"security.protocol" = "SASL_SSL"'),
    ],
)
def test_a_client_setting_that_would_do_harm_is_refused(setting, cause):
    name, value = setting.split("=")
    with pytest.raises(UserError, match=cause) as refusal:
        load_settings(None, [("input.features", "a"), (f"kafka.client.{name}", value)])
    assert WRONG not in str(refusal.value)


def test_a_pasted_setting_that_agrees_with_ours_is_taken():
    pasted = {"acks": "all", "enable.idempotence": True, "linger.ms": 5}
    settings = load_settings(None, [("input.features", "a"), ("kafka.client", pasted)])
    assert settings.kafka.client.reveal() == {"linger.ms": "5"}
