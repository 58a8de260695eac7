"""The `multivariate` and `independent` models."""

import math
from typing import Any

from numpy.typing import NDArray

from stream_detector.arrays import Codes, Flags, Floats, Ints
from stream_detector.config.model import ModelSettings
from stream_detector.engine.keys import KeyTable
from stream_detector.engine.models.base import ALWAYS, NEVER, SCORED, SKIPPED, WARMING, run
from stream_detector.engine.models.compiled import hot_step, loop
from stream_detector.engine.models.factor import factor_size
from stream_detector.engine.models.gaussian.learning import clipping, learn, restart
from stream_detector.engine.models.gaussian.scoring import (
    explain_event,
    log_density_at,
    measure,
    prepare,
)
from stream_detector.engine.models.gaussian.state import (
    FEATURE,
    KEY,
    Gaussian,
    divide_scratch,
    gaussian_rules,
    scratch,
)
from stream_detector.engine.models.pace import follow_episode, retention
from stream_detector.engine.models.tails import TO_SCORE, log_tail
from stream_detector.engine.scores import Explain, Learning, Scores

_OUTLIERS_LEARNED = 3  # in one episode


class GaussianModel:
    """p is the chance that a new draw lies this far out, allowing for the error of the estimates.

    It is the false-alarm rate on Gaussian data, and too small on skewed or heavy-tailed data.
    """

    def __init__(self, settings: ModelSettings, features: int, table: KeyTable) -> None:
        full = settings.kind != "independent"
        self._table = table
        self._rules, self._scratch = gaussian_rules(settings, features), scratch(features, full)
        table.declare("gaussian.key", dtype=KEY)
        table.declare("gaussian.features", features, dtype=FEATURE)
        table.declare("gaussian.factor", factor_size(features, full))

    def update(
        self, rows: Ints, clocks: Floats, values: Floats, learning: Learning, explain: Explain
    ) -> Scores:
        table = self._table
        arrays = table["gaussian.key"], table["gaussian.features"], table["gaussian.factor"]
        state = self._rules, self._scratch, *arrays
        return run(_update, state, rows, clocks, values, learning, explain)


@hot_step
def _most_seen(model: Gaussian, x: Floats) -> int:
    """The count of the best known feature in `x`, or -1 when all are missing."""
    most = -1
    for j in range(len(x)):
        if not math.isnan(x[j]):
            most = max(most, model.features[j].count)
    return most


@loop
def _update(
    all_rules: NDArray[Any],
    space: Floats,
    keys: NDArray[Any],
    features: NDArray[Any],
    factors: Floats,
    rows: Ints,
    clocks: Floats,
    values: Floats,
    learning: int,
    score_above: float,
    log_density_below: float,
    log_outside: float,
    status: Codes,
    score: Floats,
    log_density: Floats,
    rebaselined: Flags,
    positions: Ints,
    explained: Floats,
) -> int:
    rules, work, count = all_rules[0], divide_scratch(space, factors.shape[1]), 0
    for i in range(len(rows)):
        model, x = Gaussian(keys[rows[i]], features[rows[i]], factors[rows[i]]), values[i]
        seen, needed = _most_seen(model, x), rules.settled if model.key.restarted else rules.warmup
        warm = seen >= needed
        status[i] = SCORED if warm else WARMING if seen >= 0 else SKIPPED
        score[i] = log_density[i] = math.nan
        if seen < 0:
            continue
        test = prepare(rules, model, x, needed if warm else rules.settled, work)
        distance = stretch = log_p = 0.0
        if test.k:
            distance, stretch = measure(test, work.deviation, work)
            log_p = log_tail(stretch, test.k, test.m)
        if warm:
            score[i] = TO_SCORE * log_p + 0.0
            log_density[i] = log_density_at(test, model, distance, work)
            if score[i] > score_above or log_density[i] < log_density_below:
                explain_event(test, model, work.deviation, log_outside, work, explained[count])
                positions[count] = i
                count += 1

        if learning == NEVER or (warm and learning != ALWAYS):
            continue
        outlier, clip = log_p < rules.log_clip, 1.0
        if warm and follow_episode(rules, model.key, outlier, clocks[i]):
            restart(model)
            rebaselined[i] = True
            continue
        if outlier and rules.robust:
            if model.key.episode_outliers > _OUTLIERS_LEARNED:
                continue
            clip = clipping(rules.log_clip, test, stretch)
        learn(rules, model, x, clip, retention(rules, model.key, clocks[i]), work)
    return count
