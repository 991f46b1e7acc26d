"""Keeps Python's search for cycles away from analyses that pile up millions of live objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    if not gc.isenabled():  # and another thread may be about to enable it
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
