"""The interactive view of a code object."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gfxflow.api.function import Function
from gfxflow.api.selection import is_address, parse_address
from gfxflow.api.views import FunctionViews
from gfxflow.binary.names import demangle_all
from gfxflow.errors import Error, missing_extra
from gfxflow.view import explorer
from gfxflow.view.text import printable, shorten

try:
    import anywidget
    import traitlets
except ImportError:
    raise missing_extra("the explorer", "lab") from None

if TYPE_CHECKING:
    from gfxflow.api.code_object import CodeObject
    from gfxflow.api.graphs import ControlFlowGraph

_SEARCHED_LENGTH = 600  # characters of a name that the search box is given


class Explorer(anywidget.AnyWidget):
    """A widget to search functions, walk their graphs, and follow values and calls.

    ``address`` is the selected instruction, or None; setting it goes there. ``shade`` is
    ``none``, ``pressure``, ``depth`` or ``class``. Both can be observed, as in any widget.
    """

    _esm = explorer.script()
    _css = explorer.style()

    address = traitlets.CInt(None, allow_none=True).tag(sync=True)
    shade = traitlets.Enum(["none", "pressure", "depth", "class"], "none").tag(sync=True)
    _functions: Any = traitlets.List().tag(sync=True)
    _view: Any = traitlets.Dict().tag(sync=True)
    _flows: Any = traitlets.Dict().tag(sync=True)
    _message = traitlets.Unicode().tag(sync=True)

    def __init__(self, owner: CodeObject, start: Function | str | int | None = None) -> None:
        functions = owner._layout.functions
        if not functions:
            raise owner._refusal("there is no function to explore")
        if start is None:
            start = owner._function(
                next((f for f in functions if f.kind == "kernel"), functions[0])
            )
        first = start if isinstance(start, Function) else owner.function(start)
        names = map(printable, demangle_all(function.name for function in functions))
        super().__init__()
        self._owner = owner
        self._functions = [
            [f.address, shorten(name, 80), name[:_SEARCHED_LENGTH], f.kind.value, f.stop - f.start]
            for f, name in zip(functions, names, strict=True)
        ]
        self._views = FunctionViews(first)
        self._show(self._views.whole)
        self.on_msg(self._on_request)
        if start is not first and is_address(start):
            self.address = parse_address(start, owner.source)

    @property
    def function(self) -> Function:
        """The function on display."""
        return self._views.function

    def __repr__(self) -> str:
        place = "" if self.address is None else f" at {self.address:#x}"
        return f"<Explorer of {shorten(self.function.demangled)}{place}>"

    @traitlets.validate("address")
    def _check_address(self, proposal: Any) -> int | None:
        address: int | None = proposal["value"]
        if address is None or address in self._drawn:
            return address
        if self._owner._layout.code.index_of(address) is None:
            raise self._owner._refusal(f"no instruction starts at {address:#x}")
        self._go(address)
        return address

    @traitlets.observe("address")
    def _send_flows(self, _: object) -> None:
        if self._view["deferred"] and self.address is not None:
            self._flows = {"address": self.address, **self._views.flows(self.address)}

    def _go(self, address: int) -> None:
        """Show a graph in which an instruction is drawn: the whole function if that will do."""
        if self._views.whole._holder(address) is None:
            self._views = FunctionViews(self._owner.function(address))
        whole = self._views.whole
        rows = (row for box in whole._scene(False).boxes for row in box.rows)
        self._show(whole if any(row.address == address for row in rows) else whole.around(address))

    def _show(self, graph: ControlFlowGraph) -> None:
        scene = graph._scene(False)
        self._drawn = {row.address for box in scene.boxes for row in box.rows}
        self._view = self._views.view(graph, scene, live=True)

    def _on_request(self, _: object, request: dict[str, Any], __: object) -> None:
        """Answer the front end. A failure is shown in the widget, where the user is looking."""
        self._message = ""
        try:
            address = int(request["address"])
            if request["action"] == "function":
                if address != self.function.address:
                    self._views = FunctionViews(self._owner.function(address))
                self._show(self._views.whole)
                self.address = None
            elif request["action"] == "loop":
                self._show(self._views.whole.loop(address))
                if self.address not in self._drawn:
                    self.address = None
            else:
                self.address = address
        except Error as error:
            self._message = str(error)
        finally:
            self.send("done")
