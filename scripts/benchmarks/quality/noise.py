"""Whether ε is a false-alarm rate: incidents on simulated data that has no faults."""

import numpy as np
from scipy.signal import lfilter

from scripts.benchmarks.contest import header, row
from scripts.benchmarks.quality.study import Candidate, Study

_EVENTS = 1_000_000
_EPSILON = 1e-5


def print_false_incidents(study: Study) -> None:
    white = np.random.default_rng(0).normal(size=(_EVENTS, 1))
    streams = {
        "Gaussian noise": white,
        "Autocorrelated, 0.95": lfilter([1], [1, -0.95], white, axis=0),
        "Log-normal": np.exp(white),
    }
    header("False incidents in 100,000 events at ε = 10⁻⁵", "Model", *streams)
    for candidate in study.candidates(Candidate.named("multivariate").having(smooth=20)):
        at_epsilon = candidate.having(epsilon=_EPSILON)
        rates = (at_epsilon.run(values).opens.mean() / _EPSILON for values in streams.values())
        row(candidate.title, *(f"{rate:,.{int(rate < 10)}f}" for rate in rates))
