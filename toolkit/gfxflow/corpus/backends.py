"""Where objects are analysed. A backend is handed bytes, so it needs no access to the files."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Protocol

from gfxflow.corpus.results import Extras, Result
from gfxflow.corpus.worker import WAKE_SECONDS, Workers

_EARLY_WORKERS = 2


class Backend(Protocol):
    def submit(self, batch: Mapping[str, bytes]) -> None:
        """Hand one worker some objects, by sha256."""

    def collect(self, everything: bool = False) -> Iterator[dict[str, Result]]:
        """Yield the results of batches, until there is room for another or none is left."""

    def close(self) -> None: ...


class Local:
    """Processes of this machine. With several jobs, the next batch is read while all are busy."""

    def __init__(self, jobs: int | None, timeout: float, extras: Extras) -> None:
        self._jobs, self._timeout, self._extras = jobs or _cores(), timeout, extras
        self._workers = Workers()
        self._threads = ThreadPoolExecutor(self._jobs, "gfxflow-scan")
        self._running: dict[Future[list[Result]], list[str]] = {}
        self._done: SimpleQueue[Future[list[Result]]] = SimpleQueue()
        # Spare cores start workers while the first file is unpacked.
        for _ in range(_EARLY_WORKERS if self._jobs > 1 else 0):
            self._threads.submit(self._workers.warm_up)

    def submit(self, batch: Mapping[str, bytes]) -> None:
        future = self._threads.submit(
            self._workers.analyse, [*batch.values()], self._timeout, self._extras
        )
        self._running[future] = list(batch)
        future.add_done_callback(self._done.put)

    def collect(self, everything: bool = False) -> Iterator[dict[str, Result]]:
        most = 1 if everything or self._jobs == 1 else self._jobs + 1
        while len(self._running) >= most or not self._done.empty():
            try:
                future = self._done.get(timeout=WAKE_SECONDS)
            except Empty:
                continue
            yield dict(zip(self._running.pop(future), future.result(), strict=True))

    def close(self) -> None:
        self._workers.kill()
        self._threads.shutdown(cancel_futures=True)
        self._workers.release()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
