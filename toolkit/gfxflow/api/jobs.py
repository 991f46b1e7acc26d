"""Doing one piece of work on each of many code objects, here or on the scan's workers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from gfxflow.api.records import Records
from gfxflow.errors import Error

if TYPE_CHECKING:
    from concurrent.futures import Future

    from gfxflow.api.code_object import CodeObject

Result = TypeVar("Result")

_WAITING_PER_JOB = 2  # keeps the workers busy, and few objects unpacked


def each(
    work: Callable[[CodeObject], Result], objects: Iterable[CodeObject | Error], jobs: int = 1
) -> Generator[Result | Error, None, None]:
    """Yield each object's result or error, in order. For several jobs, ``work`` must pickle."""
    if jobs <= 1:
        yield from (_attempt(work, found) for found in objects)
        return
    from concurrent.futures import ThreadPoolExecutor, wait

    from gfxflow.corpus.worker import WAKE_SECONDS, Workers

    workers, threads = Workers(), ThreadPoolExecutor(jobs, "gfxflow-job")

    def remotely(found: CodeObject | Error) -> Result | Error:
        if isinstance(found, Error):
            return found
        try:
            result: Result | Error = workers.call(partial(_attempt, work, found))
        except Error as error:
            return Error(f"{found.source}: {error}")
        return result

    def oldest() -> Result | Error:
        while not waiting[0].done():
            wait([waiting[0]], WAKE_SECONDS)
        return waiting.popleft().result()

    waiting: deque[Future[Result | Error]] = deque()
    try:
        for found in objects:
            waiting.append(threads.submit(remotely, found))
            if len(waiting) > _WAITING_PER_JOB * jobs:
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        workers.kill()
        threads.shutdown(cancel_futures=True)
        workers.release()


def with_place(make: Callable[[CodeObject], Records], obj: CodeObject) -> Records:
    """Return an object's rows, each after its source and target."""
    (columns, rows), place = make(obj), {"source": obj.source, "target": obj.target}
    return Records([*place, *columns], [{**place, **row} for row in rows])


def _attempt(work: Callable[[CodeObject], Result], found: CodeObject | Error) -> Result | Error:
    try:
        return found if isinstance(found, Error) else work(found)
    except Error as error:
        return error
