"""Values in, scores out: the model that the settings name."""

from stream_detector.arrays import Floats, Ints
from stream_detector.config.model import ModelSettings
from stream_detector.engine.keys import KeyTable
from stream_detector.engine.models.gaussian.model import GaussianModel
from stream_detector.engine.scores import Explain, Learning, Scores


class Scorer:
    """Scores events and learns from them. All its state is in `table`."""

    def __init__(self, settings: ModelSettings, features: int, table: KeyTable) -> None:
        self._model = GaussianModel(settings, features, table)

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
        return self._model.update(rows, clocks, values, learning, explain)
