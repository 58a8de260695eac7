"""Time, threads and randomness for the live loop: all that a simulation has to replace."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

from stream_detector.errors import TryAgainError

T = TypeVar("T")
_Errands = SimpleQueue[Callable[[], None] | None]
_THREADS = {"recovery": 4}  # it mostly waits for the broker, once for each shard


class Runtime:
    def __init__(self) -> None:
        self._lanes: dict[str, ThreadPoolExecutor] = {}
        self._errands: _Errands | None = None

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

    def within(self, seconds: float, job: Callable[[], T]) -> T:
        """Run a job and wait, but not for ever: after an outage, some of librdkafka's calls do."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(job())
            except Exception as error:
                outcome.set_exception(error)

        # One thread serves until it hangs: each new one would keep a heap of its own.
        if self._errands is None:
            self._errands = SimpleQueue()
            threading.Thread(target=_serve, args=[self._errands], daemon=True).start()
        self._errands.put(run)
        try:
            return outcome.result(seconds)
        except TimeoutError:
            self._dismiss()
            raise TryAgainError(f"Kafka's client gave no answer in {seconds:.0f} s.") from None

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.shutdown(cancel_futures=True)
        self._dismiss()

    def _dismiss(self) -> None:
        if self._errands is not None:
            self._errands.put(None)
        self._errands = None


def _serve(errands: _Errands) -> None:
    while errand := errands.get():
        errand()
        del errand  # or its client would stay open until the next
