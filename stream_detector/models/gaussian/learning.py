"""How a Gaussian learns an event: Welford's update with forgetting, for each feature's weight."""

import math

from stream_detector.arrays import Floats
from stream_detector.jit import Record, hot_step, step
from stream_detector.models.gaussian.scoring import Test, least_variance, take_marginal
from stream_detector.models.gaussian.state import Gaussian, Workspace
from stream_detector.models.numerics import factor
from stream_detector.models.numerics.basics import LARGEST, bounded, fill
from stream_detector.models.numerics.tails import stretch_at
from stream_detector.models.pace import end_episode

# Of the events in a row that lack a feature:
_GUESSED = 50  # in this many it is guessed from the others, and then it is left as it is
_GUESSES_WEIGHED = 1  # this many add to its weight; more would outweigh a rare feature's values
_ROUNDING = 1e-13  # a relative change under this is no change
_MOST, _LEAST = 1e38, 1e-37  # what a float32 holds


@step
def clipping(log_p: float, test: Test, stretch: float) -> float:
    """The factor that pulls an outlier in to the distance whose tail is p."""
    limit = stretch_at(log_p, test.k, test.m)
    return math.exp((limit - stretch) / 2) * math.sqrt(math.expm1(-limit) / math.expm1(-stretch))


@hot_step
def learn(
    rules: Record, model: Gaussian, x: Floats, clip: float, kept: float, work: Workspace
) -> None:
    """Learn `x`, after `prepare`. Judged features are pulled in by `clip`, the rest by range."""
    d, lacking, clipped = len(x), False, False
    for j in range(d):
        feature, value = model.features[j], x[j]
        if math.isnan(value):
            work.innovation[j] = math.nan
            feature.absent = min(feature.absent + 1, _GUESSED + 1)
            lacking = True
            continue
        if work.root[j]:
            work.innovation[j], clipped = bounded(clip * work.deviation[j]), True
        else:
            work.innovation[j] = early_innovation(rules, feature, bounded(value))
        note_value(feature, value, kept)
    guesses = impute(rules, model, work) if lacking else 0
    weight = gain = spread = 0.0
    for j in range(d):
        feature, innovation = model.features[j], work.innovation[j]
        model.factor[j] *= kept
        if math.isnan(innovation):  # a feature ages only when it is learned
            factor.rescale(model.factor, d, j, 1 / math.sqrt(kept))
            work.vector[j] = 0.0
            continue
        if feature.absent > _GUESSES_WEIGHED:
            factor.rescale(model.factor, d, j, math.sqrt((1 - 1 / feature.weight) / kept))
        else:
            feature.weight = kept * feature.weight + 1
        if feature.weight != weight:  # usually they are all the same
            weight, gain = feature.weight, 1 / feature.weight
            spread = math.sqrt(1 - gain)
        feature.mean = feature.mean + gain * innovation
        work.vector[j] = innovation * spread
    boost = rules.clip_boost if clipped else 1.0
    if rules.shrinkage:
        shrink(rules.shrinkage * boost, model, kept, work)
    factor.rank_one_update(model.factor, work.vector, (1 - rules.shrinkage) * boost)
    for guess in range(guesses):
        factor.add_outer(model.factor, work.matrix[guess], 1.0)
    model.key.weight = kept * model.key.weight + 1
    model.key.squared_weight = kept * kept * model.key.squared_weight + 1


@step
def shrink(share: float, model: Gaussian, kept: float, work: Workspace) -> None:
    """Give `share` of an update to the diagonal alone, one feature at each event in turn."""
    for j in range(len(model.pending)):
        model.pending[j] = kept * model.pending[j] + share * work.vector[j] ** 2
    turn = model.key.turn = (model.key.turn + 1) % len(model.pending)
    factor.add_variance(model.factor, turn, model.pending[turn], work.spare)
    model.pending[turn] = 0.0


@hot_step
def note_value(feature: Record, value: float, kept: float) -> None:
    """Follow how often, and by how little, a feature changes. Its floor comes from these."""
    change = abs(value - feature.last)
    changed = (feature.count > 0) & (change > _ROUNDING * abs(value))
    if changed & ((change < feature.step) | (feature.step == 0)):
        feature.step = min(max(change, _LEAST), _MOST)
    feature.changing += (changed - feature.changing) / (kept * feature.weight + 1)
    feature.last, feature.absent = value, 0
    feature.count = min(feature.count + 1, 2**31 - 1)


@step
def early_innovation(rules: Record, feature: Record, value: float) -> float:
    """The deviation to learn while no covariance can tell a wild value: at most twice the reach."""
    deviation: float = value - feature.mean
    if not rules.robust:
        return deviation
    size = min(max(abs(deviation), _LEAST), _MOST) if deviation and feature.count else 0.0
    if feature.count < rules.unlearned:
        feature.mean = value
        if size:  # a small step after a wild one takes the reach back
            feature.reach = min(max(feature.reach, size), 20 * size)
        return math.nan
    if rules.unlearned < 2:
        return deviation
    limit = 2.0 * feature.reach
    feature.reach = max(feature.reach, min(size, limit)) if limit else size
    return math.copysign(limit, deviation) if size > limit else deviation


@step
def impute(rules: Record, model: Gaussian, work: Workspace) -> int:
    """A step of expectation-maximisation, for features that are missing only briefly.

    Their innovations become their conditional means. Returns how many rows of `work.matrix` have
    outer products that sum to their conditional covariance.
    """
    d, judged, guessed = len(work.root), 0, 0
    for j in range(d):
        feature = model.features[j]
        judged += work.root[j] > 0
        if 0 < feature.absent <= _GUESSED and feature.count >= rules.settled:
            work.root[j] = math.sqrt(feature.weight)
            work.floor[j] = least_variance(rules, feature) * feature.weight
            guessed += 1
    if not (rules.full and judged and guessed):
        return 0
    take_marginal(model.factor, work.root, work.floor, work.marginal, work.spare)
    guessed = 0
    for j in range(d):
        if work.root[j] and model.features[j].absent:
            row = work.matrix[guessed]
            fill(row, 0.0)
            row[j] = 1.0
            factor.solve(work.marginal, row)
            scale = 1 / math.sqrt(row[j])
            factor.multiply(model.factor, row)
            for i in range(d):
                missing = work.root[i] and model.features[i].absent
                row[i] = row[i] * scale / work.root[i] if missing else 0.0
            factor.drop(work.marginal, j, work.spare)
            guessed += 1
    for j in range(d):
        present = work.root[j] and not model.features[j].absent
        work.vector[j] = work.innovation[j] * work.root[j] if present else 0.0
    factor.solve(work.marginal, work.vector)
    factor.multiply(model.factor, work.vector)
    for j in range(d):
        if work.root[j] and model.features[j].absent:
            guess = work.vector[j] / work.root[j]
            work.innovation[j] = guess if abs(guess) < LARGEST else 0.0
    return guessed


@step
def restart(model: Gaussian) -> None:
    """Forget everything, except that the short warm-up now applies."""
    end_episode(model.key)
    model.key.weight = model.key.squared_weight = 0.0
    model.key.restarted = True
    fill(model.factor, 0.0)
    fill(model.pending, 0.0)
    for j in range(len(model.features)):
        feature = model.features[j]
        feature.mean = feature.weight = feature.step = feature.changing = feature.reach = 0.0
        feature.count = 0
