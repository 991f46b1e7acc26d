"""A model of ROCm's code-object loader. It shares no code with gfxflow, so it can be a witness.

It is stricter than the loader: what that would load wrongly without a word is an error here.
"""

import struct
import zlib
from collections import namedtuple
from itertools import pairwise

import msgpack
import numpy as np

Loaded = namedtuple("Loaded", "memory base kernels variables sections descriptors")
Segment = namedtuple("Segment", "type flags offset address physical filesz memsz align")
Section = namedtuple("Section", "name type flags address offset size link info align entsize")
Symbol = namedtuple("Symbol", "address size section")
SYMBOL = np.dtype("<u4, u1, u1, <u2, <u8, <u8")  # name, info, other, section, value, size

PT_LOAD, PT_NOTE = 1, 4
SYMTAB, STRTAB, RELA, DYNAMIC, NOTE, NOBITS, REL, DYNSYM = 2, 3, 4, 6, 7, 8, 9, 11
ALLOC, CODE = 2, 4
# Width and shift of ABS32_LO, ABS32_HI, ABS64, ABS32 and RELATIVE64.
RELOCATIONS = {1: (4, 0), 2: (4, 32), 3: (8, 0), 6: (4, 0), 13: (8, 0)}
S_NOP, S_CODE_END = struct.pack("<I", 0xBF800000), struct.pack("<I", 0xBF9F0000)
TAIL = 384

# Values of EF_AMDGPU_MACH, grouped by how a descriptor counts registers.
GCN = {*range(0x28, 0x33), 0x3C, 0x51}  # gfx8, and gfx9 up to gfx908 and gfx90c
UNIFIED = {0x3F, 0x40, 0x4B, 0x4C, 0x4F, 0x5F}  # gfx90a, gfx94x, gfx950
RDNA = {*range(0x33, 0x3A), 0x3D, 0x3E, *range(0x41, 0x49), 0x4A, 0x4E}
RDNA |= {*range(0x52, 0x56), 0x58, 0x59}
GFX125X = {0x49, 0x5A}


class LoadError(Exception):
    pass


def require(condition, message):
    if not condition:
        raise LoadError(message)


def take(data, offset, size, what):
    require(size == 0 or 0 <= offset <= len(data) - size, f"{what} is out of bounds")
    return data[offset : offset + size]


def contents(data, section):
    if section.type == NOBITS:
        return bytes(section.size)
    return take(data, section.offset, section.size, f"section {section.name}")


def string(table, offset):
    end = table.find(b"\0", offset)
    require(end >= 0, "a name is outside its string table")
    return table[offset:end].decode(errors="surrogateescape")


def linked(sections, index, *types):
    require(index < len(sections) and sections[index].type in types, f"bad link to {index}")
    return sections[index]


def headers(data):
    """Return the part of the file that the runtime keeps, its target, segments and sections."""
    fields = struct.unpack("<7sBB7xHH12xQQI2x5H", take(data, 0, 64, "the ELF header"))
    magic, abi, version, kind, machine, phoff, shoff, flags, phsize, phnum, *rest = fields
    shsize, shnum, shstrndx = rest
    require((magic, abi, kind, machine) == (b"\x7fELF\2\1\1", 64, 3, 224), "not an HSA object")
    require(1 <= version <= 4, f"code object version {version + 2} is not modelled")
    require(flags & 255 in GCN | UNIFIED | RDNA | GFX125X, f"unknown target {flags & 255:#x}")
    require(shoff and shnum, "no section headers")
    require((phsize, shsize) == (56, 64), "wrong size of a header")
    table = take(data, shoff, shnum * 64, "the section header table")
    sections = [Section(*row) for row in struct.iter_unpack("<IIQQQQIIQQ", table)]
    # The runtime gets a bare pointer. Of sections at one offset, assume that the first counts.
    last, end = max(sections, key=lambda each: each.offset), shoff + len(table)
    if last.offset > shoff:
        end = last.offset + (0 if last.type == NOBITS else last.size)
    data = take(data, 0, end, "the last section")
    take(data, shoff, len(table), "the section header table")
    names = contents(data, linked(sections, shstrndx, STRTAB))
    sections = [each._replace(name=string(names, each.name)) for each in sections]
    table = take(data, phoff, phnum * 56, "the program header table")
    segments = [Segment(*row) for row in struct.iter_unpack("<IIQQQQQQ", table)]
    return data, flags & 255, segments, sections


def allocate(data, segments, sections):
    loads = [each for each in segments if each.type == PT_LOAD]
    require(loads, "no PT_LOAD")
    base, end = loads[0].address, loads[-1].address + loads[-1].memsz
    require(0 < end - base < 1 << 32, f"cannot allocate {end - base} bytes")
    memory = bytearray(end - base)
    for each in loads:
        what, start = f"the segment at {each.address:#x}", each.address - base
        require(0 <= start <= len(memory) - each.memsz, f"{what} is outside the allocation")
        require(each.filesz <= each.memsz, f"{what} is larger in the file than in memory")
        memory[start : start + each.filesz] = take(data, each.offset, each.filesz, what)
    placed = [each for each in sections if each.flags & ALLOC and each.size]
    for low, high in pairwise(sorted(placed, key=lambda each: each.address)):
        require(low.address + low.size <= high.address, f"{low.name} overlaps {high.name}")
    for each in placed:
        found = take(memory, each.address - base, each.size, f"the address of {each.name}")
        require(found == contents(data, each), f"{each.name} differs between file and memory")
    return memory, base


def symbols(data, sections, table):
    require(table.entsize == 24 and table.size % 24 == 0, f"{table.name} has a wrong entry size")
    names = contents(data, linked(sections, table.link, STRTAB))
    return np.frombuffer(contents(data, table), SYMBOL), names


def global_objects(data, sections, table):
    rows, names = symbols(data, sections, table)
    info, found = rows["f1"], {}
    defined_objects = (info >> 4 != 0) & (info & 15 == 1) & (rows["f3"] != 0)
    for name, _, _, index, address, size in rows[defined_objects].tolist():
        name = string(names, name)
        require(name not in found, f"{name} is defined twice in {table.name}")
        require(index < len(sections) and sections[index].flags & ALLOC, f"{name} is not loaded")
        home = sections[index]
        require(0 <= address - home.address <= home.size - size, f"{name} is outside {home.name}")
        found[name] = Symbol(address, size, index)
    return found


def relocate(data, sections, table, memory, base):
    """Apply a table as if the object were loaded at the addresses that it was linked for."""
    if table.type == REL or table.info:
        # A table that is not allocated only records what the linker has already done.
        require(not table.flags & ALLOC, f"{table.name} would not be applied")
        return
    require(table.size % 24 == 0, f"{table.name} has a wrong entry size")
    rows, names = symbols(data, sections, linked(sections, table.link, SYMTAB, DYNSYM))
    for address, kind, index, value in struct.iter_unpack("<QIIq", contents(data, table)):
        require(kind in RELOCATIONS, f"relocation type {kind} is not supported")
        require(index < len(rows), f"the relocation at {address:#x} has no symbol")
        if kind != 13 and index:
            name, _, _, section, target, _ = rows[index].tolist()
            # The host defines the rest. An address made from the name shows a mix-up.
            value += target if section else zlib.crc32(string(names, name).encode()) << 16
        width, shift = RELOCATIONS[kind]
        take(memory, address - base, width, f"the relocation at {address:#x}")
        value = (value >> shift) % (1 << 8 * width)
        memory[address - base : address - base + width] = value.to_bytes(width, "little")


def metadata(areas):
    """Return the kernels' entries in the notes. A linked object can hold several notes."""
    entries = []
    for area in areas:
        at = 0
        while at < len(area):
            name_size, size, kind = struct.unpack("<III", take(area, at, 12, "a note"))
            start = at + 12 + (name_size + 3 & ~3)
            body = take(area, start, size, "a note")
            if kind == 32 and area[at + 12 : at + 12 + name_size] == b"AMDGPU\0":
                try:
                    entries += msgpack.unpackb(body).get("amdhsa.kernels", [])
                except (ValueError, TypeError, AttributeError) as error:
                    raise LoadError(f"the metadata is unreadable: {error!r}") from error
            at = start + (size + 3 & ~3)
    return entries


def check_resources(name, descriptor, entry, target):
    scratch, rsrc3, rsrc1, properties = struct.unpack("<4xI36xII4xH6x", descriptor)
    noted = entry.get(".private_segment_fixed_size")
    require(
        noted == scratch, f"{name}: scratch is {noted} in the note, {scratch} in the descriptor"
    )
    if target in GCN | UNIFIED:
        granule, sgprs = 8 if target in UNIFIED else 4, ((rsrc1 >> 6 & 15) + 1) * 8
    else:
        # From gfx10 on, a wave has all 106 SGPRs and VCC whatever the descriptor says.
        granule, sgprs = 16 if target in GFX125X else 8 if properties >> 10 & 1 else 4, 108
    vgprs = ((rsrc1 & 63) + 1) * granule
    used = {kind: entry.get(f".{kind.lower()}_count", 0) for kind in ("SGPR", "VGPR", "AGPR")}
    limits = [("VGPR", used["VGPR"], vgprs), ("AGPR", used["AGPR"], vgprs)]
    # Assembly kernels, such as AITER's, give no AGPR count, and one overstates its SGPRs.
    if target not in UNIFIED or ".agpr_count" in entry:
        limits.append(("SGPR", used["SGPR"], sgprs))
    if target in UNIFIED and ".agpr_count" in entry:
        # One file is split at ACCUM_OFFSET, and the note's VGPR count covers both parts.
        split = ((rsrc3 & 63) + 1) * 4
        limits.append(("AGPR", used["AGPR"], vgprs - split))
        limits.append(("ordinary VGPR", used["VGPR"] - used["AGPR"], split))
    for kind, count, limit in limits:
        require(count <= limit, f"{name}: the note has {count} {kind}s, the descriptor {limit}")


def load(data):
    data, target, segments, sections = headers(bytes(data))
    memory, base = allocate(data, segments, sections)

    tables = [each for each in sections if each.type in (SYMTAB, DYNSYM)]
    kinds = sorted(each.type for each in tables)
    require(kinds in ([DYNSYM], [SYMTAB, DYNSYM]), "needs one .dynsym and at most one .symtab")
    views = [global_objects(data, sections, table) for table in tables]
    differing = sorted({name for name, _ in views[0].items() ^ views[-1].items()})
    require(not differing, f".symtab and .dynsym disagree about {differing[:5]}")

    for each in sections:
        if each.type in (RELA, REL):
            relocate(data, sections, each, memory, base)
        if each.name == ".gfxflow.text":
            tail = contents(data, each)[-TAIL:]
            # s_code_end came with gfx10.
            fillers = [S_NOP] if target in GCN | UNIFIED else [S_NOP, S_CODE_END]
            filled = any(tail == word * (TAIL // 4) for word in fillers)
            require(filled, f"{each.name} has no tail of {TAIL} bytes for prefetch")

    entries = metadata(contents(data, each) for each in sections if each.type == NOTE)
    notes = [take(data, s.offset, s.filesz, "PT_NOTE") for s in segments if s.type == PT_NOTE]
    require(entries == metadata(notes), "PT_NOTE and the note sections hold different metadata")

    kernels, variables, descriptors = {}, {}, {}
    code = [each for each in sections if each.flags & ALLOC and each.flags & CODE]
    for name, (address, size, index) in views[0].items():
        if not name.endswith(".kd"):
            variables[name] = (address, size)
            continue
        home = sections[index]
        require(address + 64 <= home.address + home.size, f"{name} is outside {home.name}")
        descriptor = take(data, home.offset + address - home.address, 64, name)
        loaded = memory[address - base : address - base + 64]
        require(descriptor == loaded, f"{name} differs between file and memory")
        # The loader trusts the entry, and the hardware drops its low eight bits.
        start = address + struct.unpack_from("<q", descriptor, 16)[0]
        inside = any(0 <= start - each.address < each.size for each in code)
        require(inside and start % 256 == 0, f"{name} has a bad entry, {start:#x}")
        kernels[name[:-3]], descriptors[name] = descriptor, address
    unmatched = sorted(descriptors.keys() ^ {entry.get(".symbol", "") for entry in entries})
    require(not unmatched, f"the note and the symbols disagree about {unmatched[:5]}")
    for entry in entries:
        name = entry[".symbol"][:-3]
        check_resources(name, kernels[name], entry, target)
    return Loaded(memory, base, kernels, variables, sections, descriptors)


def same_places(before, after):
    """Linked code holds distances to its data, so nothing allocated may move."""
    old, new = load(before), load(after)
    for each in (old, new):
        for address in old.descriptors.values():
            each.memory[address - each.base : address - each.base + 64] = bytes(64)
    for index, was in enumerate(old.sections):
        if not was.flags & ALLOC:
            continue
        now = new.sections[index] if index < len(new.sections) else None
        require(now and now.flags & ALLOC, f"{was.name} is no longer loaded")
        require((now.address, now.size) == (was.address, was.size), f"{was.name} moved or resized")
        if not was.flags & CODE and was.type not in (NOTE, DYNAMIC):
            a, b = (take(x.memory, was.address - x.base, was.size, was.name) for x in (old, new))
            require(a == b, f"the bytes of {was.name} changed")
