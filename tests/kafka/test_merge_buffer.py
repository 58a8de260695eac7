from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_detector.events.table import Table
from stream_detector.kafka.input import merge_buffer
from stream_detector.kafka.input.merge_buffer import MergeBuffer

NO_DECODER = SimpleNamespace(decode=lambda values: Table.of({}, len(values)))


def merged(partitions, random):
    """Timestamps in the order taken, when each partition is fetched in random pieces."""
    buffer, taken = MergeBuffer(dict.fromkeys(range(len(partitions)), 0)), []
    while not buffer.drained:
        partition = random.randrange(len(partitions))
        part, stamps = buffer.partitions[partition], partitions[partition]
        offsets = np.arange(part.fetched, min(len(stamps), part.fetched + random.randint(1, 9)))
        if len(offsets):
            part.add([b""] * len(offsets), [], offsets, np.array(stamps)[offsets])
        part.caught_up = part.fetched == len(stamps)
        taken += buffer.take(buffer.next_ends(), NO_DECODER)[0].timestamps.tolist()
    return taken


BACKLOGS = st.lists(st.lists(st.integers(0, 50), max_size=30).map(sorted), min_size=1, max_size=4)


@given(BACKLOGS, st.randoms(use_true_random=True))
def test_a_backlog_comes_out_in_time_order_however_it_is_fetched(partitions, random):
    assert merged(partitions, random) == sorted(stamp for stamps in partitions for stamp in stamps)


@given(st.sampled_from([0, 10**15]), st.randoms(use_true_random=True))
def test_one_wrong_timestamp_does_not_starve_its_partition(wrong, random):
    partitions = [list(range(1000, 1200, 2)), list(range(1001, 1200, 2))]
    partitions[0][30] = wrong
    order = [stamp for stamp in merged(partitions, random) if stamp != wrong]
    assert np.abs(np.array(order) - sorted(order)).max() <= 6


def test_a_partition_that_runs_far_ahead_is_no_longer_fetched():
    buffer, count = MergeBuffer({0: 0, 1: 0}), merge_buffer.BUFFER_BYTES // 2000
    offsets = np.arange(count)
    buffer.partitions[0].add([b"x" * 1000] * count, [], offsets, offsets)
    assert (buffer.wants(0, fetching=True), buffer.wants(1, fetching=True)) == (False, True)
    assert not buffer.has_fetched({0: count + 1})
    assert buffer.wants(0, fetching=False)
