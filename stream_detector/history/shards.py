"""The pipelines of a replay: one for each shard that the live detector would have."""

from collections.abc import Callable
from itertools import chain

from stream_detector.arrays import Flags
from stream_detector.config import Settings, Threshold
from stream_detector.engine import Engine, EngineStats, ScoredEvents
from stream_detector.events.diagnosis import Diagnosis
from stream_detector.events.extract import Events
from stream_detector.events.table import Records
from stream_detector.pipeline import Mode, Pipeline, Step, StepResult
from stream_detector.pipeline.ids import Source

EventFilter = Callable[[Events], Flags]  # which events go on to the models


class Shards:
    """Takes steps as one pipeline does. With `partitions`, a batch must keep to one of them."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        threshold: Threshold,
        partitions: int = 0,
        *,
        explain_all: bool = False,
        event_filter: EventFilter | None = None,
    ) -> None:
        self.settings, self.threshold = settings, threshold
        self._by_partition, self._event_filter = bool(partitions), event_filter
        self._pipelines = [
            Pipeline(
                settings,
                source,
                partition=shard,
                shards=partitions or 1,
                explain_all=explain_all,
                edit_events=self._edit,
            )
            for shard in (range(partitions) if partitions else [None])
        ]
        self._last_stats: list[EngineStats] = []
        self.apply(threshold)

    @property
    def engines(self) -> list[Engine]:
        return [pipeline.engine for pipeline in self._pipelines]

    def stats(self) -> list[EngineStats]:
        return self._last_stats or [engine.stats() for engine in self.engines]

    def release(self) -> None:
        """Keep only `stats`, so that another pass over history has the models' memory."""
        self._last_stats, self._pipelines = self.stats(), []

    def start_diagnosis(self) -> Diagnosis:
        """A new one, which sees the records that come from now on."""
        diagnosis = Diagnosis(self.settings)
        for pipeline in self._pipelines:
            pipeline.diagnosis = diagnosis
        return diagnosis

    def apply(self, step: Step, mode: Mode = Mode.LIVE) -> StepResult:
        """Records go to their own shard, and any other step to all."""
        if isinstance(step, Records):
            shard = int(step.partitions[0]) if self._by_partition else 0
            return self._pipelines[shard].apply(step, mode)
        results = [pipeline.apply(step, mode) for pipeline in self._pipelines]
        alerts = list(chain.from_iterable(result.alerts for result in results))
        return StepResult(ScoredEvents.join([result.scored for result in results]), alerts)

    def _edit(self, records: Records, events: Events) -> None:
        if self._by_partition and not self.settings.input.key:
            # Each partition has one model, which goes by the partition's number.
            events.keys = [str(records.partitions[0])] * len(events.keys)
        if self._event_filter:
            events.used &= self._event_filter(events)
