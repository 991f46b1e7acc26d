"""Analysing objects in a child process, which may die or be stopped without harm to the scan.

The child is a fresh interpreter. Unlike `multiprocessing`, that is safe beside a notebook's
threads, does not run the caller's script again, and is allowed inside a Dask worker.
"""

import gc
import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import IO, Any

from gfxflow.corpus.results import NO_EXTRAS, Extras, Result, mishap, pack, unpack
from gfxflow.corpus.schema import Cause
from gfxflow.errors import Error

DIED = mishap(Cause.WORKER_DIED, "the worker died while analysing it")
TIMED_OUT = mishap(Cause.TIMEOUT, "the analysis did not end within the timeout")

# Python misses a Ctrl-C that comes just as a wait begins, until that wait ends.
# So the main thread waits for a worker in steps of this length.
WAKE_SECONDS = 0.2

_LENGTH = struct.Struct("<Q")
_CALL = b"call"
_PIPE_SIZE = 1 << 20
_START_ATTEMPTS = 3
_START_SECONDS = 300
_FULL_COLLECTION_EVERY = 64
_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each object's memory back to the system, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
    "from gfxflow.corpus.worker import serve; serve()"
)


class Workers:
    """Child processes, started as they are needed: one for each thread that asks at a time."""

    def __init__(self) -> None:
        self._idle: list[_Child] = []
        self._all: set[_Child] = set()
        self._lock = threading.Lock()
        self._killed = False

    def analyse(
        self, objects: Sequence[bytes], timeout: float, extras: Extras = NO_EXTRAS
    ) -> list[Result]:
        """If several objects together cost a child its life, each is tried by itself."""
        child = self._take()
        began = time.monotonic()
        reply = child.ask([pack(extras), *objects], timeout)
        late = time.monotonic() - began >= timeout
        if reply is None or late:
            self._retire(child)
        else:
            self._rest(child)
            return [Result(*result) for result in unpack(reply)]
        if len(objects) > 1:
            return [self.analyse([data], timeout, extras)[0] for data in objects]
        return [TIMED_OUT if late else DIED]

    def call(self, task: Callable[[], Any]) -> Any:
        """Return what a task, which must pickle, returns in a child."""
        child = self._take()
        reply = child.ask([_CALL, pickle.dumps(task)], threading.TIMEOUT_MAX)
        if reply is None:
            raise Error(f"the worker died: {self._retire(child) or 'it was killed'}")
        self._rest(child)
        return pickle.loads(reply)

    def warm_up(self) -> None:
        """Have a child ready."""
        self._rest(self._take())

    def release(self) -> None:
        """End the children that have no work."""
        with self._lock:
            idle, self._idle = self._idle, []
        for child in idle:
            self._retire(child)

    def kill(self) -> None:
        """End every child, and start no more."""
        with self._lock:
            self._killed = True
            for child in self._all:
                child.process.kill()

    def _take(self) -> "_Child":
        with self._lock:
            child = self._idle.pop() if self._idle else None
        if child:
            if child.process.poll() is None:
                return child
            self._retire(child)
        for _ in range(_START_ATTEMPTS):
            with self._lock:
                if self._killed:
                    raise Error("the scan was stopped")
                self._all.add(child := _Child())
            if child.ask((), _START_SECONDS) is not None:
                return child
            complaint = self._retire(child)
        raise Error(f"cannot start a worker process: {complaint or 'it was killed'}")

    def _rest(self, child: "_Child") -> None:
        with self._lock:
            self._idle.append(child)

    def _retire(self, child: "_Child") -> str:
        with self._lock:
            self._all.discard(child)
        return child.close()


class _Child:
    def __init__(self) -> None:
        path = json.dumps([os.path.abspath(folder) for folder in sys.path])
        try:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env={**_SETTINGS, **os.environ},
            )
        except OSError as error:
            raise Error(f"cannot start a worker process: {error.strerror}") from None
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # a user may have only so many large pipes
                for pipe in filter(None, (self.process.stdin, self.process.stdout)):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)

    def ask(self, question: Sequence[bytes], timeout: float) -> bytes | None:
        """Send some messages, and return the next message; None if the child ends first."""
        assert self.process.stdin and self.process.stdout
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self.process.kill)
        timer.daemon = True
        timer.start()
        try:
            if question:
                _send(self.process.stdin, *question, b"")
            return _receive(self.process.stdout)
        except OSError:
            return None
        finally:
            timer.cancel()

    def close(self) -> str:
        """End the process, and return its last complaint."""
        with suppress(OSError), self.process:
            self.process.kill()
        self.process.wait()
        with self._errors as errors:
            errors.seek(0)
            return errors.read().decode(errors="replace").strip().rpartition("\n")[2]


def _send(stream: IO[bytes], *messages: bytes) -> None:
    for message in messages:
        stream.write(_LENGTH.pack(len(message)))
        stream.write(message)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes | None:
    header = stream.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(header)
    message = stream.read(length)
    return message if len(message) == length else None


def serve() -> None:
    """The child's side: answer each question with results.

    A question is the `Extras`, then the objects, then an empty message. One that
    starts with `_CALL` has a pickled task instead.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    gc.disable()
    from gfxflow.corpus.analysis import analyse, prepare

    gc.freeze()
    _send(replies, b"")
    asked = threading.Event()
    threading.Thread(target=prepare, args=(asked.is_set,), daemon=True).start()
    served = 0
    while question := list(takewhile(bool, iter(partial(_receive, sys.stdin.buffer), None))):
        asked.set()
        if question[0] == _CALL:
            reply = pickle.dumps(pickle.loads(question[1])())
        else:
            reply = pack(analyse(question[1:], Extras(*unpack(question[0]))))
        question.clear()
        served += 1
        # All that one analysis made is in the youngest generation.
        gc.collect(0 if served % _FULL_COLLECTION_EVERY else 2)
        _send(replies, reply)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
