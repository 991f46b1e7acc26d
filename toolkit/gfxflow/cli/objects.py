"""Running a command on each code object that the options select."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import click

from gfxflow.api.jobs import with_place
from gfxflow.api.records import Records
from gfxflow.cli.output import BAD_INPUT, warn
from gfxflow.errors import Error

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.function import Function

Result = TypeVar("Result")

jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1024),
    default=1,
    metavar="N",
    help="Work on N code objects at a time, in processes of their own.",
)
lds = click.option(
    "--lds",
    type=click.IntRange(0, (1 << 32) - 1),
    metavar="BYTES",
    help="The LDS that a launch adds. By default, what Triton's JSON beside the file says.",
)


class Selection:
    """The objects of a source. One that fails is reported, and the others are still worked on."""

    def __init__(
        self, source: str, target: str | None, function: str | None, jobs: int = 1
    ) -> None:
        from gfxflow.api.binary import Binary

        self.binary = Binary(source, target)
        self.function = function
        self._jobs = jobs
        self.done = 0
        self.failures: list[str] = []
        self.status = 0
        """`BAD_INPUT` once an object has failed: no answer is whole without it."""

    def map(self, work: Callable[[CodeObject], Result], prints: bool = False) -> Iterator[Result]:
        """Yield each object's result. If there is none at all, the last error is raised.

        With several jobs, ``work`` and its results must pickle. ``prints`` says that results go to
        standard output as they come, which on a terminal would run into a progress bar.
        """
        held: Error | None = None
        progress = not (prints and sys.stdout.isatty())
        with closing(self.binary._each(work, self.function, self._jobs, progress)) as results:
            for result in results:
                if held:
                    warn(str(held))
                    held = None
                if isinstance(result, Error):
                    held, self.status = result, BAD_INPUT
                    self.failures.append(str(result))
                else:
                    self.done += 1
                    yield result
        if not self.done:
            raise held or self.binary._refusal("holds no code object to work on")
        if held:
            warn(str(held))

    def require(self, found: int, noun: str) -> None:
        """Keep a gate from passing because the source gave it nothing to judge."""
        if not found:
            warn(f"{self.binary.source}: holds no {noun}, so the gate has nothing to judge")
            self.status = BAD_INPUT


def gathered(selection: Selection, make: Callable[[CodeObject], Records]) -> Records:
    """Return the rows of all the selected objects, each after its source and target."""
    found = list(selection.map(partial(with_place, make)))
    return Records(found[0].columns, [row for records in found for row in records.rows])


def one_function(obj: CodeObject, wanted: str | int | None) -> Function:
    """It need not be named if the object has no other."""
    from gfxflow.api.selection import function_choices

    if wanted is None:
        if len(functions := obj._layout.functions) != 1:
            choices = function_choices(functions)
            raise obj._refusal(f"choose a --function from {choices}" if choices else "no function")
        wanted = functions[0].address
    return obj.function(wanted)
