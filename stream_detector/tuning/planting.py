"""Plants faults in the replayed models, to learn how strict an ε may be and still catch them."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_detector.arrays import Flags, Floats, Ints
from stream_detector.config import Settings
from stream_detector.engine import Engine, ScoredEvents
from stream_detector.history.shards import Shards
from stream_detector.state.table import KeyTable

PLAIN_DEVIATIONS = 25  # half of 50, which must be caught though no spread is known exactly
UNUSUAL = 5.0  # the score past which the default ε flags an event

_SIZES = PLAIN_DEVIATIONS, 35, 50
_KEYS, _VALUES, _FEATURES = 64, 512, 8  # at most: keys sampled, values a key, faults a key a round
_ROUNDS, _GROWTH = 12, 1.15  # rounds at this spacing cover the last four fifths of any history
_HELD = 200_000  # values that wait to be sorted by key, which costs much for a few
_CALM = 3.0  # a key with a higher score is already excited, and would overrate a fault
_RANGE_DEVIATIONS = 3.0  # from the expected value to either end of the expected range
_DECILES_DEVIATIONS = 2.563  # from the first decile of a Gaussian to the last
_PAST_MIN_CHANGE = 1.25


class _Entries(NamedTuple):
    """Some events of the sampled keys."""

    numbers: Ints  # of their keys
    times: Floats
    values: Floats
    ordinary: Flags


@dataclass(slots=True)
class _SampledKey:
    """A key's latest event, and an even sample of all its ordinary values."""

    name: str
    time: float
    latest: Floats
    values: Floats
    seen: int = 0
    stride: int = 1

    def add(self, values: Floats) -> None:
        self.values = np.vstack([self.values, values[-self.seen % self.stride :: self.stride]])
        self.seen += len(values)
        while len(self.values) > _VALUES:
            self.values, self.stride = self.values[::2].copy(), 2 * self.stride

    def spread(self) -> Floats:
        """Each feature's standard deviation, from its deciles. NaN where they are equal."""
        ordered = np.sort(self.values, axis=0)  # missing values go last
        if not len(ordered):
            return np.full(len(self.latest), np.nan)
        counts, features = np.isfinite(ordered).sum(axis=0), np.arange(len(self.latest))
        width = ordered[counts - 1 - counts // 10, features] - ordered[counts // 10, features]
        return np.where(width > 0, width / _DECILES_DEVIATIONS, np.nan)


class Planted(NamedTuple):
    """The level of each fault that its model found unusual. Any other is no test of ε."""

    replayed: Floats  # in the models as history left them
    young: Floats  # in models that have just warmed up, whose tails are wider


class _YoungModels:
    """New models for the sampled keys. Each learns ordinary events only until it has warmed up."""

    def __init__(self, settings: Settings) -> None:
        self.engine = Engine(settings)
        self.warm: dict[str, _SampledKey] = {}  # each with the last event that it learned
        self._warmup = settings.model.warmup_events(len(settings.input.features))
        self._learned: Counter[str] = Counter()

    def teach(self, key: _SampledKey, times: Floats, values: Floats) -> None:
        while len(times) and key.name not in self.warm:
            # A season or missing values make a warm-up longer. It is overshot by a tenth at most.
            learned = self._learned[key.name]
            step = min(len(times), max(self._warmup - learned, learned // 10) + 1)
            if self.engine.teach(key.name, times[:step], values[:step]):
                time, latest = float(times[step - 1]), values[step - 1].copy()
                self.warm[key.name] = replace(key, time=time, latest=latest)
            self._learned[key.name] += step
            times, values = times[step:], values[step:]


class FaultPlanter:
    """Follows a sample of the keys through a replay, and now and then tries faults on them.

    A fault moves one feature PLAIN_DEVIATIONS from what the model expects, for `alerts.persist`
    events, or up to 50 if it takes that for the model to notice. A deviation is the model's own or
    that of the key's ordinary values, whichever is less, so a model that an outage has widened
    does not pass for a sensitive one. No ε has a say in any of this, and the models are left as
    they were.
    """

    def __init__(self, shards: Shards, names: KeyTable) -> None:
        """`names` numbers the keys from 0, as they first come."""
        self._shards, self._names, settings = shards, names, shards.settings
        self._on, self._persist = settings.threshold.on, settings.alerts.persist
        features = settings.features.values()
        self._signs = np.array([-1 if each.direction == "down" else 1 for each in features])
        self._absolute, self._relative = np.array([each.min_change for each in features]).T
        self._keys: dict[int, _SampledKey] = {}  # those whose number is a multiple of `_stride`
        self._stride = 1
        self._held: list[_Entries] = []
        self._held_values = 0
        self._events = self._planted_at = self._turn = 0
        self._rounds: deque[Floats] = deque(maxlen=_ROUNDS)
        self._young = _YoungModels(settings)

    def add(self, scored: ScoredEvents, positions: Ints, numbers: Ints) -> None:
        """Take the entries at `positions`, given the numbers of their keys."""
        while len(self._names) > _KEYS * self._stride:
            self._stride *= 2
        sampled = np.flatnonzero((numbers & (self._stride - 1)) == 0)
        at = positions[sampled]
        columns = scored.times[at], scored.values.take(at, axis=0), scored.score[at] <= UNUSUAL
        self._held.append(entries := _Entries(numbers[sampled], *columns))
        self._held_values += max(100, entries.values.size)  # an empty batch takes room too
        if self._held_values > _HELD:
            self._sort_held()
        self._events += len(numbers)
        if self._events > _GROWTH * self._planted_at:
            self._plant_round()

    def finish(self) -> Planted:
        if self._events > self._planted_at:
            self._plant_round()
        keys = list(self._young.warm.values())
        young = self._plant(self._young.engine, keys) if keys else []
        return Planted(*(np.concatenate([np.empty(0), *each]) for each in (self._rounds, young)))

    def _sort_held(self) -> None:
        """Give each sampled key its entries."""
        self._keys = {n: key for n, key in self._keys.items() if n % self._stride == 0}
        if not self._held:
            return
        numbers, times, values, ordinary = map(np.concatenate, zip(*self._held, strict=True))
        self._held, self._held_values = [], 0
        for number in range(0, len(self._names), self._stride):
            if len(at := np.flatnonzero(numbers == number)):
                (name,) = self._names.keys_at(np.array([number]))
                time, latest = float(times[at[-1]]), values[at[-1]].copy()
                new = _SampledKey(name, time, latest, np.empty((0, len(latest))))
                key = self._keys.setdefault(number, new)
                key.time, key.latest = time, latest
                at = at[ordinary[at]]
                key.add(own := values.take(at, axis=0))
                self._young.teach(key, times[at], own)

    def _plant_round(self) -> None:
        self._sort_held()
        self._planted_at, levels = self._events, [np.empty(0)]
        for engine in self._shards.engines:
            if keys := [key for key in self._keys.values() if key.name in engine.keys]:
                levels += self._plant(engine, keys)
        self._turn += _FEATURES
        if len(planted := np.concatenate(levels)):
            self._rounds.append(planted)

    def _plant(self, engine: Engine, keys: Sequence[_SampledKey]) -> list[Floats]:
        names, times = [key.name for key in keys], np.array([key.time for key in keys])
        latest = np.array([key.latest for key in keys])
        (control,) = engine.rehearse(names, times, latest)
        spreads = np.array([key.spread() for key in keys])
        faults = [self._faulty_values(control, spreads, size) for size in _SIZES]
        each, width, levels = np.arange(len(keys)), latest.shape[1], []
        for turn in range(self._turn, self._turn + min(width, _FEATURES)):
            at, unnoticed = (each, (each + turn) % width), control.score < _CALM
            for faulty in faults:
                if not (tried := unnoticed & np.isfinite(faulty[at])).any():
                    break
                values = latest.copy()
                values[at] = np.where(tried, faulty[at], latest[at])
                run = engine.rehearse(names, times, values, self._persist)
                noticed = tried & (np.min([event.score for event in run], axis=0) > UNUSUAL)
                levels.append(np.min([event.levels(self._on) for event in run], axis=0)[noticed])
                unnoticed &= ~noticed
        return levels

    def _faulty_values(self, control: ScoredEvents, spreads: Floats, deviations: int) -> Floats:
        """For each key and feature, in users' units. NaN where the feature is missing."""
        why = control.explained()
        with np.errstate(over="ignore", invalid="ignore"):
            reach = np.abs(np.where(self._signs > 0, why["high"], why["low"]) - why["expected"])
            size = deviations * np.fmin(reach / _RANGE_DEVIATIONS, spreads)
            least = self._absolute + self._relative * np.abs(why["expected"])
            values: Floats = why["expected"] + self._signs * np.fmax(size, _PAST_MIN_CHANGE * least)
        return values
