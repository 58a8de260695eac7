import pytest
from confluent_kafka import Uuid

from stream_detector.kafka.client.cluster import TopicInfo

ZERO = str(Uuid(0, 0))


@pytest.mark.parametrize(
    ("now", "before", "same"),
    [("a", "a", True), ("a", "b", False), ("a", "", True), ("a", ZERO, True), ("", "a", True)],
)
def test_only_two_real_ids_tell_topics_apart(now, before, same):
    assert TopicInfo(now, 1).may_be(before) == same
