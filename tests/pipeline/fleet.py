"""A fleet whose senders can be delayed, batched, stalled and given wrong clocks."""

import numpy as np
import pandas as pd

from stream_detector.events.table import Records, Table
from stream_detector.pipeline import End, Pipeline, Tick, TopicSource
from tests.pipeline.stream import T0, settings_of

MINUTE, HOUR = 60, 3600
WINDOWED = {
    "input__key": "host",
    "input__time": "t",
    "input__window": "1m",
    "input__features": ["n", "x"],
    "feature__n__aggregate": "count",
}


def fleet(seconds=3 * HOUR, hosts=20, gap=5, seed=0, regular=True, partitions=4):
    """A row for each event. `sent` and `arrives` are seconds from the start; `t` is its time."""
    random, frames = np.random.default_rng(seed), []
    for host in range(hosts):
        count = seconds // gap
        phases = gap * (np.arange(count) + random.random())
        sent = (phases if regular else np.sort(random.uniform(0, seconds, count))).round(3)
        columns = {"host": f"h{host}", "sent": sent, "t": T0 + sent, "arrives": sent}
        columns |= {"partition": host % partitions, "x": random.normal(100, 5, count)}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def hold_up(events, chosen, start, seconds):
    """What these senders send for a while comes only at its end."""
    held = chosen & events.arrives.between(start, start + seconds)
    events.loc[held, "arrives"] = start + seconds


def send_in_batches(events, chosen, seconds, phase=0):
    events.loc[chosen, "arrives"] = np.ceil((events.arrives - phase) / seconds) * seconds + phase


class Outcome:
    """What a detector makes of the events in order of arrival. If `live`, idle time is ticked."""

    def __init__(self, events, live=False, cuts=None, restart=False, idle=0, **settings):
        self.settings = settings_of(**WINDOWED | settings)
        self.pipeline = Pipeline(self.settings, TopicSource("t"))
        self.alerts, self.dropped, self.late_keys, self.skewed = [], 0, set(), {}
        self._windows, self._now = [], 0
        # What comes at one moment comes sender by sender, which is the hardest order.
        events = events.sort_values(["arrives", "host", "sent"]).reset_index(drop=True)
        self._arrivals = arrivals = events.arrives.to_numpy()
        pauses = np.flatnonzero(np.diff(arrivals) >= 10) + 1 if live else []
        starts = sorted({0, *pauses, *([] if cuts is None else cuts)})
        for start, end in zip(starts, [*starts[1:], len(events)], strict=True):
            self._idle(arrivals[start] - self._now if live and start else 0)
            self._apply(_records(events[start:end]), start)
            self._now = arrivals[end - 1]
            if restart:
                state = self.pipeline.engine.export()
                self.pipeline = Pipeline(self.settings, TopicSource("t"))
                self.pipeline.engine.restore(state)
        if idle:
            self._idle(idle)
        else:
            self._apply(End.INPUT)
        self.engine = self.pipeline.engine

    def windows(self, before=np.inf):
        """By host and start, in seconds from the fleet's start."""
        frame = pd.concat(self._windows).astype({"host": str})
        return frame[frame.start < before].set_index(["host", "start"]).sort_index()

    def told(self, *kinds):
        """The host of each alert, or of those of some kinds."""
        return [a["key"].get("host") for a in self.alerts if not kinds or a["kind"] in kinds]

    def _idle(self, seconds):
        for _ in range(int(seconds // 10)):
            self._now += 10
            self._apply(Tick(10))

    def _apply(self, step, first=None):
        result = self.pipeline.apply(step)
        for alert in result.alerts:
            at = self._now if first is None else self._arrivals[first + alert.notice.position]
            self.alerts.append(alert.fields | {"at": at})
        self.dropped += result.late
        self.late_keys |= set(result.late_keys)
        self.skewed |= result.skewed
        scored = result.scored
        columns = dict(zip(self.settings.input.features, scored.values.T, strict=True))
        hosts = np.array(scored.keys, object)
        self._windows.append(pd.DataFrame({"host": hosts, "start": scored.times - T0, **columns}))


def _records(events):
    columns = {"host": events.host.tolist(), "t": events.t.tolist(), "x": events.x.to_numpy()}
    return Records(Table.of(columns, len(events)), *np.array([events.partition, events.index]))


def true_windows(events, before):
    """The count and the mean of each host's minutes that have events."""
    start = (events.t // MINUTE * MINUTE - T0).rename("start")
    grouped = events[start < before].groupby(["host", start[start < before]]).x
    return pd.DataFrame({"n": grouped.size().astype(float), "x": grouped.mean()})
