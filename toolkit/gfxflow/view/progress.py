"""A progress bar, in a notebook or on a terminal. It is gone when the work ends."""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

from gfxflow.view.text import count

if TYPE_CHECKING:
    from gfxflow.corpus.scanning import Progress

Item = TypeVar("Item")
Show = Callable[[float, str], None]

_SECONDS_BETWEEN = 0.1
_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """Give a function that shows a scan's progress, or None where nobody watches."""
    if (bar := _bar("Scanning")) is None:
        yield None
        return
    with bar as show:
        due = 0.0

        def report(progress: Progress) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _SECONDS_BETWEEN
                text = f"{count(progress.objects, 'object')}, {progress.analysed:,} analysed"
                text += f", {progress.resumed:,} resumed" if progress.resumed else ""
                show(progress.done_bytes / max(progress.total_bytes, 1), text)

        yield report


def tracked(items: Iterable[Item], total: int | None, noun: str) -> Iterator[Item]:
    """Yield the items, with a bar once they have proved slow to come."""
    bar, show, due = _bar("Reading"), None, time.monotonic() + _QUIET_SECONDS
    with ExitStack() as stack:
        for done, item in enumerate(items, 1):
            if bar and time.monotonic() >= due and done != total:
                due, show = time.monotonic() + _SECONDS_BETWEEN, show or stack.enter_context(bar)
                text = f"{done:,} of {count(total, noun)}" if total else count(done, noun)
                show(done / total if total else 0, text)
            yield item


def _bar(title: str) -> AbstractContextManager[Show] | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _notebook_bar(title)
    return _terminal_bar(title) if sys.stderr and sys.stderr.isatty() else None


@contextmanager
def _notebook_bar(title: str) -> Iterator[Show]:
    display = importlib.import_module("IPython.display").display
    handle = display({"text/plain": title}, raw=True, display_id=True)

    def show(done: float, text: str) -> None:
        bar = f'<progress value="{done:.3f}" style="width:20em;vertical-align:middle"></progress>'
        bundle = {"text/html": f"{title} {bar} {text}", "text/plain": f"{done:.0%}: {text}"}
        handle.update(bundle, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(title: str) -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    columns = (
        title,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        "{task.description}",
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        # At its total, rich would stop the clock while the last objects are still analysed.
        yield lambda done, text: bar.update(task, completed=min(done, 0.99), description=text)
