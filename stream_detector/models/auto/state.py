"""What `auto` keeps for each key, and what it notes of each value of the event in hand."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Floats
from stream_detector.jit import Record, step
from stream_detector.models.auto import bars
from stream_detector.models.auto.profile import PROFILE_FEATURE_FIELDS, PROFILE_KEY_FIELDS, SLOTS
from stream_detector.models.auto.routines import ROUTINE_FIELDS
from stream_detector.models.auto.spans import SPAN_FIELDS

KEY = np.dtype(
    [
        ("events", np.int64),
        ("energy", np.float64),  # the features' mean, averaged over the last few events
        ("top", np.float64),  # the most that any one value has put into that
        ("drift_peak", np.float32),  # in this block
        ("drift_record", np.float32),
        ("drift_inverse", np.float32),  # of the bar that a drift must clear
        ("run", np.int16),  # rises while the energy is high, and soon falls
        ("alarmed", np.bool_),
        ("since_break", np.int16),  # events since the relation's guard fired, from 1; or 0
        *SPAN_FIELDS,
        *PROFILE_KEY_FIELDS,
        *ROUTINE_FIELDS,
    ]
)
FEATURE = np.dtype(
    [
        ("last", np.float64),
        ("before_last", np.float64),
        ("lowest", np.float64),  # with `highest`, its records, which close in very slowly
        ("highest", np.float64),
        ("drift", np.float64),  # the slow forecast's recent mean error
        ("drift_square", np.float64),  # the usual square of that
        ("anchor", np.float64),  # how far above the slow forecast it was, before it went `away`
        ("seen", np.int32),  # values
        ("age", np.int32),  # values learned since it last started afresh
        ("energy", np.float32),  # averaged over the last few values
        ("heat", np.float32),  # the share of the last `hold` for which it has been astray
        ("break_weight", np.float32),  # of its error, in the relation that broke last
        ("repeats", np.float32),  # of the last value
        ("longest", np.float32),  # run of repeats
        ("away", np.int32),  # values since a large error from which it has not come back; or 0
        ("leaning", np.int32),  # values for which the middle forecast has been clear of the slow
        ("jumped", np.bool_),  # that error came at once
        ("fractional", np.bool_),
        ("seasonal", np.bool_),  # its forecasts have started on the profile
        *PROFILE_FEATURE_FIELDS,
    ]
)
# Each guard is a ratio, which calls for an alert when it is over 1.
READING = np.dtype(
    [
        ("scored", np.bool_),
        ("z", np.float64),  # the error of the forecast that is usually best, in usual errors
        ("slack", np.float64),  # the variance of that which is only rounding
        ("error", np.float64),  # of the same forecast
        ("square", np.float64),
        ("slow_error", np.float64),
        ("anchor", np.float64),  # the feature's, before this value was learned
        ("slow_square", np.float64),
        ("lean", np.float64),  # the middle forecast, less the slow one
        ("energy", np.float64),  # a weighted mean of the three forecasts' z²
        ("lasting", np.float64),  # the same, or its average before this value if that is less
        ("spike", np.float64),  # with the next three, the guards
        ("record", np.float64),
        ("drift2", np.float64),  # a square, and not yet divided by its bar
        ("stuck", np.float64),
    ],
    align=True,
)


class KeyModel(NamedTuple):
    """One key's part of the model's arrays."""

    key: Record
    features: NDArray[Any]
    forecasts: NDArray[Any]  # three for each feature
    bars: NDArray[Any]  # one for each feature's spikes, and then one for the relation
    profile: NDArray[Any]  # a row for each slot
    factor: Floats


@step
def start(model: KeyModel, widening: float) -> None:
    features = len(model.features)
    for j in range(features):
        model.factor[j] = 1.0
        bars.start(model.bars[j], 0.0)
        for slot in range(SLOTS):
            model.profile[slot, j] = math.nan
    bars.start(model.bars[features], widening)
