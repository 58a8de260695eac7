import json
import tomllib
import uuid

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic


def test_a_topic_gives_its_record_key_and_its_features(cli, brokers):
    topic, client = f"init-{uuid.uuid4().hex}", {"bootstrap.servers": brokers}
    admin = AdminClient(client)
    admin.create_topics([NewTopic(topic, 2)])[topic].result()
    producer = Producer(client)
    for i, wobble in enumerate(np.random.default_rng(0).normal(size=900)):
        value = "{" if i == 7 else json.dumps({"m": {"load": 10 * (i % 3) + wobble}})
        producer.produce(topic, value, f"pump-{i % 3}", timestamp=1_700_000_000_000 + 1000 * i)
    producer.flush()
    status, out, err = cli("init", "--brokers", brokers, "--topic", topic, "--output", "-")
    assert status == 0, err
    found = tomllib.loads(out)
    assert found["kafka"] == {"brokers": brokers}
    assert found["input"] == {"topic": topic, "key": ["@key"], "features": ["m.load"]}
