"""Running a command on each code object that the options select."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from gfxflow.api.records import Records
from gfxflow.cli.output import BAD_INPUT, warn
from gfxflow.errors import Error

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject

Result = TypeVar("Result")


class Selection:
    """The objects of a source. One that fails is reported, and the others are still worked on."""

    def __init__(self, source: str, target: str | None, function: str | None) -> None:
        from gfxflow.api.binary import Binary

        self.binary = Binary(source, target)
        self.function = function
        self.status = 0
        """`BAD_INPUT` once an object has failed: no answer is whole without it."""

    def map(self, work: Callable[[CodeObject], Result]) -> Iterator[Result]:
        """Yield each object's result. If there is none at all, the last error is raised."""
        held: Error | None = None
        succeeded = False
        for found in self.binary._select(self.function):
            if held:
                warn(str(held))
                held = None
            try:
                if isinstance(found, Error):
                    raise found
                result = work(found)
            except Error as error:
                held, self.status = error, BAD_INPUT
            else:
                succeeded = True
                yield result
        if held and not succeeded:
            raise held
        if held:
            warn(str(held))


def gathered(selection: Selection, make: Callable[[CodeObject], Records]) -> Records:
    """Return the rows of all the selected objects, each after its source and target."""
    found = list(selection.map(lambda obj: (obj.source, obj.target, make(obj))))
    rows = [{"source": s, "target": t, **row} for s, t, records in found for row in records.rows]
    return Records(["source", "target", *found[0][2].columns], rows)
