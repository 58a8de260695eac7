"""Time, threads and randomness for the live loop: all that a simulation has to replace."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

from stream_detector.errors import TryAgainError

T = TypeVar("T")
_Calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
_THREADS = {"recovery": 4}  # it mostly waits for the broker, once for each shard


class StuckError(TryAgainError):
    """A call has not returned, so its client must not be used again."""


class Runtime:
    """The real clock, and named pools of threads, which docs/architecture.md lists."""

    def __init__(self) -> None:
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._calls: _Calls | None = None

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def unique(self) -> str:
        return secrets.token_hex(8)

    def spawn(self, pool: str, job: Callable[[], T]) -> Future[T]:
        """Run a job in the background. The jobs of one pool start in order."""
        if pool not in self._pools:
            self._pools[pool] = ThreadPoolExecutor(_THREADS.get(pool, 1), pool)
        return self._pools[pool].submit(job)

    def within(self, seconds: float, job: Callable[[], T]) -> T:
        """Run a job and wait, but not for ever: after an outage, some of librdkafka's calls do."""
        outcome: Future[T] = Future()
        # One thread serves until it hangs: each new one would keep a heap of its own.
        if self._calls is None:
            self._calls = SimpleQueue()
            threading.Thread(target=_serve, args=[self._calls], daemon=True).start()
        self._calls.put((job, outcome))
        try:
            return outcome.result(seconds)
        except TimeoutError:
            self._end_call_thread()
            raise StuckError(f"Kafka's client gave no answer in {seconds:.0f} s.") from None

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
        self._end_call_thread()

    def _end_call_thread(self) -> None:
        if self._calls is not None:
            self._calls.put(None)
        self._calls = None


def _serve(calls: _Calls) -> None:
    while call := calls.get():
        job, outcome = call
        try:
            outcome.set_result(job())
        except Exception as error:
            outcome.set_exception(error)
        del call, job, outcome  # or its client would stay open until the next
