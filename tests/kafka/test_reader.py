from types import SimpleNamespace

import numpy as np
import pytest

from stream_detector.kafka.input.merge_buffer import MergeBuffer
from stream_detector.kafka.input.reader import Reader
from tests.kafka.test_merge_buffer import NO_DECODER
from tests.live.simulation.fake_kafka import Message
from tests.pipeline.stream import settings_of


class Client:
    """Holds whole partitions one after another in its queue, as librdkafka does after a fetch."""

    def __init__(self):
        self.queue, self.ends = [], {}

    def receive(self, counts):
        self.ends = dict(enumerate(counts))
        for p, n in self.ends.items():
            self.queue += [Message(p, i, None, b"{}", 1 + 300_000 * i // n) for i in range(n)]

    def consume(self, most, timeout):
        taken, self.queue = self.queue[:most], self.queue[most:]
        return taken

    def incremental_assign(self, partitions):
        pass

    def get_watermark_offsets(self, place, cached):
        return 0, self.ends[place.partition]


@pytest.mark.parametrize("counts", [[30] * 9 + [3000, 30, 30], [6000] * 8])
def test_what_comes_at_once_after_a_stall_is_merged_in_order(counts):
    client, buffer = Client(), MergeBuffer(dict.fromkeys(range(len(counts)), 0))
    cluster = SimpleNamespace(clients=SimpleNamespace(reader=lambda: client))
    reader = Reader(cluster, settings_of(input__topic="t"), on_gap=None)
    reader.fetch([buffer], 0)
    for part in buffer.partitions.values():
        part.caught_up = True
    client.receive(counts)
    stamps = []
    while reader.fetch([buffer], 0) or not buffer.drained:
        stamps += buffer.take(buffer.next_ends(), NO_DECODER)[0].timestamps.tolist()
    assert len(stamps) == sum(counts)
    assert (np.diff(stamps) >= 0).all()
