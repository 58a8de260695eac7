"""Schedules in which copies with other settings come and go, while someone changes ε."""

from collections import Counter
from copy import deepcopy

import orjson

from stream_detector.config import build_settings
from stream_detector.errors import UserError
from stream_detector.kafka.control.admin import ThresholdAdmin
from stream_detector.kafka.control.thresholds import Basis
from stream_detector.tuning import control
from tests.live.simulation.fake_kafka import Clients, FakeCluster
from tests.live.simulation.world import EVENTS, Copy, World

STRAYS = {
    "another ε": ("threshold", {"epsilon": 0.05}),
    "another model": ("model", {"warmup": 6}),
    "a typo": ("input", {"features": "aa"}),
}


class Stray(Copy):
    def __init__(self, world, kind):
        tree, (section, values) = deepcopy(world.tree), STRAYS[kind]
        tree[section] |= values
        super().__init__(world, build_settings(tree))
        self.kind = kind

    def step(self):
        try:
            super().step()
        except UserError:
            assert self.kind == "a typo"
            self.world.seen["a refusal"] += 1
            self.loop.close()
            self.dead = True

    def _check_progress(self):
        if self.kind != "a typo":
            super()._check_progress()


class StrayWorld(World):
    """Now and then it lets things settle, and holds `threshold show` to the running shards."""

    SIGHTS = ("a refusal", "a stray at work", "two settings", "a tuned ε that outlived a stray")

    def __init__(self, seed, points):
        super().__init__(seed, points)
        self.has_one_model = seed % 3 == 0
        self.seen = Counter()
        self._commands = []  # each ε that was set and not rolled back; None if that is unsure
        self._told = {}  # for each copy, the last ε that was set while it ran
        self._had_stray = False

    def connect(self, settings):
        return FakeCluster(Clients(self.broker, self.random, lambda point: None, None))

    def run(self):
        while self.sent < EVENTS:
            self.play(1)
            if self.random.random() < 0.03:
                self._settle()
        for stray in self._strays():
            stray.stop()
        super().run()
        self._settle()
        if self._commands is not None:
            (use,) = self._show()["in_use"]
            assert use["log10_epsilon"] == [-1, *self._commands][-1]
            self.seen["a tuned ε that outlived a stray"] += self._had_stray and bool(self._commands)
        return self

    def change_epsilon(self):
        history = ThresholdAdmin(self.connect(self.settings), self.settings).history
        own = Basis.of(self.settings)
        was_used = any(getattr(record, "basis", None) == own for record in history.records)
        is_set = self.random.random() < 0.75
        reaches = was_used and any(map(own.shares_model, history.in_use))
        if not (reaches if is_set else own in history.in_use):  # it may be for a stray alone
            if self.random.random() < 0.7:
                return
            self._commands = None
        self._told.clear()
        if is_set:
            log10_epsilon = -0.5 - self.random.random()
            control.set_threshold(log10_epsilon, self.settings, None)
            self._told = {each: log10_epsilon for each in self.copies if each.started}
            if self._commands is not None:
                self._commands.append(log10_epsilon)
        elif history.last_change():
            control.roll_back(self.settings)
            if self._commands is not None:
                self._commands.pop()

    def _disturb(self):
        super()._disturb()
        if self.random.random() < 0.06 and len(self.copies) < 4:
            kind = "another ε" if self.has_one_model else self.random.choice(list(STRAYS))
            self.add(Stray(self, kind))
        elif self._strays() and self.random.random() < 0.1:
            self.random.choice(self._strays()).stop()

    def _strays(self):
        return [c for c in self.copies if isinstance(c, Stray) and not (c.dead or c.frozen)]

    def _show(self):
        return orjson.loads(control.show_history(self.settings, json=True))

    def _settle(self):
        faults, self.faults_left = self.faults_left, 0
        self.play(30, calm=True)
        self.time += 60
        self.play(30, calm=True)
        self.faults_left, in_use = faults, self._show()["in_use"]
        self.seen["two settings"] += len(in_use) > 1
        shown = {shard: use for use in in_use for shard in use["shards"]}
        for each in self.copies:
            is_stray = isinstance(each, Stray)
            if each.dead or (is_stray and each.kind == "a typo"):
                continue
            for shard in each.loop.session.running:
                if len(shard.engine.keys) > 3:
                    use, threshold = shown[shard.id or 0], shard.engine.threshold
                    assert use["model"] == each.settings.fingerprint
                    assert (use["log10_epsilon"], use["on"], use["version"]) == threshold
                    assert self._told.get(each, threshold[0]) == threshold[0]
                    self.seen["a stray at work"] += is_stray
                    self._had_stray |= is_stray
        typo = build_settings(self.tree | {"input": self.tree["input"] | {"features": "aa"}})
        assert typo.fingerprint not in {use["model"] for use in in_use}
