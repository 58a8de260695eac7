"""The demo's story: which faults are planted when, and which of them were caught."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from stream_detector.demo.embedded_run import TimedEvent
from stream_detector.demo.fleet import FEATURES, KEY, TIME, Fault, FaultKind, Fleet

ROUNDS = 700
_ROUND_SECONDS = 10
FAULTS = (
    Fault(FaultKind.SPIKE, "web-7", range(220, 221)),
    Fault(FaultKind.DECOUPLED, "web-3", range(340, 360)),
    Fault(FaultKind.SHIFT, "web-11", range(460, ROUNDS)),
)
SETTINGS = {
    "input.key": KEY,
    "input.time": TIME,
    "input.features": FEATURES,
    "alerts.mode": "incidents",
}


class Scenario:
    """The fleet's events with `FAULTS` planted, and a check of the alerts against them."""

    def __init__(self) -> None:
        self.fleet = Fleet()
        self._began = round(time.time()) - ROUNDS * _ROUND_SECONDS

    def events(self, seconds: float) -> Iterator[TimedEvent]:
        """About two hours of the fleet's life, sped up to take `seconds`."""
        for round_ in range(ROUNDS):
            for event in self.fleet.report(round_, self._began + round_ * _ROUND_SECONDS, FAULTS):
                yield TimedEvent(seconds * round_ / ROUNDS, orjson.dumps(event))

    def verdict(self, alerts: Sequence[dict[str, Any]]) -> Iterator[str]:
        opened = [a for a in alerts if a["kind"] == "anomaly" and a["incident"]["opens"]]
        endings = {a["incident"]["id"]: a["reason"] for a in alerts if a["kind"] == "resolved"}
        caught = 0
        for kind, host, rounds in FAULTS:
            hits = [a for a in opened if a["key"][KEY] == host and self._round_of(a) in rounds]
            if not hits:
                yield f"  MISSED  {kind} on {host}"
                continue
            opened = [alert for alert in opened if alert not in hits]
            caught += 1
            event = self._round_of(hits[0]) - rounds.start + 1
            ending = endings.get(hits[0]["incident"]["id"], "still open")
            yield f"  caught  {kind} on {host}, at its event {event}; {ending}"
        yield f"Caught {caught} of {len(FAULTS)} planted faults. False alarms: {len(opened)}."

    def _round_of(self, alert: dict[str, Any]) -> int:
        return int(alert["source"]["offset"]) // len(self.fleet.hosts)
