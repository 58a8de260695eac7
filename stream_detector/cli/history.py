"""Files, a topic or both, as history that can be gone through more than once."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from stream_detector.cli.options import SettingsOptions
from stream_detector.cli.process import tune_for_streaming
from stream_detector.cli.progress import progress_bar, total_bytes, warn
from stream_detector.config import Settings, Threshold
from stream_detector.errors import UserError
from stream_detector.events.table import Records
from stream_detector.files import name_of, read_files
from stream_detector.files.outputs import STANDARD_STREAM
from stream_detector.history.mixed import MixedSource, files_then_topic
from stream_detector.history.replay import ReplayedBatch, replay
from stream_detector.history.shards import EventFilter, Shards
from stream_detector.pipeline import FileSource, Mode
from stream_detector.pipeline.ids import Source

if TYPE_CHECKING:
    from stream_detector.history.topic_range import TopicRange


class History(ExitStack):
    """The topic is read when there are no files, or when --topic is given beside them."""

    def __init__(
        self,
        settings: Settings,
        options: SettingsOptions,
        files: Sequence[Path],
        train: Sequence[Path] = (),
        since: str | None = None,
        until: str | None = None,
    ) -> None:
        super().__init__()
        self._files, self._train, self._own_epsilon = files, train, options.epsilon is not None
        self.source: Source = source_of(files)
        self.topic: TopicRange | None = None
        self._passes = 0
        if not files and not settings.input.topic:
            raise UserError("Name a file, - for standard input, or a topic with --topic.")
        if not files or options.topic:
            from stream_detector.history import topic_range

            self.topic = topic_range.TopicRange(settings, since, until)
            in_topic = self.topic.source
            self.source = MixedSource(source_of(files), in_topic) if files else in_topic
            if not files and not self.topic.size and (since or until):
                raise UserError(f'"{settings.topic}" has no records in that range.')
        elif since or until:
            raise UserError("--from and --to go with a topic, not with files.")

    @property
    def name(self) -> str:
        names = [*source_of(self._files).names, *([self.topic.source.topic] if self.topic else [])]
        return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)

    def keep_pipes(self) -> None:
        """Copy to disk what can be read only once."""
        self._train, self._files = ([*map(self._kept, p)] for p in (self._train, self._files))

    def threshold(self, settings: Settings) -> Threshold:
        if self.topic and not self._own_epsilon:
            return self.topic.decisions.threshold_for(settings)
        return settings.threshold.initial

    def shards(
        self,
        settings: Settings,
        threshold: Threshold,
        bands: bool = False,
        sieve: EventFilter | None = None,
    ) -> Shards:
        partitions = self.topic.partitions if self.topic and self._divided(settings) else 0
        return Shards(settings, self.source, threshold, partitions, bands=bands, sieve=sieve)

    def steps(
        self, shards: Shards, mode: Mode, fields: Sequence[str] = ()
    ) -> Iterator[ReplayedBatch]:
        """One pass, with a progress bar. Only the first gives warnings."""
        self._passes += 1
        with tune_for_streaming():
            training, batches = self.read(shards.settings, fields)
            tell = warn if self._passes == 1 else lambda message: None
            # The live detector takes a topic in whatever order it is in.
            yield from replay(
                shards, batches, training, mode=mode, warn=tell, any_order=bool(self.topic)
            )

    def read(
        self, settings: Settings, fields: Sequence[str] = ()
    ) -> tuple[Iterable[Records], Iterable[Records]]:
        """The records to learn first, and those to score."""
        training = _from_files("Learning", self._train, settings)
        from_files = _from_files("Scoring", self._files, settings, fields)
        if not (topic := self.topic):
            return training, from_files

        def from_topic(
            title: str, starts: dict[int, int], ends: dict[int, int]
        ) -> Iterator[Records]:
            batches = topic.read(settings, starts, ends, self._divided(settings), fields)
            with progress_bar(title, sum(ends.values()) - sum(starts.values())) as advance:
                for records in batches:
                    advance(len(records.table))
                    yield records

        def after(seconds: float) -> Iterator[Records]:
            topic.begin_after(seconds)
            return from_topic("Scoring", topic.starts, topic.ends)

        if self._files:
            if not settings.input.time:
                warn("Without input.time, an event in both a file and the topic counts twice.")
            return training, files_then_topic(settings, from_files, after)
        if not self._train:
            training = from_topic("Learning", topic.history(settings), topic.starts)
        return training, from_topic("Scoring", topic.starts, topic.ends)

    def _divided(self, settings: Settings) -> bool:
        """A file does not say which partition its events were in."""
        return settings.input.by_partition and not (self._files or self._train)

    def _kept(self, path: Path) -> Path:
        if path != STANDARD_STREAM and not path.is_fifo():
            return path
        folder = self.enter_context(tempfile.TemporaryDirectory())
        copy = Path(folder, "stdin")
        with copy.open("wb") as out, ExitStack() as stack:
            is_stdin = path == STANDARD_STREAM
            shutil.copyfileobj(
                sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb")), out
            )
        return copy


def _from_files(
    title: str, paths: Sequence[Path], settings: Settings, fields: Sequence[str] = ()
) -> Iterator[Records]:
    if paths:
        with progress_bar(title, total_bytes(paths)) as advance:
            yield from read_files(paths, settings, fields, advance)


def source_of(paths: Sequence[Path]) -> FileSource:
    """The names that alerts give these files."""
    return FileSource(list(map(name_of, paths)))
