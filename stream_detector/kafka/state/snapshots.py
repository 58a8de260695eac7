"""A shard's whole state, as pages in the state topic."""

import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, cast

import msgspec
from confluent_kafka import Producer

from stream_detector.config import Threshold
from stream_detector.kafka.client.cluster import Cluster, Committed, Offsets
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.kafka.state.checkpoint import Checkpoint, SnapshotLocation
from stream_detector.state.archive import DamagedArchiveError, read_archive, write_archive
from stream_detector.state.table import State

PAGE_BYTES = 512 << 10
_PAGES_IN_FLIGHT = 8  # few enough that none times out in the queue of a throttled broker
JOURNAL = "journal"
SNAPSHOT = "snapshot"
ShardId = int | None  # a partition, or None for the whole topic


def shard_name(shard: ShardId) -> str:
    return "all" if shard is None else str(shard)


@dataclass(slots=True)
class Snapshot:
    """A copy of a shard's state, and its place in the input and in the journal."""

    positions: Offsets
    threshold: Threshold
    journal: str | None  # the last entry that it includes
    state: State
    key_limit: int | None  # None in a snapshot from before it was stored


class StoredState(NamedTuple):
    """What the state topic holds for one shard."""

    snapshot: Snapshot | None  # None if it is missing or damaged
    journal: dict[str, bytes]
    keys: set[str]


class _PageWriter(io.RawIOBase):
    """A file that sends what is written to it, a page at a time."""

    def __init__(self, producer: Producer, store: "StateTopic", name: str) -> None:
        self._producer, self._store, self._name = producer, store, name
        self._rest = bytearray()
        self._waits: list[Callable[[], None]] = []
        self.pages = self.crc32 = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._rest += data
        while len(self._rest) >= PAGE_BYTES:
            self._send_page()
        return len(data)

    def finish(self) -> None:
        if self._rest:
            self._send_page()
        self._wait()

    def _wait(self) -> None:
        while self._waits:
            self._waits.pop()()

    def _send_page(self) -> None:
        page = bytes(memoryview(self._rest)[:PAGE_BYTES])
        del self._rest[:PAGE_BYTES]
        record = self._store.record(f"{self._name}/{self.pages}", page)
        self._waits.append(send(self._producer, [record]))
        self.pages += 1
        if len(self._waits) >= _PAGES_IN_FLIGHT:
            self._wait()
        self.crc32 = zlib.crc32(page, self.crc32)


class StateTopic:
    """One shard's part of the state topic: the keys that start with its name."""

    def __init__(self, cluster: Cluster, topic: str, shard: ShardId) -> None:
        self._cluster, self.topic, self.shard = cluster, topic, shard_name(shard)
        self.whole_topic = shard is None
        self.partition = (shard or 0) % cluster.partition_count(topic)

    def key(self, kind: str, unique: str) -> str:
        return f"{self.shard}/{kind}/{unique}"

    def record(self, key: str, value: bytes | None) -> ProducerRecord:
        return ProducerRecord(self.topic, key, value, self.partition)

    @property
    def spare_key(self) -> str:
        return f"{self.shard}/spare"

    def spare(self, positions: Offsets, checkpoint: Checkpoint) -> ProducerRecord:
        """A copy of a commit, because Kafka forgets the offsets of a group that has stopped."""
        commit = {p: Committed(offset, checkpoint.encode()) for p, offset in positions.items()}
        return self.record(self.spare_key, zlib.compress(msgspec.json.encode(commit)))

    def read_spare(self) -> dict[int, Committed]:
        cluster, here = self._cluster, [self.partition]
        first, end = cluster.first_offsets(self.topic, here), cluster.end_offsets(self.topic, here)
        key, value = self.spare_key.encode(), b""
        for message in cluster.read(self.topic, first, end):
            if message.key() == key:
                value = message.value() or b""
        try:
            return msgspec.json.decode(zlib.decompress(value), type=dict[int, Committed])
        except (zlib.error, msgspec.DecodeError):
            return {}

    def erase(self, location: SnapshotLocation) -> None:
        self._cluster.write(self.record(key, None) for key in location.page_keys())

    def end(self) -> int:
        return self._cluster.end_offsets(self.topic, [self.partition], stable=False)[self.partition]

    def save(self, snapshot: Snapshot, name: str, fingerprint: str, after: int) -> SnapshotLocation:
        """Write all pages and wait for the broker. `after` is the topic's end at the copy."""
        writer = _PageWriter(self._cluster.snapshot_producer, self, name)
        header = {
            "fingerprint": fingerprint,
            "positions": snapshot.positions,
            "threshold": list(snapshot.threshold),
            "journal": snapshot.journal,
            "key_limit": snapshot.key_limit,
        }
        write_archive(cast(IO[bytes], writer), header, snapshot.state)
        writer.finish()
        pages, crc32 = writer.pages, writer.crc32
        return SnapshotLocation(name, fingerprint, self.partition, after, pages, crc32)

    def load(self, location: SnapshotLocation | None) -> StoredState:
        """Read from the location on, or everything. Open transactions do not hold this up."""
        topic, partition = self.topic, self.partition
        first, end = self._cluster.first_offsets(topic, [partition])[partition], self.end()
        start = max(first, location.offset) if location and location.offset <= end else first
        pages = {key: page for page, key in enumerate(location.page_keys())} if location else {}
        whole = io.BytesIO()
        stored = StoredState(None, {}, set())
        for message in self._cluster.read(topic, {partition: start}, {partition: end}, False):
            key, value = (message.key() or b"").decode(errors="replace"), message.value()
            # A tombstone may have been aborted; what it would remove is judged by its checksum.
            if value is None or not key.startswith(f"{self.shard}/"):
                continue
            stored.keys.add(key)
            if key in pages:
                whole.seek(pages[key] * PAGE_BYTES)
                whole.write(value)
            elif key.startswith(self.key(JOURNAL, "")):
                stored.journal[key] = value
        if location is None or zlib.crc32(whole.getbuffer()) != location.crc32:
            return stored
        whole.seek(0)
        try:
            header, state = read_archive(whole, f"The snapshot {location.id}")
        except DamagedArchiveError:
            return stored
        positions = {int(partition): offset for partition, offset in header["positions"].items()}
        threshold, limit = Threshold(*header["threshold"]), header.get("key_limit")
        snapshot = Snapshot(positions, threshold, header["journal"], state, limit)
        return stored._replace(snapshot=snapshot)
