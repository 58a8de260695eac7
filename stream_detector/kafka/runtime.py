"""Time, threads and randomness for the live loop: all that a simulation has to replace."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_THREADS = {"recovery": 4}  # it mostly waits for the broker, once for each shard


class Runtime:
    def __init__(self) -> None:
        self._lanes: dict[str, ThreadPoolExecutor] = {}

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def unique(self) -> str:
        return secrets.token_hex(8)

    def spawn(self, lane: str, job: Callable[[], T]) -> Future[T]:
        """Run a job in the background. The jobs of one lane start in order."""
        if lane not in self._lanes:
            self._lanes[lane] = ThreadPoolExecutor(_THREADS.get(lane, 1), lane)
        return self._lanes[lane].submit(job)

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.shutdown(cancel_futures=True)
