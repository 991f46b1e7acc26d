"""Analysing objects on the workers of a dask.distributed cluster."""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import zstandard

from gfxflow.corpus.results import Extras, Result, analyser_id, pack, unpack
from gfxflow.corpus.worker import DIED, Workers
from gfxflow.errors import Error, missing_extra

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2
_LEAST_PATIENCE_SECONDS = 10
_TASKS_PER_THREAD = 4
_LEAST_TASKS = 16  # enough for an adaptive cluster to see demand
_MOST_BYTES_IN_FLIGHT = 1 << 30

_workers = Workers()


def _analyse_remotely(packed: bytes, timeout: float, extras: Extras, analyser: str) -> list[Result]:
    """The task. A child process does the work, since Dask cannot stop a task that runs."""
    if analyser != analyser_id():
        raise Error("a worker has another version of gfxflow; install the same one everywhere")
    return _workers.analyse(unpack(zstandard.decompress(packed)), timeout, extras)


def _release() -> None:
    _workers.release()


class Cluster:
    """`scheduler` is an address, or a client, which is left open. `jobs` caps the tasks."""

    def __init__(self, scheduler: Any, jobs: int | None, timeout: float, extras: Extras) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise missing_extra("scanning on a cluster", "cluster") from None
        self._own = not isinstance(scheduler, Client)
        if self._own:
            if not isinstance(scheduler, str):
                raise TypeError(f"a scheduler is an address or a Dask client, not {scheduler!r}")
            if not scheduler.strip():
                raise Error("the scheduler's address is empty")
            try:
                connect: Any = Client
                scheduler = connect(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except Exception as error:
                raise Error(f"{scheduler}: cannot reach a Dask scheduler: {_line(error)}") from None
        elif scheduler.status != "running":
            raise Error(f"the Dask client is {scheduler.status}")
        self._client, self._address = scheduler, scheduler.scheduler.address
        self._jobs, self._timeout, self._extras = jobs, timeout, extras
        self._running: dict[Any, tuple[list[str], int]] = {}
        self._bytes_in_flight = 0
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._threads, self._polled = 0, -float(_POLL_SECONDS)
        self._deserted_since: float | None = None

    def submit(self, batch: Mapping[str, bytes]) -> None:
        packed = zstandard.compress(pack([*batch.values()]), 1)
        try:
            with warnings.catch_warnings():
                # Data that is scattered instead would be lost with the worker that holds it.
                warnings.filterwarnings("ignore", "Sending large graph")
                task = (_analyse_remotely, packed, self._timeout, self._extras, analyser_id())
                future = self._client.submit(*task, pure=False)
        except Exception as error:
            raise self._failed(error) from None
        self._running[future] = list(batch), len(packed)
        self._bytes_in_flight += len(packed)
        future.add_done_callback(self._done.put)

    def collect(self, everything: bool = False) -> Iterator[dict[str, Result]]:
        while self._running and (everything or self._is_full() or not self._done.empty()):
            self._poll()
            try:
                future = self._done.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if (results := self._fetch(future)) is not None:
                hashes, size = self._running.pop(future)
                self._bytes_in_flight -= size
                future.release()
                yield dict(zip(hashes, results, strict=True))

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be gone
            if self._client.status == "running":
                self._client.cancel(list(self._running))
                self._client.run(_release, on_error="ignore", callback_timeout=_CONNECT_SECONDS)
        if self._own:
            with suppress(Exception):
                self._client.close()

    def _is_full(self) -> bool:
        room = self._jobs or max(_TASKS_PER_THREAD * self._threads, _LEAST_TASKS)
        return len(self._running) >= room or self._bytes_in_flight >= _MOST_BYTES_IN_FLIGHT

    def _fetch(self, future: Any) -> list[Result] | None:
        """A finished task's results; None if their worker was lost and they are being redone."""
        from distributed import KilledWorker

        try:
            results: list[Result] = future.result(timeout=_POLL_SECONDS)
        except TimeoutError:
            future.add_done_callback(self._done.put)
            return None
        except KilledWorker:
            return [DIED] * len(self._running[future][0])
        except Exception as error:
            raise self._failed(error) from None
        return results

    def _poll(self) -> None:
        """Follow the cluster's size, and give up on one that stays without workers."""
        now = time.monotonic()
        if now - self._polled < _POLL_SECONDS:
            return
        try:
            if self._client.status != "running":
                raise ConnectionError("the connection was lost")
            self._threads = sum(self._client.nthreads(callback_timeout=60).values())
        except Exception as error:
            raise self._failed(error) from None
        self._polled = now
        if self._threads:
            self._deserted_since = None
        elif self._deserted_since is None:
            self._deserted_since = now
            warnings.warn(f"{self._address}: waiting for the cluster to have workers", stacklevel=1)
        elif now - self._deserted_since > max(self._timeout, _LEAST_PATIENCE_SECONDS):
            raise Error(f"{self._address}: the cluster got no workers within the timeout")

    def _failed(self, error: Exception) -> Error:
        return Error(f"{self._address}: the cluster failed: {_line(error)}")


def _line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
