"""All the settings, and what follows from several of them together."""

import hashlib
from typing import NamedTuple, Self

import orjson
from pydantic import Field, model_validator

from stream_detector.config.alerts import AlertSettings, ThresholdSettings
from stream_detector.config.feature import Aggregate, FeatureSettings
from stream_detector.config.input import SERIES_COUNT, SERIES_KIND, VALUE, InputSettings
from stream_detector.config.kafka import KafkaSettings
from stream_detector.config.metrics import MetricsSettings
from stream_detector.config.model import ModelSettings, gaussian_unless_named
from stream_detector.config.values import Condition, Section
from stream_detector.errors import UserError, did_you_mean


class Measure(NamedTuple):
    """One number taken from each event: a feature's own, or its divisor."""

    name: str
    field: str | None  # None: 1 for each record, to be counted
    where: tuple[Condition, ...]
    aggregate: Aggregate


class Settings(Section):
    """A whole settings file, checked and frozen."""

    kafka: KafkaSettings = KafkaSettings()
    input: InputSettings
    feature: dict[str, FeatureSettings] = Field(default_factory=dict)
    model: ModelSettings = ModelSettings()
    threshold: ThresholdSettings = ThresholdSettings()
    alerts: AlertSettings = AlertSettings()
    metrics: MetricsSettings = MetricsSettings()

    @model_validator(mode="before")
    @classmethod
    def _density_implies_a_gaussian(cls, tree: object) -> object:
        if not isinstance(tree, dict):
            return tree
        model, threshold = tree.get("model", {}), tree.get("threshold")
        by_density = isinstance(threshold, dict) and threshold.get("on") == "density"
        if by_density and isinstance(model, dict):
            return tree | {"model": gaussian_unless_named(model)}
        return tree

    @model_validator(mode="after")
    def _check(self) -> Self:
        used = [measure.name for measure in self.measures]
        for name, feature in self.feature.items():
            # A table left over after --features is harmless; one that is nearly a name is a typo.
            undefined = [other for other in used if other not in self.feature]
            if name not in used and (hint := did_you_mean(name, undefined, cutoff=0.85)):
                raise ValueError(f"[feature.{name}] is not named in input.features.{hint}")
            if name in used and feature.aggregate and not self.input.window:
                raise ValueError(f"feature.{name}.aggregate needs input.window")
            divisor = self.feature.get(feature.divide_by or "")
            if divisor and divisor.divide_by:
                raise ValueError(f"feature.{name}.divide_by names a feature that is itself a ratio")
        numbers = {each.field for each in self.measures if each.aggregate != "count"}
        if self.input.id and self.input.id in numbers:
            raise ValueError(f'input.id names "{self.input.id}", which is also a feature')
        if self.threshold.on == "density" and not self.model.has_density:
            raise ValueError(
                f'threshold.on = "density" does not go with kind = "{self.model.kind}"; '
                'remove it, or use "multivariate" or "independent"'
            )
        self.metrics.listed_keys(self.input.key)
        if self.alerts.topic and self.alerts.topic == self.input.topic:
            raise ValueError("alerts.topic is the input topic; alerts would be read as events")
        return self

    @property
    def features(self) -> dict[str, FeatureSettings]:
        """The features that are scored, in order."""
        return {name: self.feature.get(name, FeatureSettings()) for name in self.input.features}

    @property
    def measures(self) -> list[Measure]:
        """The numbers taken from each event: the features in order, any divisors, any kind."""
        features = self.features
        for feature in self.features.values():
            if (divisor := feature.divide_by) and divisor not in features:
                # A plain field is summed beside a sum or count, and averaged beside the rest.
                summed = feature.aggregate in ("sum", "count")
                plain = FeatureSettings(aggregate="sum" if summed else None)
                features[divisor] = self.feature.get(divisor, plain)
        if self.takes_means:
            features[SERIES_COUNT] = FeatureSettings(aggregate=features[VALUE].aggregate)
        if self.finds_counters:
            features[SERIES_KIND] = FeatureSettings(aggregate="max")
        return [
            Measure(
                name,
                feature.field or (None if feature.aggregate == "count" else name),
                feature.where,
                feature.aggregate or "mean",
            )
            for name, feature in features.items()
        ]

    @property
    def finds_counters(self) -> bool:
        """Whether each series is taken as a counter's rate or as it is, whichever suits it."""
        if not self.input.values:
            return False
        value = self.features[VALUE]
        is_derived = value.transform in ("rate", "diff") or value.divide_by
        return not is_derived and value.aggregate not in ("count", "sum")

    @property
    def takes_means(self) -> bool:
        """Whether a series may be a running sum and count, of which each interval has a mean."""
        return self.finds_counters and self.input.format == "otlp"

    @property
    def excuses_deviations(self) -> bool:
        """Whether `direction` or `min_change` says that some deviations do not matter."""
        return any(f.direction != "both" or any(f.min_change) for f in self.features.values())

    @property
    def minds_absence(self) -> bool:
        """Whether it matters that a key sends nothing: with a window, or a silence."""
        return bool(self.input.window or self.alerts.silence)

    @property
    def topic(self) -> str:
        if self.input.topic is None:
            raise UserError("input.topic is not set. Name the topic there, or with --topic.")
        return self.input.topic

    @property
    def group(self) -> str:
        """The consumer group, which is also the detector's name."""
        return self.kafka.group or ".".join(filter(None, ["stream-detector", self.input.topic]))

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.group}.dead-letters"

    @property
    def alerts_topic(self) -> str:
        return self.alerts.topic or f"{self.topic}.alerts"

    @property
    def fingerprint(self) -> str:
        """Names the settings that shape state: equal fingerprints can share a snapshot."""
        source = self.input
        shape = [
            [source.where, source.key, source.time, source.window, source.grace_seconds],
            [source.time_unit, source.date_order, source.by_partition, self.measures],
            [[feature.divide_by, feature.transform] for feature in self.features.values()],
            self.model.shaping_state,
        ]
        if source.reshapes:
            series = [source.values, source.metric, source.counters, source.gauges]
            shape.append([source.events, source.ignore, series])
        if source.time_of_day:
            shape.append([source.time_of_day])
        return _digest(shape)

    @property
    def alerting_fingerprint(self) -> str:
        """Names the other settings on which it depends what an ε catches."""
        excuses = [[feature.direction, feature.min_change] for feature in self.features.values()]
        return _digest([excuses, self.alerts.persist])


def _digest(values: object) -> str:
    text = orjson.dumps(values, default=list, option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()[:12]
