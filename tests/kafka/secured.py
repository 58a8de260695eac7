"""A real broker with TLS, mutual TLS, SCRAM, OAUTHBEARER and ACLs, and a token service for it."""

import base64
import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.conftest import ROOT
from tests.kafka.helpers import free_port

USER = "detector"
PASSWORD, KEY_PASSWORD, CLIENT_SECRET = "pw-3f9a1c77e2", "key-pw-58d0b4", "client-secret-91ce4a"
_LISTENERS = {
    "PLAINTEXT": "PLAINTEXT",  # for the test itself, which is a super user there
    "CONTROLLER": "PLAINTEXT",
    "MUTUAL": "SSL",
    "LOGIN": "SASL_SSL",
}
_MODULES = "org.apache.kafka.common.security"


def make_certificates(folder):
    def issue(name, subject, *options):
        command = ["openssl", "req", "-x509", "-days", "2", "-newkey", "ec"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={subject}"]
        subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)

    signed = "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"
    issue("ca", "authority", "-nodes")
    issue("other-ca", "stranger", "-nodes")
    issue("broker", "broker", "-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("client", USER, "-passout", f"pass:{KEY_PASSWORD}", *signed)
    both = (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    (folder / "keystore.pem").write_text(both)


class SecuredBroker:
    def __init__(self, folder):
        self.folder = folder
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in _LISTENERS}
        self.environment = os.environ | {
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # starts sooner
            "KAFKA_DIR": str(folder / "broker"),
            "KAFKA_PORT": self.addresses["PLAINTEXT"].partition(":")[2],
            "KAFKA_PROPERTIES": str(folder / "secured.properties"),
        }

    def __enter__(self):
        make_certificates(self.folder)
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = ",".join(f"{name}:{protocol}" for name, protocol in _LISTENERS.items())
        login = "listener.name.login"
        (self.folder / "secured.properties").write_text(f"""
controller.quorum.bootstrap.servers={self.addresses["CONTROLLER"]}
listeners={listeners}
advertised.listeners={listeners}
listener.security.protocol.map={protocols}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location={self.folder}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={self.folder}/ca.pem
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
listener.name.mutual.ssl.client.auth=required
{login}.sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
{login}.scram-sha-512.sasl.jaas.config={_MODULES}.scram.ScramLoginModule required;
{login}.oauthbearer.sasl.jaas.config={_MODULES}.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker";
""")
        try:
            self._script("start")
            self.admin = AdminClient({"bootstrap.servers": self.addresses["PLAINTEXT"]})
            self.set_password(USER, PASSWORD)
        except BaseException:
            self._script("stop")
            raise
        return self

    def __exit__(self, *_):
        del self.admin
        self._script("stop")

    def set_password(self, user, password):
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        change = UserScramCredentialUpsertion(user, scram, password.encode())
        self.admin.alter_user_scram_credentials([change])[user].result()

    def allow(self, rights):
        """Each is (resource type, name, "literal" or "prefixed", operation), as the docs say."""
        kinds = {"Topic": "TOPIC", "Group": "GROUP", "TransactionalId": "TRANSACTIONAL_ID"}
        bindings = [
            AclBinding(
                ResourceType[kinds[kind]],
                name,
                ResourcePatternType[pattern.upper()],
                f"User:{USER}",
                "*",
                AclOperation[operation.replace("Configs", "_Configs").upper()],
                AclPermissionType.ALLOW,
            )
            for kind, name, pattern, operation in rights
        ]
        for created in self.admin.create_acls(bindings).values():
            created.result()

    def _script(self, verb):
        command = [ROOT / "scripts/kafka", verb]
        subprocess.run(command, env=self.environment, check=True, stdout=subprocess.DEVNULL)


def token(_config=None):
    """An unsigned JWT, which the broker's default validator takes, and when it expires."""
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": USER, "iat": now - 1, "exp": now + 600}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join([*encoded, b""]).decode(), now + 600


class FlakyToken:
    """A token function that counts its calls, and fails while told to."""

    def __init__(self):
        self.calls, self.failing = 0, False

    def __call__(self, _config):
        self.calls += 1
        if self.failing:
            raise ConnectionError("the token service is away")
        return token()


flaky = FlakyToken()


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        known = login == f"{USER}:{CLIENT_SECRET}"
        # Some services repeat what they were sent.
        answer = {"access_token": token()[0]} if known else {"error": f"invalid_client {login}"}
        body = json.dumps(answer).encode()
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def token_service():
    """Gives the URL of an endpoint for OAuth's client credentials."""
    with HTTPServer(("127.0.0.1", 0), _TokenHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/token"
        finally:
            server.shutdown()
