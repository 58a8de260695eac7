"""What is committed beside a shard's offsets: where to find its state.

Commit metadata is fenced with the offsets, and an operator's rewind clears it.
"""

from collections.abc import Iterable

import msgspec

from stream_detector.errors import UserError

FORMAT_VERSION = 1


class SnapshotLocation(msgspec.Struct, frozen=True):
    """Where a snapshot is in the state topic, and how to check it."""

    id: str
    fingerprint: str
    partition: int
    offset: int  # the snapshot, and the journal that follows it, are after this
    pages: int
    crc32: int
    is_empty: bool = False  # it has no keys, as after a start with a misspelt setting

    def page_keys(self) -> list[str]:
        return page_keys(self.id, self.pages)


def page_keys(snapshot: str, pages: int) -> list[str]:
    return [f"{snapshot}/{page}" for page in range(pages)]


class Checkpoint(msgspec.Struct, frozen=True, tag_field="format", tag=FORMAT_VERSION):
    """With the committed offsets, all that is needed to rebuild a shard's state."""

    generation: int  # of the input topic
    snapshot: SnapshotLocation
    journal: str | None  # the key of the latest entry
    previous: SnapshotLocation | None  # the last snapshot under other settings, for a rollback
    number: int = 0  # counts the shard's commits, so that of two the later is known

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class _Versioned(msgspec.Struct):
    """What a checkpoint of any format has."""

    format: int


def agreed_checkpoint(metadata: Iterable[str]) -> Checkpoint | None:
    """The checkpoint that all of a shard's partitions carry, if there is one."""
    texts = set(metadata)
    if len(texts) != 1:
        return None
    text = texts.pop()
    try:
        if msgspec.json.decode(text, type=_Versioned).format > FORMAT_VERSION:
            raise UserError("This group was last run by a later release. Upgrade stream-detector.")
        return msgspec.json.decode(text, type=Checkpoint)
    except msgspec.DecodeError:
        return None
