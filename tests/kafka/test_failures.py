from confluent_kafka import KafkaError

from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.failures import Request


def test_the_right_to_advise_does_not_depend_on_the_wording():
    denied = KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED)
    message = str(Request("describe things", "Write", topic="input topic").failure(denied))
    assert "lacks the right Write on the input topic." in message


def test_only_a_transaction_is_told_to_do_without_transactions():
    unsupported = KafkaError(KafkaError.UNSUPPORTED_VERSION)
    assert isinstance(Request('read "transactions"', "Read").failure(unsupported), TryAgainError)
    assert "at-least-once" in str(
        Request("begin", "Write", transactional=True).failure(unsupported)
    )
