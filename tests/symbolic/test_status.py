"""What is and is not claimed of small functions in assembly, and their chains."""

# ruff: noqa: E501

import random

import pytest

import gfxflow
from gfxflow.semantics.meaning import plain_meaning
from gfxflow.symbolic.algebra import z3_solver as solver
from gfxflow.symbolic.algebra.normal import Normalizer
from gfxflow.symbolic.algebra.terms import Terms
from gfxflow.symbolic.evaluation.machine import execute
from gfxflow.symbolic.evaluation.memory import Undecided
from gfxflow.symbolic.evaluation.outcome import Subject, initial_state
from tests.flow.programs import source

STORE = "global_store_dword v[4:5], {}, off"
LOAD = "global_load_dword {}, v[6:7], off"
SCALAR = "s_load_dword s4, s[8:9], {}; s_waitcnt 0; v_mov_b32 v0, s4"

# name: (before, after, status, words of the reason)
CASES = {
    "renamed": ("v_and_b32 v3, v0, v1; v_or_b32 v0, v3, v2", "v_and_or_b32 v0, v1, v0, v2", "equivalent"),
    "one_bit": ("v_and_b32 v0, 0x7fffffff, v0", "v_mov_b32 v0, v0", "different"),
    "second_word": ("v_not_b32 v1, v1", "v_mov_b32 v1, v1", "equivalent"),
    "scalar": ("s_nand_b32 s4, s4, s5; v_mov_b32 v0, s4", "v_mov_b32 v0, s4; v_bitop3_b32 v0, v0, s5, 0 bitop3:0x3f", "equivalent"),
    "spilled": ("scratch_store_dword off, v1, s32 offset:8; v_mov_b32 v1, 0; scratch_load_dword v0, off, s32 offset:8", "v_mov_b32 v0, v1", "equivalent"),
    "spill_overwritten": ("scratch_store_dword off, v1, s32; scratch_store_byte off, v2, s32 offset:3; scratch_load_dword v0, off, s32", "v_mov_b32 v0, v1", "different"),
    "lanes": ("v_writelane_b32 v9, s4, 1; v_writelane_b32 v9, s5, 2; v_readlane_b32 s6, v9, 1; v_mov_b32 v0, s6", "v_mov_b32 v0, s4", "equivalent"),
    "lane_overwritten": ("v_writelane_b32 v9, s4, 1; s_not_b64 exec, exec; v_mov_b32 v9, 0; s_not_b64 exec, exec; v_readlane_b32 s6, v9, 1; v_mov_b32 v0, s6", "v_mov_b32 v0, s4", "changed", "lane"),
    "first_lane": ("v_readfirstlane_b32 s4, v1; v_mov_b32 v0, s4", "v_mov_b32 v0, v1", "changed", "v_readfirstlane"),
    "dpp": ("v_mov_b32_dpp v0, v1 row_shr:1", "v_mov_b32 v0, v1", "changed", "v_mov_b32"),
    "negated": ("v_cndmask_b32 v0, -v1, -v1, s[4:5]", "v_xor_b32 v0, 0x80000000, v1", "equivalent"),
    "clamped": ("v_add_u32 v0, v0, v1 clamp", "v_add_u32 v0, v0, v1", "different"),
    "masked": ("v_cmp_lt_u32 vcc, v0, v1; s_and_saveexec_b64 s[4:5], vcc; v_mov_b32 v0, v1; s_mov_b64 exec, s[4:5]", "v_max_u32 v0, v0, v1", "equivalent"),
    "masked_wrongly": ("v_cmp_lt_u32 vcc, v0, v1; s_and_saveexec_b64 s[4:5], vcc; v_mov_b32 v0, v1; s_mov_b64 exec, s[4:5]", "v_mov_b32 v0, v1", "different"),
    "float_moved": ("v_mul_f32 v3, v0, v1; v_add_f32 v0, v3, v2", "v_mul_f32 v0, v0, v1; v_add_f32 v0, v0, v2", "equivalent"),
    "float_other": ("v_mul_f32 v0, v0, v1", "v_add_f32 v0, v0, v1", "changed", "sameness"),
    "fused": ("v_fmac_f32 v0, v1, v2", "v_fma_f32 v0, v1, v2, v0", "equivalent"),
    "fused_otherwise": ("v_fmac_f32 v0, v1, v2", "v_fma_f32 v0, v0, v1, v2", "changed", "sameness"),
    "accumulator": ("v_fmac_f32 v0, v1, v1", "v_mov_b32 v0, 0; v_fmac_f32 v0, v1, v1", "changed", "sameness"),
    "rounding": ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1; v_add_f32 v0, v0, v1", "v_add_f32 v0, v0, v1", "changed", "sameness"),
    "store_dropped": (STORE.format("v0"), "s_nop 0", "different"),
    "put_back": (f"{LOAD.format('v1')}; global_store_dword v[6:7], v1, off", "s_nop 0", "equivalent"),
    "put_back_late": (f"{LOAD.format('v1')}; {STORE.format('v0')}; global_store_dword v[6:7], v1, off", STORE.format("v0"), "changed", "pair up"),
    "half": ("v_bitop3_b16 v0, v0, v1, v2 bitop3:0xa8; v_and_b32 v0, 0xffff, v0", "v_or_b32 v0, v0, v1; v_and_b32 v0, v0, v2; v_bfe_u32 v0, v0, 0, 16", "equivalent"),
    "half_wrongly": ("v_bitop3_b16 v0, v0, v1, v2 bitop3:0xa0; v_and_b32 v0, 0xffff, v0", "v_or_b32 v0, v0, v1; v_and_b32 v0, v0, v2; v_bfe_u32 v0, v0, 0, 16", "different"),
    "store_moved": (STORE.format("v0"), STORE.format("v0") + " offset:4", "different"),
    "store_merged": (f"{STORE.format('v1')} offset:4; {STORE.format('v0')}", "global_store_dwordx2 v[4:5], v[0:1], off", "equivalent"),
    "stores_swapped": (f"{STORE.format('v0')}; global_store_dword v[6:7], v1, off", f"global_store_dword v[6:7], v1, off; {STORE.format('v0')}", "changed", "pointers stay apart"),
    "load_hoisted": (f"{STORE.format('v0')}; {LOAD.format('v1')}; {STORE.format('v1')} offset:4", f"{LOAD.format('v1')}; {STORE.format('v0')}; {STORE.format('v1')} offset:4", "changed", "pointers stay apart"),
    "all_lanes_store": (f"s_mov_b64 exec, -1; {STORE.format('v0')}", STORE.format("v0"), "changed", "exec"),
    "low_bits_dropped": (SCALAR.format("2"), SCALAR.format("0"), "equivalent"),
    "low_bits_of_each_part": ("s_mov_b32 s6, 3; " + SCALAR.format("s6 offset:3"), SCALAR.format("0"), "equivalent"),
    "low_bits_of_the_base": ("s_and_b32 s8, s8, -4; " + SCALAR.format("0"), SCALAR.format("0"), "equivalent"),
    "next_word": (SCALAR.format("5"), SCALAR.format("3"), "different"),
    "parts_added_first": ("s_add_u32 s8, s8, s6; s_addc_u32 s9, s9, 0; " + SCALAR.format("0"), SCALAR.format("s6"), "changed", "pointers stay apart"),
    "scalar_store": ("s_store_dword s4, s[8:9], 0", "s_nop 0", "changed", "s_store_dword"),
    "stack_moved": ("scratch_store_dword off, v1, s32; s_mov_b32 flat_scratch_lo, s4; scratch_load_dword v0, off, s32", "v_mov_b32 v0, v1", "changed", "moves the stack"),
    "no_stack_resource": ("buffer_store_dword v1, off, s[0:3], s32; buffer_load_dword v0, off, s[0:3], s32", "v_mov_b32 v0, v1", "changed", "buffer resource"),
    "trap_register": ("s_mov_b32 ttmp0, s4; v_mov_b32 v0, ttmp0", "v_mov_b32 v0, s4", "changed", "s_mov_b32"),
    "skipped": ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 1; v_mov_b32 v0, v1", "v_mov_b32 v0, v1", "changed", "v_mov_b32"),
    "indexed": ("s_set_gpr_idx_on s4, gpr_idx(SRC0); v_mov_b32 v0, v1; s_set_gpr_idx_off", "v_mov_b32 v0, v1", "changed", "s_set_gpr_idx_on"),
    "selectors_in_a_register": ("s_mov_b32 s4, 0x0c0c0504; v_perm_b32 v0, v1, v2, s4", "v_and_b32 v0, 0xffff, v1", "equivalent"),
    "carry_by_lane": ("v_addc_co_u32 v0, vcc, 1, 2, s[4:5] clamp; v_readfirstlane_b32 s6, v0; v_mov_b32 v0, s6", "v_addc_co_u32 v0, vcc, 1, 2, s[4:5] clamp", "changed", "v_readfirstlane"),
    "private_pointer": ("scratch_store_dword v1, v2, off", "s_nop 0", "changed", "private memory"),
    "lds": ("ds_write_b32 v0, v1", "ds_write_b32 v0, v2", "changed", "LDS"),
    "atomic": ("global_atomic_add v[4:5], v1, off", "s_nop 0", "changed", "atomics"),
    "branch": ("s_cbranch_scc0 0; v_mov_b32 v0, 1", "v_mov_b32 v0, 1", "changed", "branches"),
    "call": ("s_swappc_b64 s[6:7], s[4:5]", "s_nop 0", "changed", "call"),
    "tail_call": ("s_mov_b32 s30, s4", "s_nop 0", "changed", "not its return"),
}  # fmt: skip


def functions(bodies, target="gfx950"):
    code = "\n".join(f"exported {name}\n{body}\nret" for name, body in bodies.items())
    return gfxflow.assemble(source(code.replace("; ", "\n"), target), target)


@pytest.fixture(scope="module")
def builds():
    return [functions({name: case[side] for name, case in CASES.items()}) for side in (0, 1)]


@pytest.mark.parametrize("name", CASES)
def test_status(builds, name):
    status, *words = CASES[name][2:]
    found = gfxflow.diff(*builds).function(name)
    assert found.status == status, found.reason
    assert all(word in found.reason for word in words)
    assert (found.counterexample is not None) == (status == "different")


def test_without_the_solver_nothing_else_is_claimed(builds, monkeypatch):
    monkeypatch.setattr(solver, "find_spec", lambda name: None)
    table = gfxflow.diff(*builds).functions
    lost = table[
        [status != CASES[name][2] for name, status in zip(table.name, table.status, strict=True)]
    ]
    assert all(status == "changed" for status in lost.status)
    assert any("`solver` extra" in reason for reason in lost.reason)


@pytest.mark.parametrize("target", ["gfx803", "gfx950", "gfx1030", "gfx1100", "gfx1250"])
def test_any_instruction_is_carried_out_or_declined(target):
    rng = random.Random(target)
    words = ",".join(
        str(rng.getrandbits(32) & (rng.getrandbits(32) | 0xFFFF0000)) for _ in range(1500)
    )
    layout = functions({"f": f".long {words}"}, target)._layout
    subject, declined = Subject(layout, layout.functions[0]), 0
    for index, setting in enumerate(subject.settings(0, len(layout.code))):
        terms, meaning = Terms(), plain_meaning(subject.code.at(index), setting)
        try:
            execute(initial_state(subject, terms, Normalizer(terms), ()), meaning, "it")
        except Undecided:
            declined += 1
    assert 0 < declined < len(layout.code)


def judged(before, after, target):
    return gfxflow.diff(*(functions({"f": body}, target) for body in (before, after))).function("f")


def test_a_vector_load_equals_a_scalar_one_only_through_an_aligned_pointer():
    vector = "v_mov_b32 v1, 0; global_load_dword v0, v1, s[8:9] offset:4; s_waitcnt 0"
    found = judged(SCALAR.format("4"), vector, "gfx950")
    assert (found.status, found.assumptions[-1]) == ("equivalent", "s8 is a multiple of 4")
    assert len(judged(SCALAR.format("4"), SCALAR.format("6"), "gfx950").assumptions) == 1
    assert judged(SCALAR.format("6"), vector.replace(":4", ":6"), "gfx950").status == "different"


@pytest.mark.parametrize(("load", "offset"), [("u8", 3), ("u16", 2), ("b32", 0)])
def test_a_scalar_load_is_aligned_to_its_size(load, offset):
    code = f"s_load_{load} s4, s[8:9], {{}}; s_wait_kmcnt 0; v_mov_b32 v0, s4"
    for other in range(3):
        found = judged(code.format(3), code.format(other), "gfx1201")
        assert found.status == ("equivalent" if other >= offset else "different")


def test_op_sel_picks_the_upper_half_of_an_sgpr():
    upper, lower = "v_and_b16 v0.l, s0, v1.l op_sel:[1,0,0]", "v_and_b16 v0.l, s0, v1.l"
    assert judged(upper, lower, "gfx1100").status == "different"
    assert judged(upper, f"s_lshr_b32 s0, s0, 16; {lower}", "gfx1100").status == "equivalent"


@pytest.mark.parametrize(("target", "is_zero"), [("gfx1201", True), ("gfx1250", False)])
def test_an_address_has_the_targets_number_of_bits(target, is_zero):
    def build(top):
        code = f"""kernel f
            s_load_b64 s[4:5], s[0:1], 0
            {top}
            v_mov_b32 v0, 0
            v_mov_b32 v1, s1
            global_store_b32 v0, v1, s[4:5]
            s_endpgm"""
        return gfxflow.assemble(source(code, target), target)

    found = gfxflow.diff(build("s_lshr_b32 s1, s1, 16"), build("s_mov_b32 s1, 0")).function("f")
    assert (found.status == "equivalent") == is_zero


def test_named_results_are_covered(builds):
    found = gfxflow.diff(*builds, results="v[0:1]").function("second_word")
    assert (found.status, found.results) == ("different", ("v0", "v1"))
    assert (found.counterexample.result, found.counterexample.formulas) == ("v1", ("~b", "b"))
    with pytest.raises(gfxflow.Error, match="not a register"):
        gfxflow.diff(*builds, results="r0")


@pytest.fixture(scope="module")
def chains():
    return functions(
        {
            "spilled": "v_or_b32 v3, v0, v1; scratch_store_dword off, v3, s32; v_mov_b32 v3, 0;"
            " scratch_load_dword v4, off, s32; v_accvgpr_write_b32 a0, v4;"
            " v_accvgpr_read_b32 v5, a0; v_and_b32 v0, v5, v2",
            "constant": "s_not_b32 s6, s4; v_and_b32 v0, s4, v0; v_and_b32 v0, s6, v0",
            "ignoring": "v_bitop3_b32 v0, v0, v1, v2 bitop3:0xa0",
            "masks": "v_and_b32 v0, 0xff, v0; v_xor_b32 v0, v0, v1",
            "looping": "again: v_add_u32 v7, v7, v7; v_xor_b32 v5, v7, v6; v_not_b32 v5, v5;"
            " s_cbranch_scc0 again",
            "divergent": "v_mov_b32 v2, v0; s_and_saveexec_b64 s[4:5], vcc; v_mov_b32 v2, v1;"
            " s_mov_b64 exec, s[4:5]; v_xor_b32 v0, v2, v1",
            "two": "v_not_b32 v0, v0; v_not_b32 v1, v1",
        }
    )


@pytest.mark.parametrize(
    ("name", "formula", "table", "flag", "ignored"),
    [
        ("spilled", "(a | b) & c", "0xa8", None, ()),
        ("constant", "0", "0x0", "constant", ("a", "b")),
        ("ignoring", "a & c", "0xa0", "ignores-input", ("b",)),
        ("masks", "(a & 0xff) ^ b", None, None, ()),
        ("looping", "a ^ ~b", "0x9", None, ()),
        ("divergent", "a ^ b", "0x6", None, ()),
    ],
)
def test_chains_are_lifted_and_flagged(chains, name, formula, table, flag, ignored):
    (row,) = chains.function(name).bitwise().itertuples()
    assert (row.formula, row.table, row.flag, row.ignored) == (formula, table, flag, ignored)


def test_a_chain_is_checked_against_a_formula(chains):
    spilled = chains.function("spilled")
    assert spilled.check_formula("a & c | b & c")
    assert spilled.check_formula("v2 & (v1 | v0)")
    assert spilled.check_formula("a | b", spilled.address)
    assert chains.function("masks").check_formula("b ^ a & 255")
    assert not chains.function("masks").check_formula("b ^ a & 127")
    wrong = chains.function("ignoring").check_formula("(a | b) & c")
    a, b, c = wrong.counterexample.values()
    assert wrong.values == (a & c, (a | b) & c)
    assert a & c != (a | b) & c
    with pytest.raises(gfxflow.SelectionError, match="2 bitwise chains match"):
        chains.function("two").check_formula("~a")
    assert chains.function("two").check_formula("~b", register="v1")


def test_a_bitop3_is_shown_with_its_formula(chains, run, tmp_path):
    function, path = chains.function("ignoring"), tmp_path / "chains.co"
    path.write_bytes(chains.data)
    first = function.instructions().iloc[0]
    assert (first.text, first.formula) == ("v_bitop3_b32 v0, v0, v1, v2 bitop3:0xa0", "a & c")
    assert "v0 &amp; v2" in function.cfg().draw().svg
    assert "a & c\n" in run("disasm", path, "-f", "ignoring").out
    assert "ignores-input" in run("bitwise", path).out
    check = ("bitwise", path, "-f", "ignoring", "--check")
    assert [run(*check, formula)[0] for formula in ("c & a", "a & b", "a &")] == [0, 1, 2]
