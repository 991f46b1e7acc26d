"""Random programs as code objects.

Starting clang and lld costs more than a proof. So many programs go through them as one, and each is
then cut out and given the headers of an object of its own.
"""

import io
import re
import struct
from collections import defaultdict
from itertools import count, islice, pairwise
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from gfxflow.binary.assembler import assemble
from tests.proof.random_programs import Draft

START = 0x10000
HEADERS = 0x200  # the room for the file's header and the program headers
LABEL = re.compile(r"\b(main|text_end|descriptor|data|data_end|[fli]\d+)\b")
SYMBOL = re.compile(r"(kernel|function|exported) (\w+)")


class Built(NamedTuple):
    draft: Draft
    elf: bytes
    start: int
    contents: bytes
    """The code and data, from `start` on."""
    labels: dict[str, int]
    listing: dict[int, tuple[str, int]]
    """Each instruction's text, and the address after it."""
    functions: list[int]
    exported: list[int]
    pointers: dict[int, int]
    """What each word of the tables points at."""
    exported_pointers: list[int]


def _encoded(text, machine):
    """Spell as words what the hardware takes but the assembler refuses."""
    if match := re.fullmatch(r"v_readfirstlane_b32 m0, v(\d+)", text):
        return f".long {0x7EF80500 | int(match[1]):#x} ; {text}"
    if match := re.fullmatch(r"v_readlane_b32 m0, v(\d+), 0", text):
        return f".long 0xd289007c, {0x10100 | int(match[1]):#x} ; {text}"
    if text.startswith("v_dual_mov_b32") and machine.lanes == 64:
        x, x_source, y, y_source = map(int, re.findall(r"\bv(\d+)", text))
        words = 0xCA100100 | x_source, x << 24 | y >> 1 << 17 | 0x100 | y_source
        return f".long {words[0]:#x}, {words[1]:#x} ; {text}"
    return text


def _descriptor(draft):
    machine = draft.machine
    settings = {"next_free_vgpr": machine.vgprs, "next_free_sgpr": 100}
    settings["private_segment_fixed_size"] = 1024
    if machine.name in ("gfx90a", "gfx942"):
        settings["accum_offset"] = machine.vgprs
    if machine.generation >= 10 and not machine.banked:
        settings["wavefront_size32"] = int(machine.lanes == 32)
    if machine.architected:
        settings["enable_private_segment"] = 1
    else:
        settings["user_sgpr_private_segment_buffer"] = int(draft.asks_for_resource)
        settings["user_sgpr_flat_scratch_init"] = 1
        settings["system_sgpr_private_segment_wavefront_offset"] = 1
    lines = [f".amdhsa_{name} {value}" for name, value in settings.items()]
    return [".p2align 6", "descriptor:", ".amdhsa_kernel main", *lines, ".end_amdhsa_kernel"]


def source(draft):
    """The program as a file that `gfxflow.assemble` takes."""
    lines = [".text"]
    for line in draft.lines:
        if match := SYMBOL.fullmatch(line):
            kind, name = match.groups()
            lines += [f".globl {name}", f".protected {name}"] * (kind != "function")
            lines += [".p2align 8"] * (kind == "kernel") + [f".type {name},@function", f"{name}:"]
        else:
            lines.append(line if line.endswith(":") else "  " + _encoded(line, draft.machine))
    lines += [".rodata", *_descriptor(draft), '.section .data.rel.ro,"aw"', ".p2align 3"]
    for name, functions in draft.tables.items():
        if name in draft.exported_tables:
            lines += [f".globl {name}", f".protected {name}", f".type {name},@object"]
            lines.append(f".size {name}, {8 * len(functions)}")
        lines.append(f"{name}: .quad {', '.join(functions)}")
    return "\n".join(lines) + "\n"


def _block(draft):
    """Return the program as lines for one section, its labels, and its instructions."""
    lines, names, texts = [".p2align 8"], [], []
    for line in draft.lines:
        if line.endswith(":") or SYMBOL.fullmatch(line):
            names.append(line.split()[-1].removesuffix(":"))
            lines.append(f"{names[-1]}:")
        else:
            names.append(f"i{len(texts)}")
            texts.append(line)
            lines.append(f"{names[-1]}: {_encoded(line, draft.machine)}")
    lines += ["text_end:", *_descriptor(draft), "data:"]
    lines += [f"{name}: .zero {8 * len(table)}" for name, table in draft.tables.items()]
    names += ["text_end", "descriptor", "data", *draft.tables, "data_end"]
    lines += ["data_end:", ".data", ".long " + ", ".join(f"{n}-main" for n in names), ".text"]
    return lines, names, texts


def build(drafts):
    """Return a `Built` for each draft, in order."""
    groups, built = defaultdict(list), {}
    for draft in drafts:
        groups[draft.machine].append(draft)
    for machine, group in groups.items():
        blocks = [_block(draft) for draft in group]
        text = "".join(
            LABEL.sub(rf"p{n}_\1", "\n".join(lines)).replace(f".p{n}_data", ".data") + "\n"
            for n, (lines, _, _) in enumerate(blocks)
        )
        linked = assemble(text, machine.name, link_flags=["--strip-all"])
        sections = ELFFile(io.BytesIO(linked))
        code, places = (sections.get_section_by_name(name).data() for name in (".text", ".data"))
        offsets, at = (offset for (offset,) in struct.iter_unpack("<I", places)), 0
        for draft, (_, names, texts) in zip(group, blocks, strict=True):
            found = zip(names, islice(offsets, len(names)), strict=True)
            labels = {name: START + offset for name, offset in found}
            size = labels["data_end"] - START
            built[draft.seed] = _cut(draft, linked[:64], code[at : at + size], labels, texts)
            at += size + -size % 256
    return [built[draft.seed] for draft in drafts]


def _cut(draft, header, contents, labels, texts):
    bounds = pairwise([*(labels[f"i{n}"] for n in range(len(texts))), labels["text_end"]])
    listing = {at: (text, after) for (at, after), text in zip(bounds, texts, strict=True)}
    kinds = {match[2]: match[1] for match in map(SYMBOL.fullmatch, draft.lines) if match}
    functions = [labels[name] for name, kind in kinds.items() if kind != "kernel"]
    exported = [labels[name] for name, kind in kinds.items() if kind == "exported"]
    pointers, exported_pointers = {}, []
    for name, table in draft.tables.items():
        places = dict(zip(count(labels[name], 8), (labels[function] for function in table)))
        pointers |= places
        exported_pointers += places if name in draft.exported_tables else []
    elf = _object(header, contents, labels, _symbols(draft, kinds, labels), pointers)
    return Built(
        draft,
        elf,
        START,
        contents,
        labels,
        listing,
        functions,
        exported,
        pointers,
        exported_pointers,
    )


def _symbols(draft, kinds, labels):
    """Each is (is global, name, type, section, address, size), with the local ones first."""
    symbols = [(kind != "function", name, 2, 1, labels[name], 0) for name, kind in kinds.items()]
    symbols.append((True, "main.kd", 1, 2, labels["descriptor"], 64))
    for name in draft.exported_tables:
        symbols.append((True, name, 1, 3, labels[name], 8 * len(draft.tables[name])))
    return sorted(symbols)


def _object(header, contents, labels, symbols, pointers):
    """A shared object with the identity of `header`, and only what a loader reads."""
    strings, table = bytearray(1), [bytes(24)]

    def named(name):
        strings.extend(name.encode() + b"\0")
        return len(strings) - len(name) - 1

    for exported, name, kind, *place in symbols:  # global ones are protected
        table.append(
            struct.pack("<IBBHQQ", named(name), exported << 4 | kind, 3 * exported, *place)
        )
    local = 1 + sum(not symbol[0] for symbol in symbols)
    relative = b"".join(struct.pack("<QQQ", at, 13, to) for at, to in pointers.items())
    body, sections, segments = bytearray(contents), [bytes(64)], []

    def section(name, kind, flags, at, size, link=0, info=0, entry=0):
        address = START + at if flags else 0
        fields = named(name), kind, flags, address, HEADERS + at, size, link, info, 4, entry
        sections.append(struct.pack("<IIQQQQIIQQ", *fields))

    def segment(kind, flags, at, size):
        places = HEADERS + at, START + at, START + at
        segments.append(struct.pack("<IIQQQQQQ", kind, flags, *places, size, size, 4))

    for name, flags, access, first, last in [
        (".text", 6, 5, "main", "text_end"),
        (".rodata", 2, 4, "descriptor", "data"),
        (".data.rel.ro", 3, 6, "data", "data_end"),
    ]:
        extent = labels[first] - START, labels[last] - labels[first]
        section(name, 1, flags, *extent)
        segment(1, access, *extent)
    segment(0x6474E552, 4, *extent)  # PT_GNU_RELRO
    for name, kind, flags, data, link, info in [
        (".rela.dyn", 4, 2, relative, 5, 0),
        (".dynsym", 11, 2, b"".join(table[:1] + table[local:]), 7, 1),
        (".symtab", 2, 0, b"".join(table), 7, local),
    ]:
        section(name, kind, flags, len(body), len(data), link, info, 24)
        body += data
    section(".strtab", 3, 0, len(body), len(strings) + len(".strtab\0"))
    body += strings + bytes(-len(strings) % 8)
    header = bytearray(header)
    struct.pack_into("<QQQ", header, 24, 0, 64, HEADERS + len(body))
    struct.pack_into("<HHHH", header, 56, len(segments), 64, len(sections), len(sections) - 1)
    return bytes((header + b"".join(segments)).ljust(HEADERS, b"\0") + body + b"".join(sections))
