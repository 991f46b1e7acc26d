"""One code object: its target, sections, symbols, kernels and relocations."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from gfxflow.binary.elf import relocations
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.metadata import KERNELS, Metadata, read_metadata
from gfxflow.binary.records import Buffer, align_up, located, signed
from gfxflow.errors import FormatError, UnsupportedError
from gfxflow.machine.descriptor import DESCRIPTOR_SIZE, Descriptor
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import MAX_WORKGROUP_SIZE

if TYPE_CHECKING:
    from gfxflow.binary.elf.lines import LineTable

DESCRIPTOR_SUFFIX = ".kd"

_OSABI_HSA = 64
_OTHER_ABIS = {0: "no operating system", 65: "PAL", 66: "Mesa"}
_FIRST_VERSION, _LAST_VERSION = 3, 6
_STT_AMDGPU_HSA_KERNEL = 10
_RELRO_NAMES = (".got", ".data.rel.ro")
_SECTION_ALIGNMENT = 256
_ENTRY = attrgetter("entry")
LINKER = "Linker: "


@dataclass(frozen=True)
class Section:
    """An allocated section. `data` is empty where the file stores none (`.bss`)."""

    name: str
    address: int
    size: int
    data: memoryview = field(repr=False)
    executable: bool
    read_only: bool


class SymbolKind(StrEnum):
    FUNCTION = "function"
    OBJECT = "object"
    LABEL = "label"


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    kind: SymbolKind
    exported: bool
    weak: bool = False


class Kernel(NamedTuple):
    """A kernel descriptor. Nothing says that `entry` lies in code: a check does."""

    name: str
    entry: int
    descriptor_address: int
    descriptor: Descriptor
    wave_size: int
    preload_entry: int | None  # where firmware that preloads the arguments starts the kernel
    metadata: Mapping[str, Any]
    descriptor_size: int = DESCRIPTOR_SIZE  # as its symbol gives it

    @property
    def entries(self) -> tuple[int, ...]:
        """A wave whose arguments are preloaded starts at the last."""
        return (self.entry,) if self.preload_entry is None else (self.entry, self.preload_entry)

    @property
    def segment_size(self) -> int | None:
        """The bytes of arguments that it says it takes."""
        declared = self.metadata.get(".kernarg_segment_size")
        return declared if isinstance(declared, int) else self.descriptor["KERNARG_SIZE"] or None

    @property
    def largest_block(self) -> int:
        most = self.metadata.get(".max_flat_workgroup_size")
        return (
            most if isinstance(most, int) and 0 < most < MAX_WORKGROUP_SIZE else MAX_WORKGROUP_SIZE
        )

    @property
    def required_block(self) -> tuple[int, int, int] | None:
        match self.metadata.get(".reqd_workgroup_size"):
            case [int(x), int(y), int(z)] if min(x, y, z) > 0 and x * y * z < 1 << 32:
                return x, y, z
        return None

    @property
    def has_dynamic_stack(self) -> bool:
        flagged = self.metadata.get(".uses_dynamic_stack") is True
        return flagged or bool(self.descriptor["USES_DYNAMIC_STACK"])


class Fault(NamedTuple):
    """Damage that costs a note or a kernel, and leaves the rest of the object readable."""

    code: str
    kernel: str | None
    message: str


_KINDS = {
    elf.STT_FUNC: SymbolKind.FUNCTION,
    _STT_AMDGPU_HSA_KERNEL: SymbolKind.FUNCTION,
    elf.STT_OBJECT: SymbolKind.OBJECT,
}


def identify(header: elf.Header) -> tuple[TargetId, int]:
    """The target and code object version in an ELF header, if gfxflow reads that version."""
    if header.e_machine != elf.EM_AMDGPU:
        raise FormatError(f"not an AMD GPU code object (its ELF machine is {header.e_machine})")
    if header.ei_osabi != _OSABI_HSA:
        abi = _OTHER_ABIS.get(header.ei_osabi, f"OS ABI {header.ei_osabi}")
        raise UnsupportedError(f"built for {abi}: only amdhsa code objects are supported")
    version = header.ei_abiversion + 2
    if not _FIRST_VERSION <= version <= _LAST_VERSION:
        raise UnsupportedError(
            f"code object v{version} is not supported, only v{_FIRST_VERSION} to v{_LAST_VERSION}"
        )
    return TargetId.from_flags(header.e_flags, version), version


class Image:
    """A code object, parsed as its parts are asked for.

    Addresses are link-time virtual addresses. The sections of a `.o` are given addresses, code
    first and from 0, and its relocations are applied to `Section.data`.
    """

    def __init__(self, data: Buffer, source: str) -> None:
        self.source = source
        self.data = bytes(data)
        with located(source):
            self.elf = elf.Elf(self.data)
            self.target, self.version = identify(self.elf.header)
            self.relocatable = self.elf.header.e_type == elf.ET_REL
            self.section_addresses = self._place_sections()  # by ELF section index

    def __reduce__(self) -> tuple[type["Image"], tuple[bytes, str]]:
        return Image, (self.data, self.source)

    def __repr__(self) -> str:
        return f"<Image {self.target} {self.source}>"

    @cached_property
    def sha256(self) -> str:
        import hashlib

        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def sections(self) -> tuple[Section, ...]:
        """The allocated sections, by address."""
        patched = self._relocated.patched if self.relocatable else {}
        sections = []
        with located(self.source):
            for index, address in self.section_addresses.items():
                header = self.elf.sections[index]
                data = self.elf.contents(header)
                if index in patched:
                    data = memoryview(bytes(patched[index]))
                executable = bool(header.sh_flags & elf.SHF_EXECINSTR)
                read_only = self._is_read_only(header)
                sections.append(
                    Section(header.name, address, header.sh_size, data, executable, read_only)
                )
        if self.relocatable and self._relocated.got[1]:
            address, size = self._relocated.got
            sections.append(Section(".got", address, size, memoryview(bytes(size)), False, True))
        return tuple(sorted(sections, key=lambda section: (section.address, section.size)))

    @cached_property
    def code_sections(self) -> tuple[Section, ...]:
        return tuple(section for section in self.sections if section.executable and section.size)

    def section_at(self, address: int) -> Section | None:
        starts, sections = self._by_address
        index = bisect_right(starts, address) - 1
        if index >= 0 and address < starts[index] + sections[index].size:
            return sections[index]
        return None

    def is_code(self, address: int) -> bool:
        section = self.section_at(address)
        return section is not None and section.executable

    def read(self, address: int, size: int) -> memoryview | None:
        """The stored bytes at an address, or None unless one section holds them all."""
        section = self.section_at(address)
        if section is None or address + size > section.address + len(section.data):
            return None
        return section.data[address - section.address :][:size]

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """The symbols defined in allocated sections, once each, by (address, name)."""
        found: dict[tuple[int, str], Symbol] = {}
        types = [section.sh_type for section in self.elf.sections]
        with located(self.source):
            for kind in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
                if types.count(kind) > 1:
                    raise FormatError("there are several symbol tables of one type")
                if kind in types:
                    table = self.elf.symbols(types.index(kind), placed_only=True)
                    self._add_symbols(table, found, dynamic=kind == elf.SHT_DYNSYM)
        return tuple([found[key] for key in sorted(found)])

    @property
    def metadata(self) -> Mapping[str, Any]:
        """All metadata notes, merged. Values are as the file has them: check their types."""
        return self._metadata.values

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels whose descriptor can be read, by (entry, name)."""
        return self._kernels[0]

    def kernels_at(self, entry: int) -> tuple[Kernel, ...]:
        first, last = (
            find(self.kernels, entry, key=_ENTRY) for find in (bisect_left, bisect_right)
        )
        return self.kernels[first:last]

    @property
    def variables(self) -> list[Symbol]:
        descriptors = {kernel.descriptor_address for kernel in self.kernels}
        objects = (symbol for symbol in self.symbols if symbol.kind is SymbolKind.OBJECT)
        return [symbol for symbol in objects if symbol.size and symbol.address not in descriptors]

    @property
    def faults(self) -> tuple[Fault, ...]:
        """Why a metadata note or a kernel is left out."""
        notes = (Fault("bad-metadata", None, message) for message in self._metadata.faults)
        return (*notes, *self._kernels[1])

    @property
    def pointers(self) -> Mapping[int, int | str]:
        """For each 8-byte slot that the loader fills: an address, or an imported symbol."""
        return self._relocated.pointers

    @property
    def opaque_targets(self) -> list[int]:
        """The addresses of which a `.o` has a half, or some other form, in its opaque bytes."""
        return sorted(self._relocated.opaque_targets)

    @cached_property
    def opaque(self) -> tuple[tuple[int, int], ...]:
        """(address, size) of the bytes that change at load in a way that `pointers` cannot tell.

        A pointer inside code is here too, since the instruction's literal is not what it seems.
        """
        in_code = [(at, relocations.POINTER_SIZE) for at in self.pointers if self.is_code(at)]
        return tuple(sorted({*self._relocated.opaque, *in_code}))

    def is_opaque(self, address: int, size: int) -> bool:
        """Whether any of these bytes is among those of `opaque`."""
        opaque = self._opaque_bytes
        return bool(opaque) and not opaque.isdisjoint(range(address, address + size))

    @cached_property
    def _opaque_bytes(self) -> frozenset[int]:
        return frozenset(a for at, size in self.opaque for a in range(at, at + size))

    @property
    def imports(self) -> Mapping[int, str]:
        """In a `.o`, the addresses made up for undefined symbols, outside all sections."""
        return self._relocated.imports

    @property
    def compiler(self) -> str | None:
        """The compiler that `.comment` names. For assembly there is only a linker."""
        try:
            section = self.elf.named(".comment")
            data = bytes(self.elf.contents(section)) if section else b""
        except FormatError:
            return None
        texts = filter(None, data.decode(errors="backslashreplace").split("\0"))
        return min(texts, key=lambda text: text.startswith(LINKER), default=None)

    @cached_property
    def lines(self) -> "LineTable":
        """The source line of each address, where there is DWARF."""
        from gfxflow.binary.elf.lines import read_lines

        return read_lines(self)

    def _place_sections(self) -> dict[int, int]:
        if not self.elf.sections:
            raise UnsupportedError("a code object with no section table is not supported")
        allocated = [
            (index, section)
            for index, section in enumerate(self.elf.sections)
            if index and section.sh_flags & elf.SHF_ALLOC
        ]
        if sum(len(self.elf.contents(section)) for _, section in allocated) > len(self.data):
            raise FormatError("sections overlap in the file")
        addresses, end = {}, -1
        for index, section in sorted(allocated, key=lambda s: ~s[1].sh_flags & elf.SHF_EXECINSTR):
            code = section.sh_flags & elf.SHF_EXECINSTR and section.sh_size
            if code and section.sh_type == elf.SHT_NOBITS:
                raise FormatError(
                    f"{section.name} is empty, as in a split debug file: the code is elsewhere"
                )
            # A gap keeps the end of one section from being the start of the next.
            placed = align_up(end + 1, max(section.sh_addralign, _SECTION_ALIGNMENT))
            addresses[index] = placed if self.relocatable else section.sh_addr
            if section.sh_size or not self.relocatable:
                end = addresses[index] + section.sh_size
            if addresses[index] + section.sh_size >= elf.ADDRESS_LIMIT:
                raise FormatError(f"section {section.name} lies outside the address space")
        extents = sorted((addresses[i], s.sh_size, s.name) for i, s in allocated if s.sh_size)
        for (start, size, name), (following, _, other) in pairwise(extents):
            if start + size > following:
                raise FormatError(f"sections {name} and {other} overlap at {following:#x}")
        return addresses

    def _is_read_only(self, section: elf.SectionHeader) -> bool:
        writable = bool(section.sh_flags & elf.SHF_WRITE)
        if self.relocatable:
            name = section.name + "."
            return not writable or any(name.startswith(relro + ".") for relro in _RELRO_NAMES)
        start, end = section.sh_addr, section.sh_addr + section.sh_size
        for segment in self.elf.segments:
            low, high = segment.p_vaddr, segment.p_vaddr + segment.p_memsz
            if segment.p_type == elf.PT_GNU_RELRO and low <= start and end <= high:
                return True
            if segment.p_type == elf.PT_LOAD and segment.p_flags & elf.PF_W:
                writable |= start < high and low < end
        return not writable

    def _add_symbols(
        self, table: elf.SymbolTable, found: dict[tuple[int, str], Symbol], dynamic: bool
    ) -> None:
        addresses, relocatable = self.section_addresses, self.relocatable
        label = SymbolKind.LABEL
        for name, address, size, kind, binding, visibility, home in zip(*table, strict=True):
            if home not in addresses or not name or kind in (elf.STT_SECTION, elf.STT_FILE):
                continue
            if relocatable:
                address += addresses[home]
            if address + size >= elf.ADDRESS_LIMIT:
                raise FormatError(f"symbol {name} lies outside the address space")
            visible = dynamic and visibility in (elf.STV_DEFAULT, elf.STV_PROTECTED)
            exported = binding != elf.STB_LOCAL and (relocatable or visible)
            if exported or (address, name) not in found:
                found[address, name] = Symbol(
                    name, address, size, _KINDS.get(kind, label), exported, binding == elf.STB_WEAK
                )

    @cached_property
    def _by_address(self) -> tuple[list[int], list[Section]]:
        sections = [section for section in self.sections if section.size]
        return [section.address for section in sections], sections

    @cached_property
    def _relocated(self) -> relocations.Relocated:
        with located(self.source):
            if not self.relocatable:
                return relocations.at_load(self.elf, self.read)
            addresses = self.section_addresses
            ends = (address + self.elf.sections[i].sh_size for i, address in addresses.items())
            return relocations.at_link(self.elf, addresses, max(ends, default=0))

    @cached_property
    def _metadata(self) -> Metadata:
        return read_metadata(self.elf)

    @cached_property
    def _kernels(self) -> tuple[tuple[Kernel, ...], tuple[Fault, ...]]:
        faults = []
        described: dict[str, Mapping[str, Any]] = {}
        for entry in self.metadata[KERNELS]:
            if isinstance(name := entry.get(".symbol"), str):
                described.setdefault(name, entry)
            else:
                kernel = name if isinstance(name := entry.get(".name"), str) else None
                faults.append(Fault("bad-metadata", kernel, "a kernel's metadata has no .symbol"))
        kernels, seen = [], set()
        traits = self.target.traits
        for symbol in self.symbols:
            by_name = symbol.name.endswith(DESCRIPTOR_SUFFIX) and symbol.kind != SymbolKind.FUNCTION
            if not by_name and symbol.name not in described:
                continue
            seen.add(symbol.name)
            name = symbol.name.removesuffix(DESCRIPTOR_SUFFIX)
            descriptor = self.read(symbol.address, DESCRIPTOR_SIZE)
            if descriptor is None:
                message = f"the descriptor at {symbol.address:#x} has fewer than 64 bytes"
                faults.append(Fault("descriptor-size", name, message))
            else:
                metadata = described.get(symbol.name, {})
                kernels.append(
                    _kernel(name, symbol, Descriptor(bytes(descriptor), traits), metadata)
                )
        for name in described:
            if name not in seen:
                message = f"the metadata names the descriptor {name}, which is not defined"
                kernel = name.removesuffix(DESCRIPTOR_SUFFIX)
                faults.append(Fault("missing-descriptor", kernel, message))
        return tuple(sorted(kernels, key=lambda k: (k.entry, k.name))), tuple(faults)


def _kernel(
    name: str, symbol: Symbol, descriptor: Descriptor, metadata: Mapping[str, Any]
) -> Kernel:
    entry, skipped = signed(symbol.address + descriptor.entry_offset, 64), descriptor.preload_offset
    second = None if skipped is None else entry + skipped
    return Kernel(
        name, entry, symbol.address, descriptor, descriptor.wave_size, second, metadata, symbol.size
    )
