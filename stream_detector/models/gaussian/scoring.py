"""How unusual an event is for a Gaussian, and why."""

import math
from typing import NamedTuple

from stream_detector.arrays import Floats
from stream_detector.jit import Record, hot_step, step
from stream_detector.models.gaussian.state import Gaussian, Workspace
from stream_detector.models.numerics.basics import FINITE, SMALLEST, copy, fill
from stream_detector.models.numerics.factor import add_variance, drop, mahalanobis, solve, variance
from stream_detector.models.numerics.tails import TO_SCORE, log_beta_tail, log_tail, stretch_at
from stream_detector.models.scores import Explained, Status

_CONSTANT_SPREAD = 1e-3  # the standard deviation of a constant feature, relative to its value
_LOG_2PI = math.log(2 * math.pi)


class Test(NamedTuple):
    """`scale` times a squared distance is distributed as k/m · F(k, m)."""

    k: int  # the number of features judged
    m: float
    scale: float
    events: float  # the effective number behind the estimates
    factor: Floats


@hot_step
def least_variance(rules: Record, feature: Record) -> float:
    changes = feature.changing * feature.weight
    if changes > rules.least_changes and feature.changing >= rules.least_changing:
        least = rules.step_variance * feature.step * feature.step
    else:
        least = (_CONSTANT_SPREAD * feature.mean) ** 2
    return float(least + SMALLEST**2)


@hot_step
def event_status(rules: Record, model: Gaussian, x: Floats) -> Status:
    """SCORED if `x` has a feature that is warm, WARMING if it has another, and else SKIPPED."""
    status = Status.SKIPPED
    for j in range(len(x)):
        if not math.isnan(x[j]):
            if model.features[j].count >= warm_count(rules, model.key):
                return Status.SCORED
            status = Status.WARMING
    return status


@hot_step
def warm_count(rules: Record, key: Record) -> int:
    return int(rules.settled if key.restarted else rules.warmup)


@hot_step
def prepare(rules: Record, model: Gaussian, x: Floats, warm: bool, work: Workspace) -> Test:
    """Set up the test of the warm features of `x`; while there are none, of the settled ones."""
    key, k, floored = model.key, 0, False
    least_count = warm_count(rules, key) if warm else rules.settled
    weight, count, latest, root = math.inf, 2**31, 0.0, 0.0
    for j in range(len(x)):
        feature = model.features[j]
        work.root[j] = work.deviation[j] = 0.0
        if not math.isnan(x[j]) and feature.count >= least_count:
            k += 1
            if feature.weight != latest:  # usually they are all the same
                latest, root = feature.weight, math.sqrt(feature.weight)
                weight = min(weight, latest)
            count = min(count, feature.count)
            work.root[j], work.deviation[j] = root, x[j] - feature.mean
            work.floor[j] = least_variance(rules, feature) * feature.weight
            floored |= model.factor[j] < work.floor[j]
    factor = model.factor
    if k and (floored or k < len(x)):
        factor = take_marginal(factor, work.root, work.floor, work.marginal, work.spare)
    events = max(min(weight * key.weight / key.squared_weight, count - rules.unlearned), k + 2.0)
    m, scale = degrees_of_freedom(rules.full, k, events)
    return Test(k, m, scale, events, factor)


@step
def take_marginal(
    factor: Floats, used: Floats, floor: Floats, out: Floats, spare: Floats
) -> Floats:
    """The factor of the used features, with no pivot under its floor. The state keeps no floor."""
    copy(factor, out)
    for j in range(len(used)):
        if not used[j]:
            drop(out, j, spare)
        elif out[j] < floor[j]:
            add_variance(out, j, floor[j] - out[j], spare)
    return out


@hot_step
def degrees_of_freedom(full: bool, k: int, events: float) -> tuple[float, float]:
    """Hotelling's prediction law; for a diagonal, the F with the moments of a sum of k t²."""
    if full or events < 6:
        return events - k, 1 / (events + 1)
    m = 4 + (k + 2) * (events - 5) / 3
    return m, (events - 3) / ((events + 1) * (m - 2))


@hot_step
def measure(test: Test, deviation: Floats, work: Workspace) -> tuple[float, float, float]:
    """The squared distance under the 1/m covariance, its stretch (see `tails`), and log p."""
    if test.k == 0:
        return 0.0, 0.0, 0.0
    for j in range(len(deviation)):
        work.vector[j] = deviation[j] * work.root[j]
    distance = mahalanobis(test.factor, work.vector)
    if distance < FINITE:
        ratio = test.scale * distance
        stretch, y = math.log(1 + ratio), ratio / (1 + ratio)
    else:
        distance, stretch, y = FINITE, huge_stretch(test, deviation, work), 1.0
    return distance, stretch, log_beta_tail(stretch, y, test.k, test.m)


@step
def huge_stretch(test: Test, deviation: Floats, work: Workspace) -> float:
    unit = in_own_unit(deviation, work.root, work.vector)
    return math.log(test.scale * mahalanobis(test.factor, work.vector)) + 2 * math.log(unit)


@step
def in_own_unit(deviation: Floats, root: Floats, out: Floats) -> float:
    """Weigh a deviation in units of its largest entry, so that nothing overflows."""
    unit = SMALLEST
    for j in range(len(deviation)):
        unit = max(unit, abs(deviation[j]))
    for j in range(len(deviation)):
        out[j] = deviation[j] / unit * root[j]
    return unit


@hot_step
def log_density_at(test: Test, model: Gaussian, distance: float, work: Workspace) -> float:
    product, log_determinant = 1.0, 0.0
    for j in range(len(work.root)):
        if work.root[j]:
            spread = test.factor[j] / model.features[j].weight
            if 1e-100 < product * spread < 1e100:
                product *= spread
            else:
                log_determinant += math.log(spread)
    return -0.5 * (test.k * _LOG_2PI + log_determinant + math.log(product) + distance)


@step
def explain_event(
    test: Test, model: Gaussian, deviation: Floats, tail: float, work: Workspace, out: Explained
) -> None:
    """Describe each feature given the others. Its share is its term of the squared distance."""
    d, weighed, precision = len(deviation), work.vector, work.spare
    unit = in_own_unit(deviation, work.root, weighed)
    m = test.events - (test.k if len(test.factor) > d else 1)
    edge = stretch_at(math.log(tail), min(test.k, 1), m)
    width = math.sqrt(math.expm1(edge) * (test.events + 1))
    total = 0.0
    for j in range(d):
        out[j].expected = out[j].low = out[j].high = out[j].average = math.nan
        out[j].share = out[j].alone = 0.0
        if not work.root[j]:
            continue
        fill(precision, 0.0)
        precision[j] = 1.0
        solve(test.factor, precision)
        others = 0.0
        for i in range(d):
            others += precision[i] * weighed[i] if i != j else 0.0
        expected = model.features[j].mean - others / precision[j] / work.root[j] * unit
        expected = min(max(expected, -FINITE), FINITE)
        margin = width / math.sqrt(precision[j]) / work.root[j]
        out[j].expected, out[j].low, out[j].high = expected, expected - margin, expected + margin
        out[j].share = max(weighed[j] * (others + precision[j] * weighed[j]), 0.0) + 1e-300
        total += out[j].share
        spread = math.sqrt(variance(test.factor, d, j) * (test.events + 1)) / work.root[j]
        stretch = 2 * (math.log(math.hypot(spread, deviation[j])) - math.log(spread))
        out[j].alone = TO_SCORE * log_tail(stretch, min(test.k, 1), test.events - 1)
    for j in range(d):
        out[j].share /= total
