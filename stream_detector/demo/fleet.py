"""Web hosts whose CPU and latency follow their request rate, until a fault is planted."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

KEY, TIME = "host", "ts"
FEATURES = ("requests", "cpu", "latency_ms", "memory")


class FaultKind(StrEnum):
    """What goes wrong on a host."""

    SPIKE = "latency spike"
    SHIFT = "level shift in memory"
    DECOUPLED = "broken correlation of cpu and requests"


class Fault(NamedTuple):
    """A fault to plant."""

    kind: FaultKind
    host: str
    rounds: range  # in each round, every host reports once


class Fleet:
    """Makes the events of a number of hosts, the same for the same seed."""

    def __init__(self, hosts: int = 12, seed: int = 0) -> None:
        self.hosts = [f"web-{number}" for number in range(1, hosts + 1)]
        self._random = np.random.default_rng(seed)
        self._usual_requests = self._random.uniform(300, 900, hosts)
        self._usual_memory = self._random.uniform(40, 60, hosts)

    def report(
        self, round_: int, seconds: float, faults: Iterable[Fault]
    ) -> list[dict[str, object]]:
        """One event from each host."""
        load, *noise = self._random.normal(size=(4, len(self.hosts)))
        cpu_load = load.copy()
        extra_latency, extra_memory = np.zeros((2, len(self.hosts)))
        for kind, host, rounds in faults:
            if round_ not in rounds:
                continue
            i = self.hosts.index(host)
            if kind is FaultKind.SPIKE:
                extra_latency[i] = 100
            elif kind is FaultKind.SHIFT:
                extra_memory[i] = 15
            else:  # each is ordinary by itself
                load[i], cpu_load[i] = -1.5 + 0.2 * load[i], 1.5 + 0.2 * load[i]
        columns = (
            self._usual_requests * (1 + 0.12 * load),
            45 + 8 * cpu_load + 1.5 * noise[0],
            105 + 4 * load + 6 * noise[1] + extra_latency,
            self._usual_memory + 1.2 * noise[2] + extra_memory,
        )
        return [
            {KEY: host, TIME: round(seconds * 1000), **dict(zip(FEATURES, values, strict=True))}
            for host, values in zip(self.hosts, np.round(columns, 1).T.tolist(), strict=True)
        ]
