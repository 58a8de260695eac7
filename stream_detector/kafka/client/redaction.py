"""Takes secrets out of librdkafka's error texts, which may quote a setting or a part of one."""

import re
from collections.abc import Mapping

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.(config|extensions)"
)
_LOGIN_IN_URL = re.compile(r"(?<=://)\S+(?=@)")
_SHORTEST_PART = 4

# One for the process: an error does not say which client it came from.
_secrets: set[str] = set()


def keep_secret(client_settings: Mapping[str, str]) -> None:
    for name, value in client_settings.items():
        if value and _SECRET_NAME.search(name):
            parts = re.split(r"""[\s,;]+(?:[\w.]+=)?|^[\w.]+=(?=[^=])|["']""", value)
            _secrets.update([value], (part for part in parts if len(part) >= _SHORTEST_PART))


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return _LOGIN_IN_URL.sub(HIDDEN, text).rstrip(". \n")
