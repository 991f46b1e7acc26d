"""A file as a tree of containers, each recognized by its magic when it is first looked into."""

import fnmatch
import glob
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import chain

from gfxflow.binary import compression, limits
from gfxflow.binary.blobs import Blob, File, Packed, Slice, system_errors
from gfxflow.binary.containers import archives, bundles, embedded, hosts, kpack
from gfxflow.binary.containers.entry import EntryKind
from gfxflow.binary.containers.parts import Part, is_named_like_code
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import identify
from gfxflow.errors import Error, FormatError
from gfxflow.files import note_input
from gfxflow.machine.targets import TargetId

COMPRESSED = {
    b"\x1f\x8b\x08": compression.gzip,
    b"\xfd7zXZ\0": compression.xz,
    b"\x28\xb5\x2f\xfd": compression.zstd,
    b"BZh": compression.bzip2,
}
_INTERMEDIATE = {
    b"BC\xc0\xde": EntryKind.BITCODE,
    b"\xde\xc0\x17\x0b": EntryKind.BITCODE,
    b"\x03\x02\x23\x07": EntryKind.SPIRV,
    b"\x07\x23\x02\x03": EntryKind.SPIRV,
}
_LFS_POINTER = b"version https://git-lfs."
_WEB_PAGE = (b"<!doctype html", b"<html")
_PACKAGE_SUFFIXES = (".whl", ".deb", ".vmfb")
_HOLDER_NAME = re.compile(
    r"\.(s|asm|a|o|so(\.\d+)*|dll|lib|obj|whl|deb|zip|tar|tgz|gz|xz|zst|vmfb)$"
)
_SOURCE_NAME = re.compile(r"\.(py|pyi|pyx|pxd|c|cc|cpp|cu|hip|h|hpp|cuh|inl|inc)$")
_WORTH_KEEPING = 1 << 16  # smaller files are read again, so a quick rewrite is never missed
_AWKWARD_IN_STEP = re.compile(r"%|^:|:$|:(?=:)|[^ -~]")


@dataclass(frozen=True)
class Leaf:
    kind: EntryKind
    target: TargetId | None
    blob: Blob
    size: int


@dataclass(frozen=True)
class ForeignCode:
    """Nothing that gfxflow looks into. An error where it was asked for, and else passed over."""

    reason: str


@dataclass
class Container:
    """`error` is what stopped the listing, after `children` had been found."""

    what: str
    children: dict[str, "TreeNode"] = field(default_factory=dict)  # by step
    error: Error | None = None
    warning: str | None = None
    host: Blob | None = None
    kpacks: tuple["TreeNode", ...] = ()  # where a host's children really are


class TreeNode:
    def __init__(self, part: Part, parent: "TreeNode | None" = None) -> None:
        self.part, self.parent = part, parent
        self.depth: int = parent.depth + 1 if parent else 0

    @cached_property
    def _content(self) -> Leaf | ForeignCode | Container | Error:
        try:
            return self._open()
        except FormatError as error:
            return error.with_traceback(None)

    def content(self) -> Leaf | ForeignCode | Container | Error:
        """What this is. Damage is remembered; a failure of the system is tried again."""
        try:
            return self._content
        except Error as error:
            return error

    def _open(self) -> Leaf | ForeignCode | Container | Error:
        content = self.part.content
        if isinstance(content, Error):
            return content
        if not isinstance(content, Blob):
            return self._list("bundle", content())
        while True:
            if self.depth > limits.MAX_DEPTH:
                raise FormatError(f"containers are nested over {limits.MAX_DEPTH} deep")
            head = content.head()
            codec = next((c for magic, c in COMPRESSED.items() if head.startswith(magic)), None)
            if codec is None or _is_tar(head):
                break
            content = Packed(content, codec)
            self.depth += 1
        found = self._recognize(content, head)
        if isinstance(found, ForeignCode):
            content.forget()
            if (offload_id := self.part.offload_id) is not None:
                if "gfx" in offload_id or "amdgcn" in offload_id:
                    raise FormatError(f"not a code object: it starts with {head[:8].hex(' ')}")
                return Leaf(EntryKind.OTHER, None, content, content.size)
            _refuse_placeholder(self.part.name.lower(), head)
        return found

    def _recognize(self, blob: Blob, head: bytes) -> Leaf | ForeignCode | Container:
        if head.startswith(elf.MAGIC):
            if len(head) >= elf.HEADER_SIZE and not head.startswith(elf.MAGIC + elf.ELF64_LSB):
                return self._search(
                    blob, head, "an ELF file that is not 64-bit little-endian, with no AMD GPU code"
                )
            header = elf.read_header(head)
            if header.e_machine != elf.EM_AMDGPU:
                return self._host(blob)
            target, _ = identify(header)
            header.check_tables(blob.size)
            return Leaf(EntryKind.CODE_OBJECT, target, blob, blob.size)
        if head.startswith(bundles.MAGICS):
            return self._list("bundle", bundles.bare_parts(blob))
        if head.startswith(archives.ZIP_MAGICS):
            return self._list("zip archive", archives.zip_parts(blob))
        if head.startswith((archives.AR_MAGIC, archives.THIN_AR_MAGIC)):
            return self._list("archive", archives.ar_parts(blob))
        if _is_tar(head):
            return self._list("tar archive", archives.tar_parts(blob))
        if head.startswith(kpack.MAGIC):
            return self._list("kpack archive", kpack.parts(blob))
        if hosts.is_coff(head):
            return self._host(blob)
        if kind := _INTERMEDIATE.get(head[:4]):
            return Leaf(kind, self.part.declared_target, blob, blob.size)
        if not head:
            return ForeignCode("the file is empty")
        return self._search(
            blob,
            head,
            "not a code object, offload bundle, host binary, archive or assembly, "
            f"and none is embedded in it (it starts with {head[:8].hex(' ')})",
        )

    def _search(self, blob: Blob, head: bytes, otherwise: str) -> Container | ForeignCode:
        if self.part.offload_id is not None:  # its container has said what it is
            return ForeignCode(otherwise)
        if isinstance(blob, Packed) and 0 not in head and _SOURCE_NAME.search(self.part.name):
            return ForeignCode(otherwise)  # unpacking a package's sources would cost the most
        with system_errors("cannot unpack"):
            container = self._list("file", embedded.parts(blob))
        return container if container.children else ForeignCode(otherwise)

    def _list(self, what: str, parts: Iterable[Part]) -> Container:
        container = Container(what)
        repeats: dict[str, int] = {}
        overlap = _Overlap()
        try:
            for part in parts:
                name = step = _step(part.name)
                while step in container.children:
                    repeats[name] = repeats.get(name, 1) + 1
                    step = f"{name}~{repeats[name]}"
                container.children[step] = TreeNode(part, self)
                if isinstance(blob := part.content, Blob):
                    blob.budget.spend(size=overlap.add(blob), items=1)
                    container.warning = blob.parent.warning if blob.parent else None
        except Error as error:
            if isinstance(error, limits.BudgetError) or not container.children:
                raise
            container.error = error.with_traceback(None)
        return container

    def _host(self, blob: Blob) -> Container | ForeignCode:
        sections = hosts.sections(blob.read())
        others = embedded.parts(blob, hosts.other_spans(sections, blob.size))
        if reference := hosts.kpack_reference(blob, sections):
            container = self._borrow(reference, others)
        else:
            container = self._list("host binary", chain(hosts.parts(blob, sections), others))
        container.host = blob
        return (
            container if container.children else ForeignCode("a host binary with no AMD GPU code")
        )

    def _borrow(self, reference: kpack.KpackReference, others: Iterable[Part]) -> Container:
        """A host's bundles from its kpack archives. The first to have a target gives it."""
        found = [node for path in reference.search_paths for node in self._beside(path)]
        by_number: dict[int, dict[str, Part]] = {}
        used, damaged = [], []
        for archive in dict.fromkeys(found):
            content = archive.content()
            if isinstance(content, Error):
                error = type(content)(f"in {archive.part.name}: {content}")
                damaged.append(Part(os.path.basename(archive.part.name), error))
            for bundle in content.children.values() if isinstance(content, Container) else ():
                if (number := reference.bundle_number(bundle.part.name)) is None:
                    continue
                used.append(archive)
                if not isinstance(targets := bundle.content(), Container):
                    damaged.append(Part(number, bundle.part.content))
                    continue
                for step, node in targets.children.items():
                    by_number.setdefault(int(number), {}).setdefault(step, node.part)
        if not by_number and not damaged:
            raise Error(
                f"the GPU code of {reference.kernel_name} is in a kpack archive, "
                f"and none has it at: {', '.join(reference.search_paths)}"
            )
        parts = [Part(str(n), partial(list, by_number[n].values())) for n in sorted(by_number)]
        container = self._list("host binary", chain(parts, damaged, others))
        container.kpacks = tuple(used)
        return container

    def _beside(self, path: str) -> Iterator["TreeNode"]:
        """The kpack archives at a path relative to this file, on disk or in its own archive."""
        pattern = glob.escape(path).replace(kpack.ANY_TARGET, "*")
        if pattern.count("*") > kpack.MAX_WILDCARDS or "\0" in path:
            return
        candidates: list[TreeNode] = []
        if isinstance(file := self.part.content, File):
            folder = os.path.dirname(os.path.realpath(file.path))
            pattern = os.path.normpath(os.path.join(glob.escape(folder), pattern))
            candidates = [file_node(p) for p in sorted(glob.glob(pattern)) if os.path.isfile(p)]
        elif self.parent and isinstance(archive := self.parent.content(), Container):
            folder = glob.escape(posixpath.dirname(self.part.name))
            pattern = posixpath.normpath(posixpath.join(folder, pattern))
            siblings = sorted(archive.children.values(), key=lambda node: node.part.name)
            candidates = [n for n in siblings if fnmatch.fnmatchcase(n.part.name, pattern)]
        for node in candidates:
            blob = node.part.content
            if isinstance(blob, Blob) and blob.head().startswith(kpack.MAGIC):
                yield node


class _Overlap:
    """Counts the bytes by which a container's parts add up to more than it holds."""

    def __init__(self) -> None:
        self._room: dict[Blob, int] = {}

    def add(self, blob: Blob) -> int:
        if not isinstance(blob, Slice) or blob.parent is None:
            return 0
        left = self._room.get(blob.parent, blob.parent.size) - blob.size
        self._room[blob.parent] = max(left, 0)
        return max(-left, 0)


def file_node(path: str) -> TreeNode:
    """The tree of a file. Those of the last few files are kept while they do not change."""
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise Error(getattr(error, "strerror", None) or str(error)) from None
    if not stat.S_ISREG(status.st_mode):
        raise Error("not a regular file")
    note_input(path)
    file = File(path, status)
    if status.st_size < _WORTH_KEEPING:
        return TreeNode(Part(file.path, file))
    slot = _slot(file.path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if not slot:
        slot.append(TreeNode(Part(file.path, file)))
    return slot[0]


@lru_cache(maxsize=32)
def _slot(*identity: object) -> list[TreeNode]:
    return []


def _refuse_placeholder(name: str, head: bytes) -> None:
    """A failed build or a checkout without Git LFS leaves files that only stand for code."""
    if not head and (is_named_like_code(name) or name.endswith(_PACKAGE_SUFFIXES)):
        raise FormatError("the file is empty")
    if is_named_like_code(name):
        if not any(head):
            raise FormatError("it starts with zeros, where a header should be")
        if any(magic.startswith(head) for magic in (elf.MAGIC, *bundles.MAGICS, kpack.MAGIC)):
            raise FormatError(f"it is truncated: it stops at {len(head):#x}, inside its header")
        if head.lstrip().lower().startswith(_WEB_PAGE):
            raise FormatError("it is a web page, as a failed download leaves")
    if head.startswith(_LFS_POINTER) and (is_named_like_code(name) or _HOLDER_NAME.search(name)):
        raise FormatError("it is a Git LFS pointer: fetch the file itself with `git lfs pull`")


def _is_tar(head: bytes) -> bool:
    return head.startswith(archives.TAR_MAGIC, archives.TAR_MAGIC_OFFSET)


def _step(name: str) -> str:
    """A name as one step of a source: printable, and never mistaken for the `::` between steps."""

    def escape(match: re.Match[str]) -> str:
        if not match[0].isascii() and match[0].isprintable():
            return match[0]
        return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))

    return _AWKWARD_IN_STEP.sub(escape, name[: archives.MAX_NAME_SIZE]) or "unnamed"
