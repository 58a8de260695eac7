"""A shard's whole state, as pages in the state topic."""

import io
import traceback
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, cast

import msgspec
from confluent_kafka import Producer

from stream_detector.config import Threshold
from stream_detector.errors import TryAgainError
from stream_detector.kafka.client.cluster import Cluster, Committed, Offsets
from stream_detector.kafka.client.producing import ProducerRecord, send
from stream_detector.kafka.state.checkpoint import Checkpoint, SnapshotLocation
from stream_detector.state.archive import (
    DamagedArchiveError,
    read_in_order,
    split_header,
    write_archive,
)
from stream_detector.state.table import UNLIMITED, KeyLimit, State

PAGE_BYTES = 512 << 10  # or less, if the topic takes no more
_KEY_BYTES = 64  # of a page or a journal entry
_PAGES_IN_FLIGHT = 8  # few enough that none times out in the queue of a throttled broker
_MOST_EARLY_PAGES = 8 * _PAGES_IN_FLIGHT  # only those in flight together can change places
JOURNAL = "journal"
SNAPSHOT = "snapshot"
ShardId = int | None  # a partition, or None for the whole topic


def shard_name(shard: ShardId) -> str:
    return "all" if shard is None else str(shard)


@dataclass(slots=True)
class Snapshot:
    """A shard's state, and its place in the input and in the journal."""

    positions: Offsets
    threshold: Threshold
    journal: str | None  # the last entry that it includes
    state: State  # emptied once it has been saved or restored
    key_limit: KeyLimit
    is_empty: bool = False  # of keys
    abandoned: bool = False  # set it to end a save that is under way


class StoredState(NamedTuple):
    """What the state topic holds for one shard."""

    snapshot: Snapshot | None  # None if it is missing or damaged
    journal: dict[str, bytes]
    keys: set[str]


class _PageWriter(io.RawIOBase):
    """A file that sends what is written to it, a page at a time."""

    def __init__(
        self,
        producer: Producer,
        store: "StateTopic",
        name: str,
        snapshot: Snapshot,
        page_bytes: int,
    ) -> None:
        self._producer, self._store, self._name = producer, store, name
        self._snapshot, self._page_bytes = snapshot, page_bytes
        self._rest = bytearray()
        self._waits: list[Callable[[], None]] = []
        self.pages = self.crc32 = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._rest += data
        while len(self._rest) >= self._page_bytes:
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
        if self._snapshot.abandoned:
            raise TryAgainError("The snapshot is no longer wanted.")
        page = bytes(memoryview(self._rest)[: self._page_bytes])
        del self._rest[: self._page_bytes]
        record = self._store.record(f"{self._name}/{self.pages}", page)
        self._waits.append(send(self._producer, [record]))
        self.pages += 1
        if len(self._waits) >= _PAGES_IN_FLIGHT:
            self._wait()
        self.crc32 = zlib.crc32(page, self.crc32)


class _PageReader(io.RawIOBase):
    """A file of a snapshot's pages as they come from the broker, so that few are held at once."""

    def __init__(self, location: SnapshotLocation, records: Iterator[tuple[str, bytes]]) -> None:
        self._location, self._records = location, records
        self._numbers = {key: page for page, key in enumerate(location.page_keys())}
        self._early: dict[int, bytes] = {}
        self._seen: dict[int, int] = {}  # each page's hash, since it may have been written twice
        self._page = io.BytesIO()
        self._next = self._crc32 = 0
        self._damaged = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._page.readinto(buffer) or (self._turn_page() and self._page.readinto(buffer))

    def finish(self) -> bool:
        """Read the remaining records. Returns whether the snapshot was whole."""
        while self._turn_page():
            pass
        return not self._damaged and self._crc32 == self._location.crc32

    def _turn_page(self) -> bool:
        while self._next not in self._early:
            if (record := next(self._records, None)) is None:
                return False
            self._take(*record)
        page = self._early.pop(self._next)
        self._page, self._crc32 = io.BytesIO(page), zlib.crc32(page, self._crc32)
        self._next += 1
        return True

    def _take(self, key: str, value: bytes) -> None:
        if (number := self._numbers.get(key)) is None:
            return
        if self._seen.setdefault(number, hash(value)) != hash(value):
            self._damaged = True
        if self._next <= number < self._next + _MOST_EARLY_PAGES:
            self._early[number] = value


class StateTopic:
    """One shard's part of the state topic: the keys that start with its name."""

    def __init__(self, cluster: Cluster, topic: str, shard: ShardId) -> None:
        self._cluster, self.topic, self.shard = cluster, topic, shard_name(shard)
        self.whole_topic = shard is None
        self.partition = (shard or 0) % cluster.partition_count(topic)

    def key(self, kind: str, unique: str) -> str:
        return f"{self.shard}/{kind}/{unique}"

    def holds(self, snapshot: SnapshotLocation) -> bool:
        return snapshot.id.startswith(f"{self.shard}/")

    def record(self, key: str, value: bytes | None) -> ProducerRecord:
        return ProducerRecord(self.topic, key, value, self.partition)

    @property
    def value_bytes(self) -> int:
        """The most that one record may hold."""
        return self._cluster.limits.room(self.topic) - _KEY_BYTES

    @property
    def page_bytes(self) -> int:
        return min(PAGE_BYTES, self.value_bytes)

    @property
    def spare_key(self) -> str:
        return f"{self.shard}/spare"

    def spare(self, positions: Offsets, checkpoint: Checkpoint) -> ProducerRecord:
        """A copy of a commit, for when Kafka forgets the group's offsets or gives old ones."""
        commit = {p: Committed(offset, checkpoint.encode()) for p, offset in positions.items()}
        return self.record(self.spare_key, zlib.compress(msgspec.json.encode(commit)))

    def read_spare(self, since: int) -> dict[int, Committed]:
        """The last that was committed, from this offset of the state topic on."""
        cluster, here = self._cluster, [self.partition]
        first, end = cluster.first_offsets(self.topic, here), cluster.end_offsets(self.topic, here)
        key, value = self.spare_key.encode(), b""
        for message in cluster.read(self.topic, {p: max(since, first[p]) for p in here}, end):
            if message.key() == key:
                value = message.value() or b""
        try:
            return msgspec.json.decode(zlib.decompress(value), type=dict[int, Committed])
        except (zlib.error, msgspec.DecodeError):
            return {}

    def erase(self, keys: list[str]) -> None:
        self._cluster.write(self.record(key, None) for key in keys)

    def end(self) -> int:
        return self._cluster.end_offsets(self.topic, [self.partition], stable=False)[self.partition]

    def save(self, snapshot: Snapshot, name: str, fingerprint: str, after: int) -> SnapshotLocation:
        """Write all pages and wait for the broker. `after` is the topic's end at the copy."""
        header = {
            "fingerprint": fingerprint,
            "positions": snapshot.positions,
            "threshold": list(snapshot.threshold),
            "journal": snapshot.journal,
            "key_limit": snapshot.key_limit.keys,
            "memory_limit": snapshot.key_limit.memory,
        }
        try:
            with self._cluster.writing({self.topic}) as producer:
                writer = _PageWriter(producer, self, name, snapshot, self.page_bytes)
                write_archive(cast(IO[bytes], writer), header, snapshot.state)
                writer.finish()
        except TryAgainError as error:
            # The error is kept for a while, and its frames hold views of the shard's arrays.
            traceback.clear_frames(error.__traceback__)
            error.__context__ = None
            raise
        finally:
            snapshot.state.clear()
        contents = writer.pages, writer.crc32, snapshot.is_empty
        return SnapshotLocation(name, fingerprint, self.partition, after, *contents)

    def load(self, location: SnapshotLocation | None) -> StoredState:
        """Read from the location on, or everything. Open transactions do not hold this up."""
        stored = StoredState(None, {}, set())
        records = self._read(location, stored)
        if location is None:
            deque(records, maxlen=0)
            return stored
        pages, arrays = _PageReader(location, records), {}
        with suppress(DamagedArchiveError):
            arrays = read_in_order(io.BufferedReader(pages), location.pages * PAGE_BYTES)
        if not (pages.finish() and arrays):
            return stored
        header, state = split_header(arrays, f"The snapshot {location.id}")
        positions = {int(partition): offset for partition, offset in header["positions"].items()}
        limit = KeyLimit(header.get("key_limit", UNLIMITED), header.get("memory_limit", UNLIMITED))
        threshold = Threshold(*header["threshold"])
        snapshot = Snapshot(positions, threshold, header["journal"], state, limit)
        return stored._replace(snapshot=snapshot)

    def _read(
        self, location: SnapshotLocation | None, stored: StoredState
    ) -> Iterator[tuple[str, bytes]]:
        """This shard's records. Their keys, and the journal, are noted in `stored` on the way."""
        topic, partition = self.topic, self.partition
        first, end = self._cluster.first_offsets(topic, [partition])[partition], self.end()
        start = max(first, location.offset) if location and location.offset <= end else first
        for message in self._cluster.read(topic, {partition: start}, {partition: end}, False):
            key, value = (message.key() or b"").decode(errors="replace"), message.value()
            # A tombstone may have been aborted; what it would remove is judged by its checksum.
            if value is None or not key.startswith(f"{self.shard}/"):
                continue
            stored.keys.add(key)
            if key.startswith(self.key(JOURNAL, "")):
                stored.journal[key] = value
            yield key, value
