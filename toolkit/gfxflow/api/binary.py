"""Opening files, and choosing among their code objects."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, TypeVar, overload
from weakref import WeakValueDictionary

from gfxflow.api.code_object import CodeObject
from gfxflow.api.records import Records
from gfxflow.api.selection import MOST_SOURCES, best_matches, is_address, name_choices, selector
from gfxflow.binary.containers.entry import EntryKind, FoundObject, InputWarning
from gfxflow.binary.containers.triton import read_launch
from gfxflow.binary.containers.walk import IN_MEMORY, SEPARATOR, Source, split_source, walk
from gfxflow.binary.elf.image import Image
from gfxflow.errors import Error, SelectionError
from gfxflow.machine.targets import oldest_first
from gfxflow.view.text import count, listed, printable

if TYPE_CHECKING:
    import pandas as pd

    from gfxflow.api.binary_summary import BinarySummary
    from gfxflow.api.function import Function

Result = TypeVar("Result")

_SAMPLE = "sample:"


def locate(source: Source) -> tuple[str | bytes, str | None]:
    """Return what `walk` should open for a source, and the name to show for its root, if any."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), None
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a source is a path or bytes, not {type(source).__name__}")
    path = os.fsdecode(source)
    root, separator, steps = path.partition(SEPARATOR)
    if not root.startswith(_SAMPLE) or os.path.exists(root):
        return path, None
    from gfxflow import samples

    return f"{samples.path(root.removeprefix(_SAMPLE))}{separator}{steps}", root


def source_path(source: str) -> str:
    """Return the file or folder that a source starts in."""
    return split_source(os.fsdecode(locate(source)[0]))[0]


class Binary:
    """A file, folder or package that holds GPU code. It is a sequence of its code objects."""

    def __init__(self, source: Source, target: str | None = None) -> None:
        place, name = locate(source)
        self.source = os.fsdecode(source) if isinstance(source, str | os.PathLike) else IN_MEMORY
        self._entries = list(walk(place, name=name, assembly_target=target))
        self._inputs = [] if isinstance(place, bytes) else [_anchored(source_path(place))]
        if target is not None:
            self._entries = self._for_target(target)
        self._code = [entry for entry in self._entries if entry.kind is EntryKind.CODE_OBJECT]
        self._opened: WeakValueDictionary[str, CodeObject] = WeakValueDictionary()

    @property
    def targets(self) -> list[str]:
        """The targets that there is code for, oldest first."""
        return oldest_first(entry.target for entry in self._entries if entry.target)

    def table(self) -> pd.DataFrame:
        """Return a row for each code object, and for bitcode, SPIR-V and damaged entries."""
        return self._records().frame()

    def summary(self, *, lds: int | None = None) -> BinarySummary:
        """Return the targets, sizes and compilers, and the kernels that cost the most."""
        from gfxflow.api.binary_summary import object_facts, summarize
        from gfxflow.api.kernels import checked_lds, warn_of

        facts = list(self._results(partial(object_facts, lds=checked_lds(lds))))
        warn_of(fault for each in facts for fault in each.unread)
        return summarize(self, facts)

    def kernels(self, *, lds: int | None = None) -> pd.DataFrame:
        """Return `CodeObject.kernels` of all the objects, after ``source`` and ``target``."""
        from gfxflow.api.kernels import checked_lds, kernel_columns, placed_kernels, warn_of

        parts = list(self._results(partial(placed_kernels, lds=checked_lds(lds))))
        warn_of(fault for _, faults in parts for fault in faults)
        rows = [row for records, _ in parts for row in records.rows]
        return Records(["source", "target", *kernel_columns()], rows).frame()

    def grep(
        self,
        op: str | None = None,
        calls: Function | str | None = None,
        category: str | None = None,
        in_loop: bool = False,
    ) -> pd.DataFrame:
        """Return a row for each instruction that meets all that is asked.

        ``op`` is a glob for the operation or the mnemonic, and ``calls`` one for the callee.
        """
        from gfxflow.api.grep import COLUMNS, InstructionSearch
        from gfxflow.api.jobs import with_place

        wanted = InstructionSearch(op, selector(calls), category, in_loop)
        search = partial(with_place, wanted.records)
        rows = [row for records in self._results(search) for row in records.rows]
        return Records(["source", "target", *COLUMNS], rows).frame()

    def launchers(self) -> pd.DataFrame:
        """Return a row for each kernel and each function of an x86-64 ELF host that uses it."""
        from gfxflow.api.launchers import launcher_records

        return launcher_records(self.source, self._entries).frame()

    def __len__(self) -> int:
        return len(self._code)

    @overload
    def __getitem__(self, index: int) -> CodeObject: ...
    @overload
    def __getitem__(self, index: slice) -> list[CodeObject]: ...
    def __getitem__(self, index: int | slice) -> CodeObject | list[CodeObject]:
        if isinstance(index, slice):
            return list(map(self._object, self._code[index]))
        return self._object(self._code[index])

    def __iter__(self) -> Iterator[CodeObject]:
        """Yield the code objects. A damaged one is passed over with a warning."""
        for found in self._objects():
            if isinstance(found, CodeObject):
                yield found
            else:
                import warnings

                warnings.warn(str(found), InputWarning, stacklevel=2)

    def __repr__(self) -> str:
        held = f"{count(len(self), 'code object')} for {count(len(self.targets), 'target')}"
        return f"<Binary {printable(self.source)}: {held}>"

    def _repr_html_(self) -> str:
        from gfxflow.view import page

        damaged = sum(entry.error is not None for entry in self._entries)
        facts = {
            "code objects": len(self),
            "targets": len(self.targets),
            "bytes of GPU code": sum(entry.size or 0 for entry in self._entries),
            "damaged entries": damaged or None,
        }
        targets = " ".join(map(page.badge, self.targets)) if len(self) > 8 else ""
        hint = "binary.table()  ·  binary[0]  ·  gfxflow.load(source, target=…)"
        rows = self._records().html(8)
        return page.card("binary", self.source, targets, rows, facts=facts, hint=hint)

    def _records(self) -> Records:
        rows = [
            (e.source, e.target and str(e.target), e.kind.value, e.size, e.error and str(e.error))
            for e in self._entries
        ]
        return Records.of("source target kind size error", rows)

    def _object(self, entry: FoundObject) -> CodeObject:
        found = self._opened.get(entry.source)
        if found is None:
            inputs = (*self._inputs, *entry.files())
            launch = read_launch(entry.launch) if entry.launch else None
            found = self._opened[entry.source] = CodeObject(
                entry.image(), inputs, launch, entry.assembly
            )
        return found

    def _each(
        self,
        work: Callable[[CodeObject], Result],
        function: str | None = None,
        jobs: int = 1,
        progress: bool = True,
    ) -> Generator[Result | Error, None, None]:
        """Yield the result or the error of each object that `_select` gives."""
        from gfxflow.api.jobs import each
        from gfxflow.view.progress import tracked

        with closing(each(work, self._select(function), min(jobs, len(self)))) as results:
            total = len(self) if function is None else None
            yield from tracked(results, total, "code object") if progress else results

    def _results(self, work: Callable[[CodeObject], Result]) -> Iterator[Result]:
        """Yield each object's result. One that fails is passed over with a warning."""
        import warnings

        for result in self._each(work):
            if isinstance(result, Error):
                warnings.warn(str(result), InputWarning, stacklevel=3)
            else:
                yield result

    def _objects(self) -> Iterator[CodeObject | Error]:
        for entry in self._entries:
            try:
                if entry.error:
                    yield entry.error
                elif entry.kind is EntryKind.CODE_OBJECT:
                    yield self._object(entry)
            except Error as error:
                yield error

    def _for_target(self, target: str) -> list[FoundObject]:
        """Keep a target's entries, and the damaged ones that might have been for it."""
        kept = [entry for entry in self._entries if entry.may_be_for(target)]
        if self.targets and not any(entry.target for entry in kept):
            message = f"no code for target {target!r}; choose from {listed(self.targets, 64)}"
            raise self._refusal(message)
        return kept

    def _select(self, function: str | int | None) -> Iterator[CodeObject | Error]:
        """Yield the objects that best match a function, or all, and the errors of damaged ones."""
        if not self._code:
            for entry in self._entries:
                if entry.error:
                    raise entry.error
            kinds = ", ".join(sorted({entry.kind.value for entry in self._entries}))
            raise self._refusal(f"holds no machine code, only {kinds}")
        if function is None or len(self._code) == 1:
            yield from self._objects()
            return
        named: list[tuple[str, str]] = []
        for found in self._objects():
            try:
                if isinstance(found, Error):
                    yield found
                else:
                    named += [(name, found.source) for name in found._symbols(function)]
            except Error as error:
                yield error
        sources = set(best_matches(str(function), named))
        if not sources:
            common = Counter(name for name, _ in named if not is_address(name)).most_common()
            names = name_choices([name for name, _ in common])
            raise self._refusal(f"no function matches {function!r}; choose from {names}")
        yield from (self._object(entry) for entry in self._code if entry.source in sources)

    def _holding(self, function: str) -> list[str | Error]:
        """Return the sources that have a function, and the errors of damaged objects."""
        found: list[str | Error] = []
        for each in self._select(function):
            # A lone object is selected unseen, for the work on it to find the function.
            if len(self._code) == 1 and isinstance(each, CodeObject):
                symbols = [(name, name) for name in each._symbols(function)]
                if not best_matches(function, symbols):
                    each._matches(function)
            found.append(each if isinstance(each, Error) else each.source)
        return found

    def _only(self, function: str | int | None) -> CodeObject:
        if function is None and len(self._code) > 1:
            raise self._ambiguity([(entry.source, str(entry.target)) for entry in self._code])
        matches, errors = [], []
        symbols: list[str] = []
        for found in self._select(function):
            if isinstance(found, Error):
                errors.append(found)
            else:
                last = found
                matches.append((found.source, found.target))
                if function is not None and not is_address(function):
                    symbols += found._symbols(function)
        if not matches:
            raise errors[0]
        if len(matches) > 1:
            names = best_matches(str(function), [(name, name) for name in dict.fromkeys(symbols)])
            if len(names) > 1:
                where = f"{len(names):,} functions in {len(matches):,} code objects"
                raise self._refusal(
                    f"{where} match {function!r}; choose from {name_choices(names)}"
                )
            raise self._ambiguity(matches, is_named=bool(names))
        if function is not None:
            last._matches(function)
        return last

    def _ambiguity(
        self, matches: Sequence[tuple[str, str]], is_named: bool = False
    ) -> SelectionError:
        present = {target for _, target in matches}
        targets = [target for target in self.targets if target in present]
        if len(targets) > 1:
            advice = f"choose a target from {listed(targets, 64)}"
        else:
            sources = listed((source for source, _ in matches), MOST_SOURCES)
            first = "each has that function, so" if is_named else "name a function, or"
            advice = f"{first} give one of these sources: {sources}"
        return self._refusal(f"{len(matches):,} code objects match; {advice}")

    def _refusal(self, message: str) -> SelectionError:
        return SelectionError(printable(f"{self.source}: {message}"))


def _anchored(path: str) -> str:
    """A path that survives a change of directory. `-` is no path."""
    return os.path.realpath(path) if os.path.lexists(path) else path


def open(source: Source, target: str | None = None) -> Binary:
    """Open anything that holds AMD GPU code, unpacking no more than is needed to list it.

    ``source`` is a path, bytes, ``sample:NAME``, ``-`` for standard input, or the ``source`` of
    something found before.
    ``target``, such as ``gfx942`` or ``gfx90a:xnack-``, keeps the code for that one alone.
    """
    return Binary(source, target)


def load(
    source: Source, target: str | None = None, function: Function | str | int | None = None
) -> CodeObject:
    """Return the one code object that is for ``target`` and has ``function``.

    With none or several, raise a `SelectionError` that lists the choices.
    """
    return Binary(source, target)._only(selector(function))


def assemble(text: str, target: str | None = None) -> CodeObject:
    """Assemble and link a snippet or a whole file. Needs the ``asm`` extra.

    ``target`` may be left to an ``.amdgcn_target`` directive. Code that has no kernel and exports
    no function is entered at its start, as a function named ``snippet``.
    """
    from gfxflow.binary.assembly_lines import Assembly

    assembly = Assembly(text, "<assembly>", target)
    image = Image(assembly.assemble(), assembly.name)
    exported = any(symbol.exported and symbol.kind == "function" for symbol in image.symbols)
    names = {symbol.name for symbol in image.symbols}
    if image.code_sections and not (image.kernels or exported or "snippet" in names):
        # The first pass has reported any error, with the line number that the user knows.
        entry = ".text\n.globl snippet\n.protected snippet\n.type snippet,@function\nsnippet:\n"
        text = entry + text.removeprefix("\ufeff")
        assembly = Assembly(text, assembly.name, target, added_lines=entry.count("\n"))
        image = Image(assembly.assemble(), assembly.name)
    return CodeObject(image, assembly=assembly)
