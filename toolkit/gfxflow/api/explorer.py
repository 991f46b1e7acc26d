"""The interactive view of a code object."""

from __future__ import annotations

import os
from concurrent.futures import wait
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gfxflow.api.function import Function
from gfxflow.api.function_search import FunctionSearch
from gfxflow.api.parts import WHOLE, FunctionPart
from gfxflow.api.selection import is_address, parse_address
from gfxflow.api.views import NO_SHADING, FunctionViews
from gfxflow.errors import Error, missing_extra
from gfxflow.view import explorer, svg
from gfxflow.view.layout import place
from gfxflow.view.picture import Picture
from gfxflow.view.text import shorten

try:
    import anywidget
    import traitlets
except ImportError:
    raise missing_extra("the explorer", "lab") from None

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.running import Run

_KEPT_FUNCTIONS = 4  # whose analyses wait for a step back
_PATIENCE = 0.5  # seconds for which an analysis may hold up other requests


class Explorer(anywidget.AnyWidget):
    """A widget to search functions, walk their graphs, and follow values and calls.

    ``address`` is the selected instruction, or None; setting it goes there. ``shade`` is
    ``none``, ``pressure``, ``depth`` or ``class``, and for a run ``executions`` or ``idle``.
    Both can be observed, as in any widget.
    """

    _esm = explorer.script()
    _css = explorer.style()

    address = traitlets.CInt(None, allow_none=True).tag(sync=True)
    shade = traitlets.Unicode(NO_SHADING).tag(sync=True)
    _function_count = traitlets.Int().tag(sync=True)
    _facts: Any = traitlets.Dict().tag(sync=True)
    _view: Any = traitlets.Dict().tag(sync=True)
    _flows: Any = traitlets.Dict(None, allow_none=True).tag(sync=True)
    # An answer is state too, so that it arrives together with the changes that it reports.
    _answer: Any = traitlets.Dict().tag(sync=True)

    def __init__(
        self, owner: CodeObject, start: Function | str | int | None = None, run: Run | None = None
    ) -> None:
        functions = owner._layout.functions
        if not functions:
            raise owner._refusal("there is no function to explore")
        if start is None:
            start = owner._function(
                next((f for f in functions if f.kind == "kernel"), functions[0])
            )
        first = start if isinstance(start, Function) else owner.function(start)
        super().__init__(_function_count=len(functions))
        self._owner = owner
        self._views_of = lru_cache(_KEPT_FUNCTIONS)(
            lambda function: FunctionViews(function, run.cfg(function) if run else None)
        )
        views = self._views_of(first)
        self._show(views, views.parts[WHOLE])
        self.on_msg(self._on_request)
        if start is not first and is_address(start):
            self.address = parse_address(start, owner.source)

    @property
    def function(self) -> Function:
        """The function on display."""
        return self._views.function

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the function on display as an ``.html`` page that works without Python.

        The page opens with the same picture, selection and shading.
        """
        if (suffix := Path(path).suffix.lower()) not in ("", ".html", ".htm"):
            raise Error(f"{os.fspath(path)}: cannot write {suffix}; the explorer saves as .html")
        self._owner._write(path, self._views.page(self._part, self.address, self.shade).encode())

    def __repr__(self) -> str:
        place = "" if self.address is None else f" at {self.address:#x}"
        return f"<Explorer of {shorten(self.function.demangled)}{place}>"

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Add a still picture, for wherever widgets do not run."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        scene, placement = self._part.scene, self._placement
        if self.address is None:
            still = Picture(scene.title, lambda: svg.render(scene, placement))
        else:
            still = self._views.parts.whole.around(self.address).draw()
        return {**still._repr_mimebundle_(), **data}, metadata

    @traitlets.validate("shade")
    def _check_shade(self, proposal: Any) -> str:
        names = [NO_SHADING, *(shading.name for shading in self._views.shadings)]
        if proposal["value"] not in names:
            choices = ", ".join(names)
            raise traitlets.TraitError(f"no shading {proposal['value']!r}; choose from {choices}")
        return str(proposal["value"])

    @traitlets.validate("address")
    def _check_address(self, proposal: Any) -> int | None:
        address: int | None = proposal["value"]
        if address is None or address in self._part.drawn:
            return address
        if self._owner._layout.code.index_of(address) is None:
            raise self._owner._refusal(f"no instruction starts at {address:#x}")
        views = self._views
        if address not in views.parts.block_of:
            views = self._views_of(self._owner.function(address))
        if address not in views.parts.block_of:
            raise views.parts.whole._refusal(f"no block holds {address:#x}")
        self._show(views, views.parts.home(address))
        return address

    def _show(self, views: FunctionViews, part: FunctionPart) -> None:
        placement = place(part.scene)
        facts, view = views.facts, views.view(part, placement)
        self._views, self._part, self._placement = views, part, placement
        with self.hold_sync():
            if self._facts.get("entry") != facts["entry"]:
                self._facts, self._flows = facts, None
            self._view = view

    @cached_property
    def _search(self) -> FunctionSearch:
        return FunctionSearch(self._owner._layout)

    def _on_request(self, _: object, request: dict[str, Any], __: object) -> None:
        """Answer the front end. A failure is shown in the widget, where the user is looking."""
        answer: dict[str, Any] = {"error": "That failed. JupyterLab's log console may say why."}
        with self.hold_sync():
            try:
                answer = self._act(request)
            except Error as error:
                answer = {"error": str(error)}
            finally:
                self._answer = {**answer, "id": request["id"]}

    def _act(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["action"] == "search":
            return self._search.find(request["query"])
        if request["action"] == "flows":
            if not wait([self._views.coming_flows], _PATIENCE).done:
                return {"working": True}  # it asks again, after any clicks that are waiting
            self._flows = self._views.coming_flows.result()
        elif "entry" in request:
            views = self._views_of(self._owner.function(request["entry"]))
            self._show(views, views.parts[request.get("part", WHOLE)])
            self.address = (
                request["address"] if request.get("address") in self._part.drawn else None
            )
        else:
            self.address = request["address"]
        return {}
