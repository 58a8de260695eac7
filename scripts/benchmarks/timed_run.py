"""`stream-detector run --until-end`, timed from its first batch to its exit.

That includes the last commit, the closing snapshot and leaving the group. It leaves out imports,
loading kernels and joining, as the peers' times leave out theirs.
"""

import math
import resource
import sys
import time
from collections.abc import Sequence
from typing import Any

import orjson

from stream_detector.cli import main
from stream_detector.events import json_table
from stream_detector.live import checkpointer
from stream_detector.live.shard import Shard


def without_snapshots() -> None:
    checkpointer.SNAPSHOT_RECORDS = checkpointer.SNAPSHOT_SECONDS = math.inf
    checkpointer.Checkpointer.changed = property(lambda self: self.checkpoint is None)


def with_orjson() -> None:
    """The quickest way that we found to the same columns with orjson, for flat, clean events."""

    def decode(self: Any, values: Sequence[bytes]) -> json_table.Table:
        events = list(map(orjson.loads, values))
        columns = {field: [event[field] for event in events] for field in self._shape.leaves}
        return json_table.Table(columns, len(values), values.__getitem__)

    json_table.JsonDecoder.decode = decode


def timed(events: int, arguments: list[str]) -> dict[str, float]:
    take_batch, began, snapshots = Shard.take_batch, [], []
    start_snapshot = checkpointer.Checkpointer.start_snapshot

    def first_batches(shard: Shard) -> bool:
        busy = take_batch(shard)
        if sum(shard.buffer.positions.values()):
            began.append((time.perf_counter(), sum(shard.buffer.positions.values())))
            Shard.take_batch = take_batch
        return busy

    def counted(*given: Any) -> None:
        snapshots.extend(began)
        start_snapshot(*given)

    Shard.take_batch, checkpointer.Checkpointer.start_snapshot = first_batches, counted
    if status := main(["run", "--until-end", *arguments]):
        sys.exit(status)
    return {
        "rate": (events - began[0][1]) / (time.perf_counter() - began[0][0]),
        "snapshots": len(snapshots),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    events, variant, *arguments = sys.argv[1:]
    if variant:
        globals()[variant]()
    print(orjson.dumps(timed(int(events), arguments)).decode())
