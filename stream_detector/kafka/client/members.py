"""A group's members, asked for in a process of its own.

librdkafka aborts the whole process if the coordinator is found, or fails to be, after
`describe_consumer_groups` has timed out (its issue 4605).
"""

import os
import pickle
import subprocess
import sys

from confluent_kafka.admin import AdminClient

from stream_detector.config.kafka import KafkaSettings
from stream_detector.errors import TryAgainError, UserError
from stream_detector.kafka.client.clients import Clients
from stream_detector.kafka.client.failures import Request

_REQUEST_SECONDS, _PROCESS_SECONDS = 5.0, 30.0
_COMMAND = [sys.executable, "-P", "-m", __name__]


def ask_for_members(settings: KafkaSettings, group: str) -> dict[str, str]:
    """The client id of each member, by member id."""
    try:
        child = subprocess.run(
            _COMMAND,
            input=pickle.dumps((settings, group)),  # not as arguments, which others can see
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            timeout=_PROCESS_SECONDS,
            check=True,
        )
    except (subprocess.SubprocessError, OSError) as error:
        raise TryAgainError(f'Could not describe the group "{group}": {error}') from None
    answer: dict[str, str] | Exception = pickle.loads(child.stdout)
    if isinstance(answer, Exception):
        raise answer
    return answer


def _connect(settings: KafkaSettings, group: str) -> AdminClient:
    try:
        return Clients(settings, group).admin()
    except UserError as error:  # these settings have worked for the parent
        raise TryAgainError(str(error)) from None


def _answer() -> None:
    parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a token function may print
    settings, group = pickle.load(sys.stdin.buffer)
    try:
        admin = _connect(settings, group)
        with Request(f'describe the group "{group}"', "Describe"):
            found = admin.describe_consumer_groups([group], request_timeout=_REQUEST_SECONDS)
            pickle.dump({m.member_id: m.client_id for m in found[group].result().members}, parent)
    except (TryAgainError, UserError) as error:
        pickle.dump(error, parent)
    parent.close()
    os._exit(0)  # before the client is closed, which is when it may abort


if __name__ == "__main__":
    _answer()
