"""The model of the loader accepts sound objects, and each of its checks can fail."""

import io
import struct
from functools import cache

import msgpack
import pytest
from elftools.elf.elffile import ELFFile

import gfxflow
from tests.patch import loader

TARGETS = ("gfx942", "gfx1100", "gfx1250")
KERNEL, OTHER = "_Z5saxpyfPKfPfjj.kd", "_Z8validatePKf.kd"


@cache
def tour(target, rule=None):
    obj = next(each for each in gfxflow.open("sample:tour") if target in str(each))
    return bytes((obj.patch(rule) if rule else obj).data)


class Copy:
    """An object to damage, with the file offsets of its parts."""

    def __init__(self, target="gfx942", rule="count-blocks"):
        self.data = bytearray(tour(target, rule))
        self.elf = ELFFile(io.BytesIO(self.data))

    def put(self, offset, layout, *values):
        struct.pack_into("<" + layout, self.data, offset, *values)

    def add(self, offset, amount):
        self.put(offset, "q", struct.unpack_from("<q", self.data, offset)[0] + amount)

    def section(self, name):
        return self.elf.get_section_by_name(name)

    def header(self, name):
        return self.elf["e_shoff"] + 64 * self.elf.get_section_index(name)

    def start(self, name):
        return self.section(name)["sh_offset"]

    def segment(self, kind, number=0):
        found = [i for i, each in enumerate(self.elf.iter_segments()) if each["p_type"] == kind]
        return self.elf["e_phoff"] + 56 * found[number]

    def symbol(self, table, name=KERNEL):
        names = [each.name for each in self.section(table).iter_symbols()]
        return self.start(table) + 24 * names.index(name)

    def descriptor(self):
        address = self.section(".dynsym").get_symbol_by_name(KERNEL)[0]["st_value"]
        return next(self.elf.address_offsets(address))

    def note(self, **changes):
        """Change the first kernel's entry. Dropping the last one's arguments makes room."""
        start = self.start(".note")
        size = struct.unpack_from("<I", self.data, start + 4)[0]
        kernels = msgpack.unpackb(self.data[start + 20 : start + 20 + size])["amdhsa.kernels"]
        kernels[0] |= {f".{key}": value for key, value in changes.items()}
        kernels[-1][".args"] = []
        notes = {"amdhsa.kernels": kernels, "pad": bytes(256)}
        notes["pad"] += bytes(size - len(msgpack.packb(notes)))
        self.put(start + 20, f"{size}s", msgpack.packb(notes))


def swap_last_segments(c):
    a, b = c.segment("PT_LOAD", -2), c.segment("PT_LOAD", -1)
    c.data[a : a + 56], c.data[b : b + 56] = c.data[b : b + 56], c.data[a : a + 56]


def append_program_headers(c):
    c.put(32, "Q", len(c.data))
    c.data += c.data[c.elf["e_phoff"] :][: 56 * c.elf["e_phnum"]]


def define_twice(c):
    for table in (".symtab", ".dynsym"):
        c.put(c.symbol(table, OTHER), "4s", bytes(c.data[c.symbol(table) :][:4]))


def give_another_section(c):
    for table in (".symtab", ".dynsym"):
        c.put(c.symbol(table) + 6, "H", c.elf.get_section_index(".text"))


def relocate_a_descriptor(c):
    c.put(c.start(".rela.dyn"), "Q", c.section(".rodata")["sh_addr"])


def end_with_code(c):
    c.put(c.start(".gfxflow.text") + c.section(".gfxflow.text")["sh_size"] - 384, "I", 0xBF810000)


DAMAGE = {
    "differs between file and memory": lambda c: c.add(c.segment("PT_LOAD", 1) + 8, 4),
    "larger in the file": lambda c: c.add(c.segment("PT_LOAD", 1) + 40, -4),
    "overlaps": lambda c: c.add(c.header(".rela.dyn") + 32, 24),
    "outside the allocation": swap_last_segments,
    "program header table is out of bounds": append_program_headers,
    "no section headers": lambda c: c.put(60, "H", 0),
    "needs one .dynsym": lambda c: c.put(c.header(".dynsym") + 4, "I", 1),
    ".symtab and .dynsym disagree": lambda c: c.add(c.symbol(".dynsym") + 8, 64),
    "defined twice": define_twice,
    "is outside .text": give_another_section,
    ".kd differs": relocate_a_descriptor,
    "bad entry": lambda c: c.add(c.descriptor() + 16, 4),
    "relocation type 5": lambda c: c.put(c.start(".rela.dyn") + 8, "I", 5),
    "has no symbol": lambda c: c.put(c.start(".rela.dyn") + 12, "I", 9999),
    "relocation at .* out of bounds": lambda c: c.put(c.start(".rela.dyn"), "Q", 1 << 30),
    "would not be applied": lambda c: c.put(c.header(".rela.dyn") + 44, "I", 1),
    "not an HSA object": lambda c: c.put(18, "H", 62),
    "version 2": lambda c: c.put(8, "B", 0),
    "unknown target": lambda c: c.put(48, "B", 0),
    "scratch is 0 in the note": lambda c: c.put(c.descriptor() + 4, "I", 16),
    "scratch is 16 in the note": lambda c: c.note(private_segment_fixed_size=16),
    "different metadata": lambda c: c.put(c.segment("PT_NOTE") + 32, "Q", 0),
    "unreadable": lambda c: c.put(c.start(".note") + 20, "B", 0xC1),
    "note and the symbols disagree": lambda c: c.note(symbol="other.kd"),
    "no tail": end_with_code,
}


@pytest.mark.parametrize("rule", [None, "count-blocks", "split-ds-pairs"])
@pytest.mark.parametrize("target", TARGETS)
def test_the_tour_loads(target, rule):
    loaded = loader.load(tour(target, rule))
    assert len(loaded.kernels) == 5 and len(loaded.kernels[KERNEL[:-3]]) == 64
    assert ("gfxflow_counters" in loaded.variables) == (rule == "count-blocks")
    loader.same_places(tour(target), tour(target, rule))


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_rejected(message):
    copy = Copy()
    DAMAGE[message](copy)
    with pytest.raises(loader.LoadError, match=message):
        loader.load(copy.data)


@pytest.mark.parametrize(
    ("machine", "wave32", "count", "most", "others"),
    [
        (0x2A, 0, "vgpr", 16, {}),  # gfx803
        (0x2A, 0, "sgpr", 32, {}),
        (0x30, 0, "agpr", 16, {}),  # gfx908
        (0x4C, 0, "vgpr", 20, {}),  # gfx942, split at 20
        (0x4C, 0, "vgpr", 32, {"agpr_count": 12}),
        (0x4C, 0, "agpr", 12, {}),
        (0x4C, 0, "sgpr", 32, {}),
        (0x41, 0, "vgpr", 16, {}),  # gfx1100
        (0x41, 1, "vgpr", 32, {}),
        (0x41, 1, "sgpr", 108, {}),
        (0x49, 1, "vgpr", 64, {}),  # gfx1250
    ],
)
def test_register_counts_end_where_the_grant_does(machine, wave32, count, most, others):
    copy = Copy(rule=None)
    copy.put(48, "B", machine)
    # Four granules of each file for the first kernel, and all there are for the rest.
    for number in range(5):
        rsrc3, rsrc1 = (63, 0x3FF) if number else (4, 3 << 6 | 3)
        copy.put(copy.descriptor() + 64 * number + 44, "II4xH", rsrc3, rsrc1, wave32 << 10)
    copy.note(**{f"{count}_count": most}, **others)
    loader.load(copy.data)
    copy.note(**{f"{count}_count": most + 1})
    with pytest.raises(loader.LoadError, match=f"{most + 1} .*{count.upper()}s"):
        loader.load(copy.data)


@pytest.mark.parametrize(
    ("kind", "expected"), [(1, 0x20), (2, 0x3), (3, 0x3_0000_0020), (6, 0x20), (13, 0x3_0000_0020)]
)
def test_relocations_are_applied(kind, expected):
    copy = Copy()
    copy.put(copy.start(".rela.dyn") + 8, "IIq", kind, 0, 0x3_0000_0020)
    loaded, got = loader.load(copy.data), copy.section(".got")["sh_addr"]
    assert struct.unpack_from("<Q", loaded.memory, got - loaded.base) == (expected,)


MOVES = {
    ".relro_padding moved": lambda c: c.add(c.header(".relro_padding") + 16, 8),
    ".text moved or resized": lambda c: c.add(c.header(".text") + 32, -4),
    ".hash is no longer loaded": lambda c: c.put(c.header(".hash") + 8, "Q", 0),
    "bytes of .hash changed": lambda c: c.add(c.start(".hash"), 1),
}


@pytest.mark.parametrize("message", MOVES)
def test_a_move_that_loads_is_still_noticed(message):
    copy = Copy(rule=None)
    MOVES[message](copy)
    loader.load(copy.data)
    with pytest.raises(loader.LoadError, match=message):
        loader.same_places(tour("gfx942"), copy.data)
