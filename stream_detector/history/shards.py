"""The pipelines of a replay: one for each shard that the live detector would have."""

from collections.abc import Callable
from itertools import chain

from stream_detector.arrays import Flags
from stream_detector.config import Settings, Threshold
from stream_detector.engine.engine import Engine
from stream_detector.engine.results import ScoredEvents
from stream_detector.events.diagnosis import Diagnosis
from stream_detector.events.extract import Events, Extractor
from stream_detector.events.table import Records
from stream_detector.pipeline import Mode, Pipeline, StepResult
from stream_detector.pipeline.ids import Source

EventFilter = Callable[[Records, Events], Flags]  # which events go on to the models


class Shards:
    """With `partitions`, each has a pipeline of its own, and a batch must keep to one of them."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        threshold: Threshold,
        partitions: int = 0,
        *,
        bands: bool = False,
        sieve: EventFilter | None = None,
    ) -> None:
        self.settings, self.threshold = settings, threshold
        self.diagnosis = Diagnosis(settings)
        self._extractor, self._sieve = Extractor(settings), sieve
        self._by_partition = bool(partitions)
        self._pipelines = [
            Pipeline(settings, source, partition=shard, shards=partitions or 1, bands=bands)
            for shard in (range(partitions) if partitions else [None])
        ]
        for engine in self.engines:
            engine.threshold = threshold

    @property
    def engines(self) -> list[Engine]:
        return [pipeline.engine for pipeline in self._pipelines]

    def process(self, records: Records, mode: Mode) -> StepResult:
        events = self._extractor.extract(records)
        self.diagnosis.observe(records, events)
        if self._by_partition and not self.settings.input.key:
            # Each partition has one model, which goes by the partition's number.
            events.keys = [str(records.partitions[0])] * len(events.keys)
        if self._sieve:
            events.used &= self._sieve(records, events)
        return self.pipeline_for(records).take(records, events, mode)

    def pipeline_for(self, records: Records) -> Pipeline:
        return self._pipelines[int(records.partitions[0]) if self._by_partition else 0]

    def end_training(self) -> None:
        for pipeline in self._pipelines:
            pipeline.end_training()

    def finish(self) -> StepResult:
        results = [pipeline.finish() for pipeline in self._pipelines]
        alerts = list(chain.from_iterable(result.alerts for result in results))
        return StepResult(ScoredEvents.join([result.scored for result in results]), alerts)
