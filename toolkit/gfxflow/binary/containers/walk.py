"""Find the code objects in anything: a file, a folder, a pipe, bytes, or a place inside one.

A source is a path followed by steps into it, joined by `::`, as in
`plugin.whl::pkg/lib.so::0::gfx942`: a member, the number of a bundle, and an entry.
"""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from gfxflow.binary import limits
from gfxflow.binary.blobs import Blob, File, InMemory, Piped
from gfxflow.binary.containers.entry import EntryKind, FoundObject, HostFile, InputWarning
from gfxflow.binary.containers.parts import Part, is_named_like_code
from gfxflow.binary.containers.pipes import root_node
from gfxflow.binary.containers.tree import Container, ForeignCode, Leaf, TreeNode, file_node
from gfxflow.binary.containers.triton import has_binary, launch_file
from gfxflow.binary.records import locate, located, printable
from gfxflow.errors import Error, FormatError, SelectionError

SEPARATOR = "::"
IN_MEMORY = "<bytes>"
ASSEMBLY_SUFFIXES = (".s", ".amdgcn", ".asm")
_CHOICES_SHOWN = 12

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class NoCodeError(FormatError):
    """What was asked for is sound, as far as can be told, but holds no GPU code."""


def walk(
    source: Source,
    *,
    name: str | None = None,
    assembly_target: str | None = None,
    once: bool = False,
) -> Iterator[FoundObject]:
    """The entries at `source`, in the order of the file; a folder's files go by name.

    Only headers are unpacked, where the format allows. Damage to `source` itself raises, and so
    does finding nothing; damage further in gives an `UNREADABLE` entry. `name` replaces the path
    in the entries' sources. `assembly_target` is for text that does not name its own. `once`
    says that entries are read as they come, so a library need not stay unpacked after its last.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        root = TreeNode(Part("", InMemory(bytes(source))))
        yield from _walk_file(root, name or IN_MEMORY, (), assembly_target)
        return
    path, steps = split_source(os.fsdecode(source))
    if os.path.isdir(path) and not steps:
        yield from _walk_folder(path, name or path)
        return
    if path == IN_MEMORY and not os.path.exists(path):
        raise Error(f"{IN_MEMORY}: this source was bytes in memory: open the bytes again")
    with located(name or path or "''"):
        root = root_node(path)
    yield from _walk_file(root, name or path, steps, assembly_target, once)


def split_source(source: str) -> tuple[str, tuple[str, ...]]:
    """The path in a source, and its steps. The longest path that exists is taken."""
    pieces = source.split(SEPARATOR)
    for count in range(len(pieces), 1, -1):
        if os.path.lexists(path := SEPARATOR.join(pieces[:count])):
            return path, tuple(pieces[count:])
    return pieces[0], tuple(pieces[1:])


@dataclass
class _Walker:
    """`covers` says whether a kpack archive is listed by this walk in its own right."""

    covers: Callable[[TreeNode], bool]
    once: bool = False
    over_budget: bool = field(default=False, init=False)

    def entries(
        self, node: TreeNode, source: str, host: HostFile | None, asked_for: bool = False
    ) -> Iterator[FoundObject]:
        content = node.content()
        if isinstance(content, Leaf):
            # Loose bitcode is as likely the host's as the device's.
            if content.kind == EntryKind.CODE_OBJECT or asked_for or node.part.offload_id:
                launch = launch_file(node, source.rpartition(SEPARATOR)[2])
                what = content.kind, content.target, content.size
                yield FoundObject(source, *what, None, content.blob, host, launch)
        elif isinstance(content, Container):
            listed = content.kpacks and not asked_for and all(map(self.covers, content.kpacks))
            if content.warning:
                warnings.warn(printable(f"{source}: {content.warning}"), InputWarning, stacklevel=1)
            host = HostFile(source, content.host) if content.host else host
            for step, child in content.children.items():
                if child.part.embedded or not listed:
                    yield from self.entries(child, source + SEPARATOR + step, host)
                if self.over_budget:
                    return
            if self.once and content.host:
                content.host.forget()
            if content.error:
                yield _unreadable(source, content.error)
        elif isinstance(content, Error):
            self.over_budget = isinstance(content, limits.BudgetError)
            yield _unreadable(source, content, node.part)


def _unreadable(source: str, error: Error, part: Part | None = None) -> FoundObject:
    target = part.declared_target if part else None
    return FoundObject(source, EntryKind.UNREADABLE, target, None, locate(error, source))


def _walk_file(
    root: TreeNode,
    source: str,
    steps: Sequence[str],
    assembly_target: str | None,
    once: bool = False,
) -> Iterator[FoundObject]:
    if isinstance(root.content(), ForeignCode) and (
        entry := _assembly(root, source, steps, assembly_target)
    ):
        yield entry
        return
    node, host = root, None
    for step in steps:
        container = _opened(node, source)
        if not isinstance(container, Container) or step not in container.children:
            raise locate(_no_such_step(container, step), source)
        host = HostFile(source, container.host) if container.host else host
        node = container.children[step]
        source += SEPARATOR + step
    content = _opened(node, source)
    entries = _Walker(lambda archive: True, once).entries(node, source, host, asked_for=True)
    if (first := next(entries, None)) is None:
        assert isinstance(content, Container)
        raise locate(NoCodeError(f"no AMD GPU code in this {content.what}"), source)
    yield first
    yield from entries


def _opened(node: TreeNode, source: str) -> Leaf | Container:
    content = node.content()
    if isinstance(content, ForeignCode):
        content = NoCodeError(content.reason)
    if isinstance(content, Error):
        raise locate(content, source)
    return content


def _no_such_step(content: Leaf | Container, step: str) -> Error:
    if isinstance(content, Leaf):
        return SelectionError(f"there is no {step!r} in it: it is not a container")
    choices = list(content.children)
    if len(choices) > _CHOICES_SHOWN:
        import difflib

        near = difflib.get_close_matches(step, choices[:20_000], _CHOICES_SHOWN // 2, cutoff=0)
        listed = f"the nearest of its {len(choices)} are {', '.join(near)}"
    else:
        listed = f"it has {', '.join(choices) or 'nothing'}"
    return SelectionError(f"there is no {step!r} in this {content.what}; {listed}")


def _assembly(
    root: TreeNode,
    source: str,
    steps: Sequence[str],
    target: str | None,
    declared_only: bool = False,
) -> FoundObject | None:
    """The code object that a file of assembly gives, or None if the file is something else."""
    from pathlib import Path

    from gfxflow.binary.assembler import declared_target
    from gfxflow.binary.assembly_lines import Assembly

    blob = root.part.content
    assert isinstance(blob, Blob)
    with located(source):
        if not 0 < blob.size <= limits.MAX_ASSEMBLY_SIZE or b"\0" in blob.head():
            return None
        text = str(blob.read(), "utf-8-sig", "surrogateescape")
        declared = declared_target(text)
        by_name = root.part.name.lower().endswith(ASSEMBLY_SUFFIXES) and not declared_only
        if not (declared or by_name or (isinstance(blob, Piped) and (target or steps))):
            return None
        if declared and declared_only and has_binary(root, declared):
            return None
        if len(steps) > 1:
            raise SelectionError("assembly has one step at most: its target")
    # A declared target is matched by the caller, as that of any other entry is.
    wanted = steps[0] if steps else None if declared else target
    folder = Path(blob.path).parent if isinstance(blob, File) else None
    assembly = Assembly(text, source, wanted, folder and folder.resolve())
    assembled = TreeNode(Part("", InMemory(assembly.assemble())))
    leaf = _opened(assembled, source)
    assert isinstance(leaf, Leaf)
    if not declared:
        source += f"{SEPARATOR}{leaf.target}"
    launch = launch_file(root)
    return FoundObject(
        source, leaf.kind, leaf.target, leaf.size, None, leaf.blob, launch=launch, assembly=assembly
    )


def _walk_folder(folder: str, shown: str) -> Iterator[FoundObject]:
    found = False
    for _, entries in folder_files(folder, shown):
        for entry in entries():
            found = True
            yield entry
    if not found:
        raise locate(NoCodeError("no AMD GPU code in this folder"), shown)


def folder_files(
    folder: str, shown: str, once: bool = False
) -> Iterator[tuple[str, Callable[[], Iterator[FoundObject]]]]:
    """Each file under a folder: its relative path, and a function that gives its entries."""
    inside = os.path.join(os.path.realpath(folder), "")

    def entries(relative: str, error: OSError | None) -> Iterator[FoundObject]:
        source = os.path.join(shown, relative) if relative else shown
        try:
            if error:
                raise Error(f"cannot list: {error.strerror}")
            return _folder_entries(os.path.join(folder, relative), source, inside, once)
        except Error as failure:
            return iter([_unreadable(source, failure)])

    for relative, error in _files(folder, inside):
        yield relative, partial(entries, relative, error)


def _folder_entries(path: str, source: str, inside: str, once: bool) -> Iterator[FoundObject]:
    root = file_node(path)
    if path.lower().endswith(ASSEMBLY_SUFFIXES) and isinstance(root.content(), ForeignCode):
        return filter(None, [_assembly(root, source, (), None, declared_only=True)])

    def covers(archive: TreeNode) -> bool:
        file = archive.part.content
        return not isinstance(file, File) or os.path.realpath(file.path).startswith(inside)

    return _Walker(covers, once).entries(root, source, None)


def _files(folder: str, inside: str) -> Iterator[tuple[str, OSError | None]]:
    """The regular files under a folder, once each. Links to folders are not followed."""
    linked: set[str] = set()
    pending = [("", True)]
    while pending:
        relative, is_folder = pending.pop()
        path = os.path.join(folder, relative)
        if is_folder:
            try:
                with os.scandir(path) as listing:
                    found = [(item.name, item.is_dir(follow_symlinks=False)) for item in listing]
            except OSError as error:
                yield relative, error
                continue
            pending += sorted(((os.path.join(relative, n), d) for n, d in found), reverse=True)
        elif os.path.isfile(path):
            if os.path.islink(path):
                real = os.path.realpath(path)
                if real.startswith(inside) or real in linked:
                    continue
                linked.add(real)
            yield relative, None
        elif is_named_like_code(relative) and not os.path.exists(path):
            yield relative, None  # a dead link, which is to be reported
