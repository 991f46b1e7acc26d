import io
import pickle
import struct

import pytest
from elftools.elf.elffile import ELFFile

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.errors import Error
from gfxflow.machine.targets import TargetId
from gfxflow.machine.traits import LLVM_PROCESSORS
from tests.binary import builders as b

LINKED_TEXT = (
    b.kernel_text(
        body="""
s_getpc_b64 s[4:5]
s_add_u32 s4, s4, helper@rel32@lo+4
s_addc_u32 s5, s5, helper@rel32@hi+12
s_getpc_b64 s[4:5]
s_add_u32 s4, s4, outside@gotpcrel32@lo+4
s_addc_u32 s5, s5, outside@gotpcrel32@hi+12
label: s_endpgm"""
    )
    + """
.section .text.helper,"ax"
.type helper,@function
s_nop 0
helper: s_setpc_b64 s[30:31]
.section .data.rel.ro,"aw"
table: .quad helper, k + 4, outside, outside + 8
.data
.globl variable
.type variable,@object
variable: .quad 7
.bss
zeros: .zero 16
"""
)


def image_of(text, target="gfx900", **options):
    return Image(assemble(text, target, **options), "x")


def addresses(image):
    return {symbol.name: symbol.address for symbol in image.symbols}


def reached(image, getpc):
    """The address that a get-PC and its two additions compute."""
    low, high = struct.unpack("<8xI4xi", image.read(getpc, 20))
    return getpc + 4 + (high << 32 | low)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": False},
        {"link_flags": ["--emit-relocs"]},
        {"link_flags": ["-z", "rel"]},
        {"link_flags": ["--pack-dyn-relocs=relr"]},
    ],
    ids=str,
)
def test_relocations(options):
    image = image_of(LINKED_TEXT.replace("table:", ".p2align 3\ntable:"), **options)
    at = addresses(image)
    assert [(kernel.name, kernel.entry) for kernel in image.kernels] == [("k", at["k"])]
    assert reached(image, at["k"]) == at["helper"]
    slot, table = reached(image, at["k"] + 20), at["table"]
    assert image.pointers == {
        slot: "outside",
        table: at["helper"],
        table + 8: at["k"] + 4,
        table + 16: "outside",
    }
    assert image.opaque == ((table + 24, 8),)
    places = (slot, table, at["variable"], at["zeros"])
    assert [image.section_at(place).read_only for place in places] == [True, True, False, False]
    assert image.read(at["zeros"], 1) is None


def test_without_relro_the_table_is_writable():
    image = image_of(LINKED_TEXT, link_flags=["-z", "norelro"])
    assert not image.section_at(addresses(image)["table"]).read_only


def test_an_object_file_gives_imports_addresses_and_marks_absolute_literals():
    body = """s_getpc_b64 s[4:5]
s_add_u32 s4, s4, outside@rel32@lo+4
s_addc_u32 s5, s5, outside@rel32@hi+12
s_mov_b32 s0, k@abs32@lo
s_branch far
.section .text.far,"ax"
far: s_endpgm"""
    image = image_of(b.kernel_text(body=body), link=False)
    assert image.imports == {reached(image, 0): "outside"}
    assert image.section_at(reached(image, 0)) is None
    assert image.opaque == ((24, 4),)
    assert 32 + 4 * struct.unpack("<h", image.read(28, 2))[0] == addresses(image)["far"]


def test_symbols_equal_pyelftools_once_each():
    image = image_of(LINKED_TEXT)
    table = ELFFile(io.BytesIO(image.data)).get_section_by_name(".symtab")
    expected = [(s["st_value"], s.name) for s in table.iter_symbols() if s["st_value"]]
    assert [(symbol.address, symbol.name) for symbol in image.symbols] == sorted(expected)
    found = {symbol.name: (symbol.kind, symbol.exported) for symbol in image.symbols}
    assert found["k"] == ("function", True)
    assert found["helper"] == ("function", False)
    assert found["label"] == ("label", False)
    assert found["variable"] == ("object", True)


def test_stripped_and_data_only_objects():
    stripped = image_of(LINKED_TEXT, link_flags=["--strip-all"])
    assert set(addresses(stripped)) == {"k", "k.kd", "variable"}
    assert len(stripped.kernels) == 1
    data_only = image_of(".data\n.quad 1")
    assert data_only.code_sections == data_only.kernels == ()


def test_more_sections_than_the_header_can_count():
    text = '.macro one\n.section .s\\@,""\n.endm\n.rept 65400\none\n.endr\n'
    text += '.section .text.last,"ax"\ns_nop 0\nlast: s_endpgm'
    assert addresses(image_of(text, link=False)) == {"last": 4}


def test_notes_merge_and_a_broken_one_costs_only_itself():
    text = "".join(b.kernel_text(name) for name in "abc")
    for name in ("a", "b", "gone"):
        text += b.note({"amdhsa.kernels": [{".name": "source name", ".symbol": f"{name}.kd"}]})
        text += b.note(b"\xc1") if name == "a" else ""
    image = image_of(text)
    assert [(k.name, bool(k.metadata)) for k in image.kernels] == [
        ("a", True),
        ("b", True),
        ("c", False),
    ]
    assert [fault[:2] for fault in image.faults] == [
        ("bad-metadata", None),
        ("missing-descriptor", "gone"),
    ]


@pytest.mark.parametrize("version", [4, 5, 6])
def test_versions(version):
    image = image_of(f".amdhsa_code_object_version {version}\ns_endpgm", "gfx906:xnack+")
    assert (image.version, str(image.target)) == (version, "gfx906:xnack+")


def test_version_3_has_its_own_feature_bits():
    data = bytearray(b.code_object("gfx906"))
    data[8], data[48:52] = 1, struct.pack("<I", 0x22F)
    image = Image(data, "x")
    assert (image.version, str(image.target)) == (3, "gfx906:sramecc+")


def test_every_processor_is_the_one_that_clang_names():
    for processor in LLVM_PROCESSORS:
        target = image_of("", processor, link=False).target
        assert target == TargetId(processor)
        assert target.isa_version is not None


def test_wave_size_and_preload():
    text = b.kernel_text("a") + b.kernel_text("b")
    data = bytearray(assemble(text, "gfx1100"))
    second = Image(data, "x").kernels[1]
    data[data.index(second.descriptor.data) + 57] &= ~4
    assert [kernel.wave_size for kernel in Image(data, "x").kernels] == [32, 64]
    directives = ".amdhsa_user_sgpr_kernarg_preload_length 2"
    preloading = image_of(b.kernel_text(directives=directives, target="gfx942"), "gfx942")
    assert preloading.kernels[0].preload_entry == preloading.kernels[0].entry + 256
    assert second.preload_entry is None
    without_prologue = image_of(b.kernel_text(directives=directives, target="gfx1250"), "gfx1250")
    assert without_prologue.kernels[0].preload_entry is None


def test_overlapping_sections_are_refused():
    flags = ["--no-check-sections", "--section-start=.text=0x9000", "--section-start=.data=0x9004"]
    with pytest.raises(Error, match=r"^x: sections \.text and \.data overlap"):
        image_of(LINKED_TEXT, link_flags=flags)


def test_pickles():
    image = image_of(LINKED_TEXT)
    assert pickle.loads(pickle.dumps(image)).kernels == image.kernels


def test_target_matching():
    target = TargetId.parse("gfx90a:xnack-:sramecc+")
    wanted = ("gfx90a", "GFX90A:xnack-", "gfx90a:xnack+", "gfx90")
    assert [target.matches(name) for name in wanted] == [True, True, False, False]
