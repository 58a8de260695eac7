"""Values in, scores out: the baselines and the model that the settings name."""

from collections.abc import Callable

import numpy as np

from stream_detector.arrays import Floats, Ints
from stream_detector.config.model import ModelSettings
from stream_detector.models.base import Model
from stream_detector.models.baselines.base import Baseline
from stream_detector.models.baselines.scaling import RobustScaling, sample_size
from stream_detector.models.baselines.season import Season
from stream_detector.models.gaussian.model import GaussianModel
from stream_detector.models.gaussian.smooth import SmoothModel
from stream_detector.models.mixture.model import MixtureModel
from stream_detector.models.one_class.model import OneClassModel
from stream_detector.models.scores import Explain, Learning, Scores, Status
from stream_detector.state.table import KeyTable

MODELS: dict[str, Callable[[ModelSettings, int, KeyTable], Model]] = {
    "multivariate": GaussianModel,
    "independent": GaussianModel,
    "mixture": MixtureModel,
    "one-class": OneClassModel,
}


class Scorer:
    """Scores events and learns from them. All its state is in `table`."""

    def __init__(self, settings: ModelSettings, features: int, table: KeyTable) -> None:
        self._baselines: list[Baseline] = []
        if settings.season:
            self._baselines.append(Season(settings, features, table))
        if settings.scaling == "robust":
            self._baselines.append(RobustScaling(settings, features, table))
            warmup = settings.warmup_events(features)
            settings = settings.model_copy(update={"warmup": warmup - sample_size(warmup)})
        model = SmoothModel if settings.smooth else MODELS[settings.kind]
        self._model = model(settings, features, table)

    def update(
        self,
        rows: Ints,
        clocks: Floats,
        values: Floats,
        learning: Learning,
        explain: Explain,
        times: Floats,
    ) -> Scores:
        """Score each event, and then learn it.

        `rows` are the events' rows in the table, `clocks` their keys' monotone clocks and `times`
        their own times, both NaN where unknown. `values` are finite, or NaN where missing.
        """
        adjusted, undoings = values, []
        for baseline in self._baselines:
            adjusted, undo = baseline.adjust(rows, clocks, times, adjusted, learning)
            undoings.append(undo)
        scores = self._model.update(rows, clocks, adjusted, learning, explain)
        if not undoings:
            return scores
        held_back = np.flatnonzero(scores.status == Status.SKIPPED)
        scores.status[held_back[~np.isnan(values[held_back]).all(axis=1)]] = Status.WARMING
        why = scores.explanations
        for undo in reversed(undoings if len(why.positions) else []):
            parts = why.expected, why.low, why.high, why.average
            why.expected, why.low, why.high, why.average = (
                undo(why.positions, numbers) for numbers in parts
            )
        return scores
