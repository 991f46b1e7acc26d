"""One code object, and the analyses that it caches."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from gfxflow.api.records import Records
from gfxflow.api.selection import (
    best_matches,
    function_choices,
    is_address,
    parse_address,
    selector,
)
from gfxflow.binary.containers.triton import TritonLaunch
from gfxflow.binary.elf.image import Image, SymbolKind
from gfxflow.binary.names import demangle_all
from gfxflow.errors import Error, SelectionError
from gfxflow.view.text import printable

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.explorer import Explorer
    from gfxflow.api.function import Function
    from gfxflow.api.graphs import Graph
    from gfxflow.api.lifting import Lifted
    from gfxflow.api.patching import Edit
    from gfxflow.api.proof import Proof
    from gfxflow.binary.assembly_lines import Assembly
    from gfxflow.binary.elf.lines import LineTable
    from gfxflow.checks.code.checker import CodeChecker
    from gfxflow.checks.cost.analysis import CostAnalysis
    from gfxflow.flow.program import Program
    from gfxflow.flow.structure.functions import FunctionSpan
    from gfxflow.flow.structure.layout import Layout
    from gfxflow.proof.result import ProofResult


class CodeObject:
    """The machine code for one target: an ELF file of kernels and functions."""

    def __init__(
        self,
        image: Image,
        inputs: tuple[str, ...] = (),
        triton: TritonLaunch | Error | None = None,
        assembly: Assembly | None = None,
    ) -> None:
        self._image = image
        self._inputs = inputs  # the files and folders that it was read from
        self._triton = triton
        self._assembly = assembly
        self._functions: dict[int, Function] = {}
        self._last_cost: CostAnalysis | None = None

    @property
    def source(self) -> str:
        """Where the object was found. `load` and every command take it back."""
        return self._image.source

    @property
    def target(self) -> str:
        """The target ID, such as ``gfx942`` or ``gfx90a:xnack-``."""
        return str(self._image.target)

    @property
    def sha256(self) -> str:
        return self._image.sha256

    @property
    def data(self) -> bytes:
        """The ELF file."""
        return self._image.data

    @property
    def _compiler(self) -> str:
        """Triton leaves only its linker's name in the file, and its own in the JSON."""
        if isinstance(self._triton, TritonLaunch) and self._triton.version:
            return f"Triton {self._triton.version}"
        return self._image.compiler or "unknown"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the ELF file, whole or not at all. A file that it was read from is refused."""
        self._write(path, self.data)

    def kernels(self, *, lds: int | None = None) -> pd.DataFrame:
        """Return a row for each kernel, with its resources, occupancy and instruction mix.

        ``lds`` is the bytes of LDS that a launch adds; by default, what Triton's JSON says.
        """
        from gfxflow.api.kernels import kernel_records, unread, warn_of

        records = kernel_records(self, lds=lds)
        warn_of(unread(self, lds))
        return records.frame()

    def arguments(self, kernel: Function | str | int | None = None) -> pd.DataFrame:
        """Return a row for each argument of the kernels that match, or of all."""
        from gfxflow.api.kernels import argument_records

        return argument_records(self, selector(kernel, self)).frame()

    def descriptors(self, kernel: Function | str | int | None = None) -> pd.DataFrame:
        """Return a row for each descriptor field of the kernels that match, or of all."""
        from gfxflow.api.kernels import descriptor_records

        return descriptor_records(self, selector(kernel, self)).frame()

    def directives(self, kernel: Function | str | int | None = None) -> str:
        """Return the same descriptors as ``.amdhsa_kernel`` blocks, ready to assemble."""
        from gfxflow.api.kernels import directives

        return directives(self, selector(kernel, self))

    def check(self, *, code: bool = False, lds: int | None = None) -> pd.DataFrame:
        """Return a row for each fault in the kernels' descriptors, metadata or register use.

        With ``code`` the instructions are checked too, for missing waits, hazards and more.
        """
        from gfxflow.api.findings import finding_records

        return finding_records(self, lds=lds, code=code).frame()

    def functions(self) -> pd.DataFrame:
        """Return a row for each function, kernels and helpers without a symbol included."""
        return self._function_records().frame()

    def instructions(self) -> pd.DataFrame:
        """Return a row for each instruction of the executable sections."""
        from gfxflow.api.instructions import instruction_table

        return instruction_table(self._layout, 0, len(self._program.instructions))

    def sections(self) -> pd.DataFrame:
        """Return a row for each ELF section, numbered as in the file."""
        from gfxflow.api.elf_tables import section_records

        return section_records(self._image).frame()

    def symbols(self) -> pd.DataFrame:
        """Return a row for each symbol of ``.symtab`` and of ``.dynsym``."""
        from gfxflow.api.elf_tables import symbol_records

        return symbol_records(self._image).frame()

    def relocations(self) -> pd.DataFrame:
        """Return a row for each relocation, the linker's or the loader's."""
        from gfxflow.api.elf_tables import relocation_records

        return relocation_records(self._image).frame()

    def notes(self) -> pd.DataFrame:
        """Return a row for each ELF note, with the metadata unpacked."""
        from gfxflow.api.elf_tables import note_records

        return note_records(self._image).frame()

    def function(self, name: Function | str | int) -> Function:
        """Return a function by its symbol, a unique part of its name, or an address inside it."""
        name = selector(name, self)
        matches = self._matches(name)
        if len(matches) > 1:
            choices = function_choices(matches)
            raise self._refusal(f"{len(matches):,} functions match {name!r}; choose from {choices}")
        return self._function(matches[0])

    def call_graph(self) -> Graph:
        """Return the functions, by name, and the calls between them, indirect ones included."""
        from gfxflow.api.graphs import call_graph

        return call_graph(self._layout)

    def proof(self) -> Proof:
        """Return where each call, return and indirect jump can go."""
        return self._proof

    def edit(self) -> Edit:
        """Start a set of edits. Its ``apply`` returns a new object, and leaves this one alone."""
        from gfxflow.api.patching import Edit

        return Edit(self)

    def patch(self, rules: str | os.PathLike[str], route: str | None = None) -> CodeObject:
        """Return the object with rules applied: a built-in's name, or a TOML file.

        ``route`` is as in `Edit.apply`. Raises `PatchError` if the result is not sure to be right.
        """
        from gfxflow.api.patching import patch_by_rules
        from gfxflow.patch.rules import load_rules

        return patch_by_rules(self, load_rules(rules), route)

    @property
    def patches(self) -> pd.DataFrame:
        """A row for each site that gfxflow has patched in this object, and each rule there."""
        from gfxflow.api.patching import patch_records

        return patch_records(self).frame()

    @property
    def raised_kernels(self) -> pd.DataFrame:
        """A row for each kernel that patches gave more registers, with its occupancy."""
        from gfxflow.api.patching import raised_records

        return raised_records(self).frame()

    def lift(self) -> Lifted:
        """Return its kernels as LLVM IR, or its functions if it has none. Raises `LiftError`."""
        from gfxflow.api.lifting import lift

        return lift(self, None)

    def retarget(self, target: str) -> CodeObject:
        """Return its kernels, compiled again for another GPU. Raises `LiftError`."""
        from gfxflow.api.lifting import retarget

        return retarget(self, None, target)

    def explore(self, function: Function | str | int | None = None) -> Explorer:
        """Return an interactive view for a notebook, open at a function or an address."""
        from gfxflow.api.explorer import Explorer
        from gfxflow.api.function import Function

        if isinstance(function, Function):
            function = self.function(function)  # it may be another object's
        return Explorer(self, function)

    def __reduce__(self) -> tuple[type[CodeObject], tuple[object, ...]]:
        return CodeObject, (self._image, self._inputs, self._triton, self._assembly)

    def __repr__(self) -> str:
        return f"<CodeObject {self.target} {printable(self.source)}>"

    def _repr_html_(self) -> str:
        from gfxflow.api.cards import code_object_card

        return code_object_card(self)

    @cached_property
    def _program(self) -> Program:
        from gfxflow.flow.program import Program

        return Program(self._image)

    @cached_property
    def _result(self) -> ProofResult:
        from gfxflow.proof.prove import prove

        return prove(self._program)

    @cached_property
    def _confirmed(self) -> ProofResult:
        from gfxflow.proof.confirmation import confirm

        return confirm(self._program, self._result)

    @cached_property
    def _proof(self) -> Proof:
        from gfxflow.api.proof import Proof

        return Proof(self)

    @cached_property
    def _layout(self) -> Layout:
        from gfxflow.flow.structure.layout import Layout

        return Layout(self._program, self._result.transfers)

    @cached_property
    def _checker(self) -> CodeChecker:
        from gfxflow.checks.code.checker import CodeChecker

        return CodeChecker(self._layout, self._result)

    @property
    def _lines(self) -> LineTable:
        """Its own DWARF, or else the lines of the text that it was assembled from."""
        lines = self._image.lines
        return lines if lines.files or self._assembly is None else self._assembly.lines

    @cached_property
    def _listing_layout(self) -> Layout:
        """A layout for text alone, which needs the proof only to follow VGPR banks over calls."""
        from gfxflow.flow.structure.layout import Layout

        unproved = Layout(self._program)
        return unproved if unproved.banks is None else self._layout

    def _function(self, found: FunctionSpan) -> Function:
        from gfxflow.api.function import Function

        return self._functions.setdefault(found.address, Function(self, found))

    def _matches(self, wanted: str | int) -> list[FunctionSpan]:
        """Return the functions that best fit a name or an address; there is at least one."""
        everything = self._layout.functions
        if is_address(wanted):
            address = parse_address(wanted, self.source)
            found = list(filter(None, [self._layout.function_at(address)]))
            failure = f"no function holds {address:#x}"
        else:
            named = [(name, f) for f in everything for name in (f.name, *f.aliases)]
            found = best_matches(str(wanted), named)
            failure = f"no function matches {wanted!r}"
        if not found:
            choices = function_choices(everything)
            advice = f"choose from {choices}" if choices else "the object has none"
            raise self._refusal(f"{failure}; {advice}")
        return found

    def _symbols(self, wanted: str | int) -> list[str]:
        """Return the names that could select this object, found without decoding it."""
        image = self._image
        names = [kernel.name for kernel in image.kernels]
        names += [symbol.name for symbol in image.symbols if symbol.kind is SymbolKind.FUNCTION]
        if is_address(wanted):
            section = image.section_at(parse_address(wanted, self.source))
            names += [str(wanted)] if section and section.executable else []
        elif str(wanted).startswith("sub_"):
            names += [function.name for function in self._layout.functions]
        return names

    def _kernel_records(self) -> Records:
        from gfxflow.api.kernels import kernel_records

        return kernel_records(self)

    def _function_records(self) -> Records:
        functions = self._layout.functions
        rows = [
            (f.name, demangled, f.address, f.size, f.kind.value, f.stop - f.start)
            for f, demangled in zip(functions, demangle_all(f.name for f in functions), strict=True)
        ]
        return Records.of("name demangled address size kind instructions", rows)

    def _cost_of(self, function: FunctionSpan) -> CostAnalysis:
        """Only one function's is kept, so that a loop over all of them takes no more memory."""
        from gfxflow.checks.cost.analysis import CostAnalysis

        if (cost := self._last_cost) is None or cost.function is not function:
            cost = self._last_cost = CostAnalysis(self._layout, function)
        return cost

    def _write(self, path: str | os.PathLike[str], data: bytes) -> None:
        """Save what was made from this object, but not over a file that it was read from."""
        from gfxflow.files import atomic_write, protecting

        with protecting(self._inputs), atomic_write(path) as stream:
            stream.write(data)

    def _refusal(self, message: str) -> SelectionError:
        return SelectionError(printable(f"{self.source}: {message}"))
