"""A scan's progress bar, in a notebook or on a terminal. It is gone when the scan ends."""

import importlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gfxflow.corpus.scanning import Progress
from gfxflow.view.text import count

Show = Callable[[float, str], None]

_SECONDS_BETWEEN = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """Give a function that shows a scan's progress, or None where nobody watches."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    in_notebook = hasattr(shell, "kernel")
    if not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield None
        return
    with _notebook_bar() if in_notebook else _terminal_bar() as show:
        due = 0.0

        def report(progress: Progress) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _SECONDS_BETWEEN
                text = f"{count(progress.objects, 'object')}, {progress.analysed:,} analysed"
                text += f", {progress.resumed:,} resumed" if progress.resumed else ""
                show(progress.done_bytes / max(progress.total_bytes, 1), text)

        yield report


@contextmanager
def _notebook_bar() -> Iterator[Show]:
    display = importlib.import_module("IPython.display").display
    handle = display({"text/plain": "Scanning"}, raw=True, display_id=True)

    def show(done: float, text: str) -> None:
        bar = f'<progress value="{done:.3f}" style="width:20em;vertical-align:middle"></progress>'
        bundle = {"text/html": f"Scanning {bar} {text}", "text/plain": f"{done:.0%}: {text}"}
        handle.update(bundle, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar() -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    columns = (
        "Scanning",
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
