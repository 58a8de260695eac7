"""A feature's `min` and `max`: past one, an event is flagged whatever the model makes of it."""

import numpy as np

from stream_detector.config import Settings
from stream_detector.engine.results import ScoredEvents
from stream_detector.models.combine import overlay
from stream_detector.models.scores import Explanations, Pattern, Status

SCORE = 100.0  # the least that such an event scores, so that it ranks among the worst


class Limits:
    """Flags the events that are past a limit, even while their keys warm up, and explains them."""

    def __init__(self, settings: Settings) -> None:
        features = settings.features.values()
        self._lows = np.array([-np.inf if f.min is None else f.min for f in features])
        self._highs = np.array([np.inf if f.max is None else f.max for f in features])
        self._applies = bool(np.isfinite([self._lows, self._highs]).any())

    def enforce(self, scored: ScoredEvents) -> None:
        if not self._applies:
            return
        past = (scored.values < self._lows) | (scored.values > self._highs)
        if not len(at := np.flatnonzero(past.any(axis=1))):
            return
        rows, past = scored.explained(at), past[at]
        # Whether the model's account is at hand depends on who asks, so it is left out.
        limit = np.where(past, rows["value"].clip(self._lows, self._highs), np.nan)
        rows["expected"], rows["average"], rows["slope"] = limit, np.nan, 0
        rows["low"] = np.where(np.isfinite(self._lows) & past, self._lows, np.nan)
        rows["high"] = np.where(np.isfinite(self._highs) & past, self._highs, np.nan)
        rows["share"] = past / past.sum(axis=1, keepdims=True)
        rows["alone"], rows["pattern"] = np.where(past, SCORE, 0), np.where(past, Pattern.LIMIT, 0)
        scored.codes[at], scored.flagged[at] = Status.SCORED, True
        scored.score[at] = np.fmax(scored.score[at], SCORE)
        scored.explanations = overlay(scored.explanations, Explanations(at, rows))
