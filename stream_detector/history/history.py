"""Files, a topic or both, as history that can be gone through more than once."""

import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from stream_detector.config import Settings, Threshold
from stream_detector.errors import UserError
from stream_detector.events.table import Records
from stream_detector.files import name_of, read_files
from stream_detector.files.outputs import STANDARD_STREAM, copy_to_temporary, open_output
from stream_detector.history.mixed import MixedSource, files_then_topic
from stream_detector.history.replay import Sink, feed, replay
from stream_detector.history.shards import EventFilter, Shards
from stream_detector.pipeline import FileSource, Mode
from stream_detector.pipeline.ids import Source
from stream_detector.terminal import progress_bar, warn

if TYPE_CHECKING:
    from stream_detector.history.topic_range import TopicRange


class History(ExitStack):
    """The events that a command looks back on. Leaving its context cleans up after it.

    The topic is read when there are no files, or `with_topic` after them. With `own_epsilon`,
    the settings' ε is used even where a live detector has another.
    """

    def __init__(
        self,
        settings: Settings,
        files: Sequence[Path],
        train: Sequence[Path] = (),
        since: str | None = None,
        until: str | None = None,
        *,
        with_topic: bool = False,
        own_epsilon: bool = False,
    ) -> None:
        super().__init__()
        self.settings, self.files, self.train = settings, files, train
        self._since, self._until, self._own_epsilon = since, until, own_epsilon
        self._with_topic = with_topic or not files
        self._file_source = FileSource(list(map(name_of, files)))
        self._passes = 0
        if (since or until) and not self._with_topic:
            raise UserError("--from and --to go with a topic, not with files.")

    @cached_property
    def topic(self) -> "TopicRange | None":
        """Connects when first asked for. Files alone never load the Kafka client."""
        if not self._with_topic:
            return None
        if not self.files and not self.settings.input.topic:
            raise UserError("Name a file, - for standard input, or a topic with --topic.")
        from stream_detector.history.topic_range import TopicRange

        topic = TopicRange(self.settings, self._since, self._until)
        if not self.files and not topic.size and (self._since or self._until):
            raise UserError(f'"{self.settings.topic}" has no records in that range.')
        return topic

    @property
    def source(self) -> Source:
        if not self.topic:
            return self._file_source
        topic = self.topic.source
        return MixedSource(self._file_source, topic) if self.files else topic

    @property
    def name(self) -> str:
        names = [*self._file_source.names, *([self.settings.topic] if self.topic else [])]
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        return ", ".join(names[:3]) + more

    def open_output(self, path: Path) -> BinaryIO:
        """A file that is put in place only if the context is left without an error."""
        return self.enter_context(open_output(path))

    def keep_pipes(self) -> None:
        """Copy to disk what can be read only once."""
        self.train = list(map(self._kept, self.train))
        self.files = list(map(self._kept, self.files))

    def shards(
        self,
        settings: Settings,
        threshold: Threshold | None = None,
        explain_all: bool = False,
        event_filter: EventFilter | None = None,
    ) -> Shards:
        """New pipelines. Without a threshold, they take the one that is in force."""
        if threshold is None and self.topic and not self._own_epsilon:
            threshold = self.topic.admin.threshold_for(settings)
        threshold = threshold or settings.threshold.initial
        partitions = self.topic.partitions if self.topic and self._by_partition(settings) else 0
        return Shards(
            settings,
            self.source,
            threshold,
            partitions,
            explain_all=explain_all,
            event_filter=event_filter,
        )

    def replay(
        self,
        shards: Shards,
        sinks: Iterable[Sink],
        mode: Mode = Mode.LIVE,
        fields: Sequence[str] = (),
    ) -> None:
        """One pass, which also reads these `fields`. Only the first pass gives warnings."""
        self._passes += 1
        training, batches = self.read(shards.settings, fields)
        tell = warn if self._passes == 1 else lambda message: None
        any_order = bool(self.topic)  # as the live detector takes a topic in whatever order it has
        feed(replay(shards, batches, training, mode=mode, warn=tell, any_order=any_order), sinks)

    def read(
        self, settings: Settings, fields: Sequence[str] = ()
    ) -> tuple[Iterable[Records], Iterable[Records]]:
        """The records to learn first, and those to score."""
        training = _from_files("Learning", self.train, settings)
        from_files = _from_files("Scoring", self.files, settings, fields)
        if not (topic := self.topic):
            return training, from_files

        def from_topic(
            title: str, starts: dict[int, int], ends: dict[int, int]
        ) -> Iterator[Records]:
            batches = topic.read(settings, starts, ends, self._by_partition(settings), fields)
            with progress_bar(title, sum(ends.values()) - sum(starts.values())) as advance:
                for records in batches:
                    advance(len(records.table))
                    yield records

        def after(seconds: float) -> Iterator[Records]:
            topic.begin_after(seconds)
            return from_topic("Scoring", topic.starts, topic.ends)

        if self.files:
            if not settings.input.time:
                warn("Without input.time, an event in both a file and the topic counts twice.")
            return training, files_then_topic(settings, from_files, after)
        if not self.train:
            training = from_topic("Learning", topic.history(settings), topic.starts)
        return training, from_topic("Scoring", topic.starts, topic.ends)

    def _by_partition(self, settings: Settings) -> bool:
        """A file does not say which partition its events were in."""
        if not settings.input.by_partition or self.files or self.train:
            return False
        return not (settings.minds_absence and settings.input.key and self._have_keys_moved)

    @cached_property
    def _have_keys_moved(self) -> bool:
        """If so, the shards that they left would take them to have stopped."""
        moved = bool(self.topic and self.topic.have_keys_moved(self.settings))
        if moved:
            warn("Keys move to added partitions in this range, so it is replayed as one shard.")
        return moved

    def _kept(self, path: Path) -> Path:
        if path != STANDARD_STREAM and not path.is_fifo():
            return path
        copy = Path(self.enter_context(tempfile.TemporaryDirectory()), "stdin")
        pipe = sys.stdin.buffer if path == STANDARD_STREAM else self.enter_context(path.open("rb"))
        with copy.open("wb") as out:
            copy_to_temporary(pipe, out)
        return copy


def _from_files(
    title: str, paths: Sequence[Path], settings: Settings, fields: Sequence[str] = ()
) -> Iterator[Records]:
    if paths:
        sized = all(map(Path.is_file, paths))  # a pipe's size is not known
        total = sum(path.stat().st_size for path in paths) if sized else None
        with progress_bar(title, total) as advance:
            yield from read_files(paths, settings, fields, advance)
