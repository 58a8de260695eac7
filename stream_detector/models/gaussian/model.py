"""The `multivariate` and `independent` models."""

from typing import Any

from numpy.typing import NDArray

from stream_detector.config.model import ModelSettings
from stream_detector.jit import loop, prefetch_row
from stream_detector.models.base import (
    is_learned,
    leave_unscored,
    report,
    run,
    start_explanation,
    unpack,
)
from stream_detector.models.gaussian import scoring
from stream_detector.models.gaussian.learning import clipping, learn, restart
from stream_detector.models.gaussian.state import (
    FEATURE,
    KEY,
    OUTLIER,
    OUTLIERS_LEARNED,
    Gaussian,
    divide_scratch,
    gaussian_rules,
    scratch,
)
from stream_detector.models.numerics.factor import factor_size
from stream_detector.models.pace import follow_episode, retention
from stream_detector.models.scores import Batch, Scores, Status
from stream_detector.state.table import Store

_FETCHED_AHEAD = 3  # events; with many keys, waiting for memory would cost more than the sums


class GaussianModel:
    """p is the chance that a new draw lies this far out, allowing for the error of the estimates.

    It is the false-alarm rate on Gaussian data, and too small on skewed or heavy-tailed data.
    """

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        full = settings.kind != "independent"
        self._rules, self._scratch = gaussian_rules(settings, features), scratch(features, full)
        self._state = state = store.scope("gaussian")
        state.declare("key", dtype=KEY)
        state.declare("features", features, dtype=FEATURE)
        state.declare("factor", factor_size(features, full))
        state.declare("debts", features if settings.shrinkage else 0)  # see Gaussian.pending

    def update(self, batch: Batch) -> Scores:
        return run(_update, batch, *self._arguments())

    def _arguments(self) -> list[NDArray[Any]]:
        arrays = self._state.arrays("key", "features", "factor", "debts")
        return [self._rules, self._scratch, *arrays]


@loop
def _update(packed: Any, state: Any) -> int:
    all_rules, space, keys, features, factors, pending = state
    batch, output = unpack(packed)
    rules, work, count = all_rules[0], divide_scratch(space, factors.shape[1]), 0
    for i in range(len(batch.rows)):
        row, clock, x = batch.rows[i], batch.clocks[i], batch.values[i]
        soon = batch.rows[min(i + _FETCHED_AHEAD, len(batch.rows) - 1)]
        prefetch_row(keys, soon)
        prefetch_row(features, soon)
        prefetch_row(factors, soon)
        model = Gaussian(keys[row], features[row], factors[row], pending[row])
        status = scoring.event_status(rules, model, x)
        warm = status == Status.SCORED
        test = scoring.prepare(rules, model, x, warm, work)
        distance, stretch, log_p = scoring.measure(test, work.deviation, work)
        if not warm:
            leave_unscored(output, i, status)
        elif report(batch, output, i, log_p, scoring.log_density_at(test, model, distance, work)):
            start_explanation(output, count, i)
            out = output.explained[count]
            scoring.explain_event(test, model, work.deviation, batch.explain.tail, work, out)
            count += 1

        if not is_learned(batch, status):
            continue
        outlier, clip = log_p < OUTLIER, 1.0
        if warm and follow_episode(rules, model.key, outlier, clock):
            restart(model)
            output.rebaselined[i] = True
            continue
        if rules.robust and log_p < rules.log_clip:
            if outlier and model.key.episode_outliers > OUTLIERS_LEARNED:
                continue
            clip = clipping(rules.log_clip, test, stretch)
        learn(rules, model, x, clip, retention(rules, model.key, clock), work)
    return count
