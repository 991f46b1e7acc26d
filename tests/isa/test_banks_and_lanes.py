"""Which VGPR bank an operand takes, and how much of exec and of a block an instruction touches."""

import re
from functools import cache

import numpy as np
import pytest

from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.image import Image
from gfxflow.isa.decoder import decode
from gfxflow.isa.instruction import AccessKind
from gfxflow.isa.tables.loading import load_tables
from gfxflow.machine.registers import VGPR0, range_name

DST_SHIFT = 6
BANKS = 0b11_10_01_00  # DST, SRC2, SRC1, SRC0
# As llvm-objdump 22 prints them under those banks.
BANKED = (
    "global_load_b32 v0 /*v768*/, v[4:5], off",
    "global_load_b32 v0 /*v768*/, v4, s[0:1]",
    "scratch_load_b64 v[0:1] /*v[768:769]*/, off, off",
    "flat_atomic_add_u32 v0 /*v768*/, v[4:5], v1 /*v257*/ th:TH_ATOMIC_RETURN",
    "buffer_load_b32 v0 /*v768*/, v1, s[0:3], null offen",
    "buffer_store_b32 v0 /*v768*/, v1, s[0:3], null offen",
    "global_load_async_to_lds_b32 v1 /*v769*/, v[4:5], off",
    "global_store_b32 v[4:5], v1 /*v257*/, off",
    "ds_store_2addr_b32 v0, v1 /*v257*/, v2 /*v514*/",
    "v_fmamk_f32 v0 /*v768*/, v1, 0x12345678, v2 /*v514*/",
    "v_fmac_f32_e32 v0 /*v768*/, v1, v2 /*v258*/",
)
MASKS = (
    "s_and_saveexec_b32 s0, s1",
    "s_andn2_wrexec_b32 s0, s1",
    "s_or_saveexec_b64 s[0:1], -1",
    "v_cmpx_eq_u32_e32 0, v1",
    "v_cmpx_eq_u32_e64 v1, 0",
    "s_cbranch_execz 0",
    "v_readfirstlane_b32 s0, v1",
)


@cache
def decoded(lines, target):
    image = Image(assemble("\n".join(lines), target), "snippets")
    return decode(target, [(s.address, s.data) for s in image.code_sections])


def show(accesses):
    return [
        range_name(a.register, a.count) + "?" * (a.kind == AccessKind.CONDITIONAL) for a in accesses
    ]


@pytest.mark.parametrize("target", ["gfx1250", "gfx1251"])
def test_banks_are_llvms(target):
    code = decoded(tuple(re.sub(r" /\*.*?\*/", "", line) for line in BANKED), target)
    assert tuple(code.texts(0, len(BANKED), banks=np.full(len(code), BANKS, np.uint8))) == BANKED


def test_every_vector_result_takes_the_dst_bank():
    tables, wrong, seen = load_tables("gfx1250"), set(), 0
    for form in range(1, len(tables.op)):
        bits = int.from_bytes(tables.match[:, form].astype("<u4").tobytes(), "little")
        whole = tables.form(form).instruction(bits, 4 * int(tables.words[form]))
        for part in whole.parts or [whole]:
            if (result := part.operands.get("dst")) and (result.register or 0) >= VGPR0:
                seen += 1
                wrong |= {part.op} if result.bank_shift != DST_SHIFT else set()
    assert seen > 2000
    assert not wrong


@pytest.mark.parametrize(
    ("target", "wave_size", "read", "written"),
    [
        *((target, 32, "exec_lo", "exec_lo") for target in ("gfx1030", "gfx1201", "gfx1250")),
        ("gfx1100", 32, "exec_lo", "exec_lo"),
        ("gfx1100", 64, "exec", "exec"),
        ("gfx1100", 0, "exec", "exec?"),
    ],
)
def test_exec_is_as_wide_as_the_op_or_the_wave(target, wave_size, read, written):
    code = decoded(MASKS, target).with_wave_sizes(wave_size)
    found = [
        [" ".join(name for name in show(side) if "exec" in name) for side in (i.reads, i.writes)]
        for i in map(code.at, range(len(MASKS)))
    ]
    fixed = [["exec_lo", "exec_lo"], ["exec_lo", "exec_lo"], ["exec", "exec"]]
    assert found == [*fixed, [read, written], [read, written], [read, ""], [read, ""]]


@pytest.mark.parametrize("target", ["gfx1201", "gfx1250"])
def test_a_block_load_may_leave_any_of_its_registers(target):
    lines = ("global_load_block v[8:39], v[0:1], off", "scratch_load_block v[8:39], off, s0")
    for found in map(decoded(lines, target).at, range(2)):
        assert show(found.writes) == ["v[8:39]?"]
        assert "m0" in show(found.reads)


@pytest.mark.parametrize(("target", "unit"), [("gfx1100", "lds"), ("gfx1201", "ds")])
def test_direct_and_parameter_loads_read_m0(target, unit):
    lines = (f"{unit}_direct_load v1", f"{unit}_param_load v1, attr0.x")
    for found in map(decoded(lines, target).at, range(2)):
        assert (show(found.reads), show(found.writes)) == (["m0", "exec"], ["v1"])
