"""A log of batch boundaries, ticks and other steps, which a recovery repeats.

Each entry names the one before it, and the checkpoint names the last. Entries from an
aborted commit or a fenced copy are on no chain, so they are never used.
"""

import zlib
from collections.abc import Callable, Mapping

import msgspec

from stream_detector.config import Threshold
from stream_detector.engine import Layout
from stream_detector.events.table import Records
from stream_detector.kafka.client.cluster import Offsets
from stream_detector.pipeline import Forget, KeyLimit, Step, Tick


class JournalStep(msgspec.Struct, omit_defaults=True):
    """Take one batch up to `ends`; then the one other step that is set, if any."""

    ends: Offsets
    tick: float | None = None
    threshold: Threshold | None = None
    key_limit: KeyLimit | None = None
    layout: Layout | None = None
    forget: list[str] | None = None

    @property
    def size(self) -> int:
        """About how many numbers would take as much room."""
        return 1 + len(self.ends) + sum(1 + len(key) // 4 for key in self.forget or ())

    def pipeline_steps(self, batch: Records | None) -> list[Step]:
        """What this means to a pipeline, whether it is scoring live, recovering or inspecting."""
        tick = None if self.tick is None else Tick(self.tick)
        forget = None if self.forget is None else Forget(self.forget)
        steps = batch, tick, self.threshold, self.key_limit, self.layout, forget
        return [step for step in steps if step is not None]


class JournalEntry(msgspec.Struct):
    """Steps of one commit, and the key of the entry before."""

    after: str | None
    steps: list[JournalStep]

    def encode(self) -> bytes:
        return zlib.compress(msgspec.json.encode(self), 1)  # which also adds a checksum


def make_chain(
    after: str | None, steps: list[JournalStep], new_key: Callable[[], str], most_bytes: int
) -> dict[str, bytes]:
    """The steps as encoded entries, in order: one, unless that would be too large."""
    entry = JournalEntry(after, steps).encode()
    if len(entry) <= most_bytes or len(steps) == 1:
        return {new_key(): entry}
    half = len(steps) // 2
    first = make_chain(after, steps[:half], new_key, most_bytes)
    return first | make_chain(next(reversed(first)), steps[half:], new_key, most_bytes)


def follow_chain(
    stored: Mapping[str, bytes], first_after: str | None, last: str | None
) -> dict[str, JournalEntry] | None:
    """The entries between two keys, in order, or None if one is missing or damaged."""
    chain: dict[str, JournalEntry] = {}
    key = last
    while key != first_after:
        if key is None or key not in stored or key in chain:
            return None
        try:
            chain[key] = msgspec.json.decode(zlib.decompress(stored[key]), type=JournalEntry)
        except (zlib.error, msgspec.DecodeError):
            return None
        key = chain[key].after
    return dict(reversed(chain.items()))
