"""The section, symbol, relocation and note tables."""

import random
import struct
import subprocess
import sys
from collections import Counter
from functools import cache

import pandas as pd
import pytest

import gfxflow
from gfxflow.api.code_object import CodeObject
from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf import structures as elf
from gfxflow.binary.elf.image import Image
from gfxflow.binary.elf.relocations import RelocationType, relocation_tables
from tests.binary import builders as b
from tests.binary.test_bad_input import mutated
from tests.programs import few

TABLES = ("sections", "symbols", "relocations", "notes")
BODY = """
s_getpc_b64 s[0:1]
s_add_u32 s0, s0, slots@rel32@lo+4
s_addc_u32 s1, s1, slots@rel32@hi+12
s_endpgm
"""
REST = """
.section .text.other,"ax"
s_nop 0
.type _Z6helperi,@function
_Z6helperi: s_setpc_b64 s[30:31]
.size _Z6helperi, 4
.data
.p2align 3
.quad 0
slots: .quad _Z6helperi, outside + 8, _Z6helperi
.weak "<b>&x"
"<b>&x": .long 0
.set minus, -2
.section .debug_frame
.quad 0, slots
.section .note.mine,"a",@note
.long 3, 4, 3
.asciz "me"
.p2align 2
.ascii "data"
"""
METADATA = {"amdhsa.version": [1, 2], "amdhsa.printf": ["x" * 50]}
BUILDS = {
    "unlinked": None,
    "linked": ["--build-id=0xabcdef12"],
    "packed": ["--pack-dyn-relocs=relr", "-z", "rel"],
    "kept": ["--emit-relocs"],
}


@cache
def built(kind):
    text, flags = b.kernel_text(body=BODY) + REST + b.note(METADATA), BUILDS[kind]
    return assemble(text, "gfx900", link=flags is not None, link_flags=flags or ())


def load(data):
    return CodeObject(Image(data, "some.co"))


def rows(table, columns):
    values = table[columns.split()].astype(object).values.tolist()
    return [tuple(None if value is pd.NA else value for value in row) for row in values]


def with_header(data, section, offset, value):
    """Change the 8 bytes at an offset in a section's header."""
    file, changed = elf.Elf(data), bytearray(data)
    index = file.sections.index(file.named(section))
    struct.pack_into("<Q", changed, file.header.e_shoff + 64 * index + offset, value)
    return bytes(changed)


@pytest.mark.parametrize("kind", BUILDS)
def test_the_tables_agree_with_the_numpy_reader(kind):
    obj = load(built(kind))
    image, file = obj._image, obj._image.elf
    assert rows(obj.sections(), "name offset size link info alignment") == [
        (section.name, *section[4:]) for section in file.sections
    ]
    placed = obj.sections().dropna(subset="address")
    assert set(rows(placed, "name address")) == {(s.name, s.address) for s in image.sections}
    symbols = obj.symbols().dropna(subset="address").query("type != 'SECTION'")
    assert set(rows(symbols, "name address size")) == {symbol[:3] for symbol in image.symbols}
    assert rows(obj.relocations(), "table type addend") == [
        (table.name, f"R_AMDGPU_{RelocationType(number).name}", addend)
        for table in relocation_tables(file)
        for _, number, _, addend in file.relocations(table, RelocationType.RELATIVE64)
    ]
    filled = obj.relocations().query("section == '.data'").address
    assert set(filled) == {*image.pointers, *(address for address, _ in image.opaque)}


@pytest.mark.parametrize("kind", BUILDS)
def test_symbols(kind):
    obj = load(built(kind))
    symbols = obj.symbols().query("table == '.symtab'").set_index("name")
    chosen = symbols.loc[["k", "_Z6helperi", "<b>&x", "outside", "minus"]]
    assert rows(chosen, "type binding visibility value") == [
        ("FUNC", "GLOBAL", "PROTECTED", None),
        ("FUNC", "LOCAL", "DEFAULT", None),
        ("NOTYPE", "WEAK", "DEFAULT", None),
        ("NOTYPE", "GLOBAL", "DEFAULT", None),
        ("NOTYPE", "LOCAL", "DEFAULT", -2),
    ]
    assert list(chosen.section[2:]) == [".data", None, "ABS"]
    assert list(chosen.address[3:]) == [None, None]
    helper = obj.function("helper")
    assert rows(chosen, "demangled address")[1] == ("helper(int)", helper.address)


@pytest.mark.parametrize(("kind", "table"), [("unlinked", ".rela.data"), ("linked", ".rela.dyn")])
def test_a_relocation_names_its_symbol_and_its_place(kind, table):
    found = load(built(kind)).relocations().query("symbol == 'outside'")
    assert rows(found, "type addend section offset table") == [
        ("R_AMDGPU_ABS64", 8, ".data", 16, table)
    ]


@pytest.mark.parametrize("kind", ["unlinked", "kept"])
def test_relocations_in_code_and_in_debug_sections(kind):
    obj = load(built(kind))
    found, entry = obj.relocations(), obj.function("k").address
    assert rows(found.query("section == '.text'"), "address offset type symbol") == [
        (entry + 8, 8, "R_AMDGPU_REL32_LO", ".data"),
        (entry + 16, 16, "R_AMDGPU_REL32_HI", ".data"),
    ]
    assert rows(found.query("section == '.debug_frame'"), "address offset") == [(None, 8)]


def test_a_notes_type_depends_on_its_owner():
    notes = load(built("linked")).notes().sort_values("owner")
    assert rows(notes, "owner type value") == [
        ("AMDGPU", "NT_AMDGPU_METADATA", METADATA),
        ("GNU", "NT_GNU_BUILD_ID", "abcdef12"),
        ("me", "0x3", b"data"),
    ]


def test_damaged_metadata_is_given_as_bytes():
    assert list(load(assemble(b.note(b"\xc1"), "gfx900")).notes().value) == [b"\xc1"]


def test_display():
    obj = load(built("linked").replace(b"minus", b"m\x1b\xffus"))
    html = obj.symbols()._repr_html_()
    assert "&lt;b&gt;&amp;x" in html and "<b>" not in html and "\x1b" not in html
    assert "m\x1b\\xffus" in set(obj.symbols().name)
    assert hex(obj.function("k").address) in html
    assert rows(obj.sections().query("name == '.text'"), "type flags") == [("PROGBITS", "AX")]
    assert "xxxx" not in obj.notes()._repr_html_()


def test_an_empty_table_has_its_columns():
    obj = load(b.code_object())
    assert obj.relocations().empty and "addend" in obj.relocations()
    assert obj.notes().empty and "owner" in obj.notes()


@pytest.mark.parametrize(
    ("table", "section", "offset", "value", "cause"),
    [
        ("symbols", ".symtab", 56, 1, "entries of 1 bytes"),
        ("symbols", ".symtab", 56, 0, "entry size"),
        ("symbols", ".symtab", 32, 24 << 50, "truncated"),
        ("symbols", ".strtab", 32, 2, "runs out of its string table"),
        ("relocations", ".rela.dyn", 32, 25, "middle of an entry"),
        ("relocations", ".rela.dyn", 40, 1, "refers to symbol"),
        ("notes", ".note", 32, 30, "truncated"),
    ],
)
def test_damage_is_named(table, section, offset, value, cause):
    obj = load(with_header(built("linked"), section, offset, value))
    with pytest.raises(gfxflow.FormatError, match=rf"^some\.co: .*{cause}"):
        getattr(obj, table)()
    assert len(obj.sections()) > 10


@pytest.mark.parametrize("kind", few(BUILDS))
def test_mutations_give_a_table_or_an_error(kind):
    rng, outcomes = random.Random(kind), Counter()
    for _ in range(80):
        try:
            obj = load(mutated(built(kind), rng))
        except gfxflow.Error:
            continue
        for table in TABLES:
            try:
                getattr(obj, table)()._repr_html_()
                outcomes["read"] += 1
            except (gfxflow.FormatError, gfxflow.UnsupportedError) as error:
                assert str(error).startswith("some.co: ") and str(error).isprintable()
                outcomes["refused"] += 1
    assert outcomes["read"] > outcomes["refused"] > 0


def test_analyses_do_not_import_pyelftools():
    script = (
        "import sys, gfxflow; obj = gfxflow.load('sample:fallthrough'); obj.proof();"
        "assert 'elftools' not in sys.modules; obj.notes(); sys.modules['elftools']"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
