"""`smooth`: a Gaussian for sensors that wander, and whose faults are small and lasting."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.config.model import ModelSettings
from stream_detector.jit import Record, hot_step, loop, step
from stream_detector.models.base import leave_unscored, report, run, start_explanation, unpack
from stream_detector.models.gaussian import scoring
from stream_detector.models.gaussian.learning import clipping, learn, restart
from stream_detector.models.gaussian.model import GaussianModel
from stream_detector.models.gaussian.state import OUTLIER, Gaussian, Workspace, divide_scratch
from stream_detector.models.numerics.basics import bounded
from stream_detector.models.pace import CALM, end_episode, follow_episode, retention
from stream_detector.models.scores import Batch, Explained, Learning, Scores, Status
from stream_detector.state.table import Store

# Shares of recent events that are outliers by themselves.
_SOME = 0.15  # past this they are not learned
_MOST = 0.5  # past this the change is too large to adapt to, so the key restarts at `hold`

_TRAIL = np.dtype([(name, np.float64) for name in ("variance", "covariance", "last", "average")])
_WATCH = np.dtype(
    [
        ("outlying", np.float64),
        ("adapting", np.int64),  # for this many more events, a shift is learned
    ]
)


class SmoothModel(GaussianModel):
    """Scores what the previous event does not predict, and a moving average of that.

    The prediction is an autoregression of order one for each feature, and the average is a
    multivariate EWMA chart. p is a false-alarm rate only where that autoregression is true.
    """

    def __init__(self, settings: ModelSettings, features: int, store: Store) -> None:
        super().__init__(settings, features, store)
        self._gain, self._vectors = 1 / (settings.smooth or 1), np.zeros((2, features))
        self._own = store.scope("smooth")
        self._own.declare("watch", dtype=_WATCH)
        self._own.declare("trails", features, dtype=_TRAIL)

    def update(self, batch: Batch) -> Scores:
        watches, trails = self._own.arrays("watch", "trails")
        return run(_update, batch, *self._arguments(), watches, trails, self._vectors, self._gain)


@hot_step
def _remove_prediction(trails: NDArray[Any], predicted: Floats, work: Workspace) -> None:
    for j in range(len(trails)):
        trail, predicted[j] = trails[j], 0.0
        if work.root[j] and trail.variance > 0:
            predicted[j] = min(max(trail.covariance / trail.variance, -1.0), 1.0) * trail.last
        work.deviation[j] -= predicted[j]


@hot_step
def _learn_trails(
    trails: NDArray[Any], model: Gaussian, predicted: Floats, work: Workspace
) -> None:
    """After `learn`, whose innovations lack the predicted part."""
    for j in range(len(trails)):
        trail, feature, deviation = trails[j], model.features[j], predicted[j] + work.innovation[j]
        if feature.absent or feature.weight <= 1:
            continue
        gain = 1 / feature.weight
        feature.mean += gain * predicted[j]
        trail.variance += gain * (deviation * deviation - trail.variance)
        trail.covariance += gain * (deviation * trail.last - trail.covariance)
        trail.last = deviation


@hot_step
def _has_lasted(
    rules: Record, model: Gaussian, watch: Record, outlier: bool, shifted: bool, clock: float
) -> bool:
    """Whether a change has now lasted for `hold`. A small one is then learned until it is gone."""
    watch.outlying += (outlier - watch.outlying) / CALM
    if watch.adapting:
        watch.adapting = CALM if shifted else watch.adapting - 1
    changed = watch.outlying > _MOST or (shifted and not watch.adapting)
    if not follow_episode(rules, model.key, changed, clock):
        return False
    end_episode(model.key)
    watch.adapting = CALM
    return True


@step
def _restate(
    model: Gaussian, predicted: Floats, shift: Floats, boost: float, lasting: bool, out: Explained
) -> None:
    """Put the prediction back. For a lasting shift, the range is that of the average."""
    for j in range(len(predicted)):
        mean, narrowing = model.features[j].mean, boost if lasting else 1
        out[j].expected = mean + predicted[j] + (out[j].expected - mean) / narrowing
        out[j].low = mean + predicted[j] + (out[j].low - mean) / narrowing
        out[j].high = mean + predicted[j] + (out[j].high - mean) / narrowing
        if lasting and not math.isnan(out[j].expected):
            out[j].average = mean + predicted[j] + shift[j] / boost


@step
def _forget(watch: Record, trails: NDArray[Any]) -> None:
    watch.outlying = watch.adapting = 0
    for j in range(len(trails)):
        trails[j].variance = trails[j].covariance = trails[j].last = trails[j].average = 0.0


@loop
def _update(packed: Any, state: Any) -> int:
    all_rules, space, keys, features, factors, pending, watches, all_trails, vectors, gain = state
    batch, output = unpack(packed)
    rules, work, count = all_rules[0], divide_scratch(space, factors.shape[1]), 0
    predicted, shift = vectors[0], vectors[1]
    for i in range(len(batch.rows)):
        row, clock, x = batch.rows[i], batch.clocks[i], batch.values[i]
        model = Gaussian(keys[row], features[row], factors[row], pending[row])
        watch, trails, status = watches[row], all_trails[row], scoring.event_status(rules, model, x)
        warm = status == Status.SCORED
        test = scoring.prepare(rules, model, x, warm, work)
        _remove_prediction(trails, predicted, work)
        distance, stretch, log_p = scoring.measure(test, work.deviation, work)
        clips = rules.robust and log_p < rules.log_clip
        clip = clipping(rules.log_clip, test, stretch) if clips else 1.0
        # This gives the average the variance of one event, error of the mean included.
        boost = math.sqrt((test.events + 1) / (test.events * gain / (2 - gain) + 1))
        for j in range(len(x)):
            shift[j] = 0.0
            if warm and work.root[j]:
                step_to = bounded(clip * work.deviation[j]) - trails[j].average
                shift[j] = boost * (trails[j].average + gain * step_to)
        shift_log_p = scoring.measure(test, shift, work)[2]
        either = min(log_p, shift_log_p) + math.log(2)
        if not warm:
            leave_unscored(output, i, status)
        elif report(batch, output, i, either, scoring.log_density_at(test, model, distance, work)):
            start_explanation(output, count, i)
            out, lasting = output.explained[count], shift_log_p < min(log_p, OUTLIER)
            deviation = shift if lasting else work.deviation
            scoring.explain_event(test, model, deviation, batch.explain.tail, work, out)
            _restate(model, predicted, shift, boost, lasting, out)
            count += 1

        if batch.learning == Learning.NEVER or status == Status.SKIPPED:
            continue
        outlier, shifted, teaches = log_p < OUTLIER, shift_log_p < OUTLIER, not warm
        if warm and batch.learning == Learning.ALWAYS:
            output.rebaselined[i] = _has_lasted(rules, model, watch, outlier, shifted, clock)
            if output.rebaselined[i] and watch.outlying > _MOST:
                restart(model)
                _forget(watch, trails)
                continue
            suspect = (shifted and not watch.adapting) or (outlier and watch.outlying > _SOME)
            teaches = not (rules.robust and suspect)
        if teaches:
            kept = retention(rules, model.key, clock)
            if shifted and watch.adapting:
                kept = min(kept, 1 - 1 / rules.warmup)
            learn(rules, model, x, clip, kept, work)
            _learn_trails(trails, model, predicted, work)
        for j in range(len(x)):
            if work.root[j] and not math.isnan(x[j]):
                trails[j].average = shift[j] / boost
                trails[j].last = predicted[j] + bounded(clip * work.deviation[j])
    return count
