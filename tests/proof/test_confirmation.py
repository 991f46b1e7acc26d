"""The analysis on networkx confirms what is right, contradicts what is wrong, or gives up."""

from collections import Counter
from dataclasses import replace

import pytest

from gfxflow.proof.confirmation import confirm, witness_of
from gfxflow.proof.explain.evidence import explain
from gfxflow.proof.graph import budget
from gfxflow.proof.graph.slices import Destination
from gfxflow.proof.prove import prove
from gfxflow.proof.relocation import can_relocate
from gfxflow.proof.sites import Verdict
from tests.programs import few
from tests.proof.programs import build
from tests.proof.test_against_compiler import SOURCES, compiled
from tests.proof.test_cases import CASES
from tests.proof.test_pathological import BOUNDED, call, each

CALLS = """
kernel main
  s_cmp_eq_u32 s6, 0
  s_cbranch_scc1 end
  address s[4:5], leaf
  s_cbranch_vccz first
  address s[4:5], other
first: s_swappc_b64 s[30:31], s[4:5]
second: s_call_b64 s[30:31], leaf
end: s_endpgm
function leaf
  {clobber}
ret: s_setpc_b64 s[30:31]
function other
  s_setpc_b64 s[30:31]
function spare
  s_endpgm
"""
LONG_JUMP = """
kernel main
before: s_cbranch_vccz after
  s_getpc_b64 s[8:9]
here: s_add_i32 s10, {landing}-here-4, 4
  s_cmp_ge_i32 s10, 0
  s_cbranch_scc1 ahead
  s_abs_i32 s10, s10
  s_sub_u32 s8, s8, s10
  s_subb_u32 s9, s9, 0
down: s_setpc_b64 s[8:9]
ahead: s_add_u32 s8, s8, s10
  s_addc_u32 s9, s9, 0
up: s_setpc_b64 s[8:9]
after: s_endpgm
"""
IN_LANES = """
kernel main
  address s[8:9], first
  address s[10:11], second
  v_writelane_b32 v1, s8, 0
  v_writelane_b32 v1, s9, 1
  {between}
  v_readlane_b32 s4, v1, 0
  v_readlane_b32 s5, v1, 1
jump: s_setpc_b64 s[4:5]
first: s_endpgm
second: s_endpgm
function stores
  scratch_store_dword off, v2, s32
  s_setpc_b64 s[30:31]
"""
OVERWRITE = "v_writelane_b32 v1, s10, 0; v_writelane_b32 v1, s11, 1"
ROUNDING = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 1"
SPILLED = (
    "s_mov_b32 s32, 16; s_mov_b64 exec, -1; scratch_store_dword off, v1, s32 offset:{0};"
    "v_mov_b32 v1, 0; {1}; scratch_load_dword v1, off, s32 offset:{0}"
)


def planted(code, target="gfx942", **claims):
    """Confirm a proof in which some sites claim other targets, by label; None is unreachable."""
    program, labels = build(code, target)
    result = prove(program)
    sites = {site.address: site for site in result.sites}
    for label, targets in claims.items():
        sites[labels[label]] = sites[labels[label]]._replace(
            verdict=Verdict.UNREACHABLE if targets is None else Verdict.PROVEN,
            targets=tuple(sorted(labels[name] for name in (targets or "").split())),
            external=(),
            reason=None,
            blocker=None,
        )
    kernels = tuple(entry for entry in result.entries if entry.link is None)
    result = confirm(program, replace(result, sites=tuple(sites.values()), entries=kernels))
    sites = {site.address: site for site in result.sites}
    return program, result, {name: sites.get(at) for name, at in labels.items()}, labels


def disputed(result):
    return [site for site in result.sites if site.reason == "analyses-disagree"]


@pytest.mark.parametrize(
    ("label", "claim", "union"),
    [
        ("first", "leaf", "leaf other"),
        ("first", "leaf other spare", "leaf other spare"),
        ("second", "spare", "leaf spare"),
        ("ret", "second", "second end"),
        ("ret", "second end spare", "second end spare"),
        ("second", None, "leaf"),
        ("ret", None, "second end"),
    ],
)
def test_a_planted_error_is_contradicted(label, claim, union):
    program, result, sites, labels = planted(CALLS.format(clobber=""), **{label: claim})
    site = sites[label]
    assert disputed(result) == [site]
    assert (site.verdict, site.confirmed, site.blocker) == ("unresolved", False, site.address)
    assert set(site.targets) == {labels[name] for name in union.split()}
    assert (result.verdict, result.assumptions) == ("unresolved", ("open-object",))
    others = {(s.verdict, s.assumptions, s.confirmed) for s in result.sites if s is not site}
    assert others == {("assumed", ("open-object",), True)}
    assert set(site.targets) <= set(result.protected.tolist())
    assert not can_relocate(program, result, labels["main"], labels["main"] + 4)
    assert "analyses-disagree" in explain(program, result, site.address).sentences[0]


@pytest.mark.parametrize(
    "clobber",
    [
        "s_mov_b32 s30, 0",
        "s_mov_b64 s[30:31], s[12:13]",
        "s_add_i32 s30, s30, 4",
        "s_load_dwordx2 s[30:31], s[0:1], 0",
        "address s[30:31], spare",
    ],
)
def test_a_clobbered_link_that_is_called_proven_is_contradicted(clobber):
    code = CALLS.format(clobber=clobber).replace("first: s_swappc_b64 s[30:31], s[4:5]", "first:")
    _, result, sites, _ = planted(code, ret="end")
    assert disputed(result) == [sites["ret"]]


def test_a_claim_does_not_confirm_itself():
    code = """
    kernel main
      address s[0:1], again
      s_brev_b32 s0, s0
    jump: s_setpc_b64 s[0:1]
    again: address s[0:1], again
      s_branch jump
    """
    _, result, sites, _ = planted(code, jump="again")
    assert (sites["jump"].confirmed, disputed(result)) == (False, [])


@pytest.mark.parametrize(
    ("landing", "live", "dead"), [("before", "down", "up"), ("after", "up", "down")]
)
def test_a_signed_long_jump_has_one_arm(landing, live, dead):
    code = LONG_JUMP.format(landing=landing)
    _, _, sites, _ = planted(code, **{live: landing, dead: None})
    assert sites[live].confirmed and sites[dead].confirmed
    assert disputed(planted(code, **{live: None, dead: None})[1])


@pytest.mark.parametrize(
    "decided",
    [
        "s_mov_b32 s6, 0\ns_branch on\non: s_cmp_eq_u32 s6, 0",
        "s_brev_b32 s6, 0\ns_cmp_eq_u32 s6, 0",
        "s_and_b32 s6, s6, 0\ns_cmp_eq_u32 s6, 0",
        "s_bitcmp0_b32 2, 0",
    ],
)
def test_a_solver_that_drops_a_dead_arm_is_not_contradicted(decided):
    code = CALLS.format(clobber="").replace("s_cmp_eq_u32 s6, 0", decided)
    assert disputed(planted(code, first=None, second=None, ret=None)[1]) == []


def test_nor_is_one_that_knows_its_callers_constants():
    code = """
    kernel main
      s_mov_b32 s6, 1
      s_call_b64 s[30:31], choose
      s_endpgm
    function choose
      address s[0:1], one
      s_cmp_eq_u32 s6, 1
      s_branch on
    on: s_cbranch_scc1 jump
      address s[0:1], two
    jump: s_setpc_b64 s[0:1]
    one: s_endpgm
    two: s_endpgm
    """
    assert disputed(planted(code, jump="one")[1]) == []
    assert disputed(planted(code, jump="two")[1])


@pytest.mark.parametrize(
    ("target", "between", "expected"),
    [
        ("gfx942", "s_nop 0", "first"),
        ("gfx942", OVERWRITE, "second"),
        ("gfx942", "s_mov_b64 exec, 4; v_mov_b32 v1, 0", "first"),
        ("gfx942", "s_mov_b64 exec, 2; v_mov_b32 v1, 0", None),
        ("gfx942", "s_set_gpr_idx_on s6, gpr_idx(DST); v_mov_b32 v0, 0; s_set_gpr_idx_off", None),
        ("gfx942", f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 1; {OVERWRITE}", None),
        ("gfx942", SPILLED.format(0, "s_nop 0"), "first"),
        ("gfx942", SPILLED.format(0, "scratch_store_byte off, v2, s32 offset:3"), None),
        ("gfx942", SPILLED.format(0, "s_mov_b32 flat_scratch_lo, 0"), None),
        ("gfx942", SPILLED.format(-4, "s_call_b64 s[30:31], stores"), "first"),
        ("gfx942", SPILLED.format(0, "s_call_b64 s[30:31], stores"), None),
        ("gfx1100", "s_mov_b32 exec_lo, 4; lds_direct_load v1", None),
        ("gfx1100", "s_mov_b32 exec_lo, 3; v_movreld_b32 v0, v2", None),
        ("gfx1250", f"s_set_vgpr_msb 0x40; {OVERWRITE}; s_set_vgpr_msb 0x4000", "first"),
        ("gfx1250", "s_set_vgpr_msb 0x10; global_load_b32 v1, v[4:5], off; s_set_vgpr_msb 0", None),
        (
            "gfx1250",
            f"s_set_vgpr_msb 0x40; {ROUNDING}; {OVERWRITE}",
            "second",
        ),
        (
            "gfx1250",
            f"{ROUNDING}; s_set_vgpr_msb 0x40; {OVERWRITE}",
            None,
        ),
    ],
)
def test_an_address_in_lanes(target, between, expected):
    code = IN_LANES.format(between=between.replace(";", "\n"))
    program, labels = build(code if target == "gfx942" else code.split("function")[0], target)
    derivation = witness_of(program, prove(program)).possible()
    assert (labels["jump"] in derivation.unsettled) == (expected is None)
    if expected:
        found = derivation.values[labels["jump"]]
        assert {v.place for v in found if isinstance(v, Destination)} == {labels[expected]}


@pytest.mark.sweep
@pytest.mark.parametrize(("case", "target"), CASES)
def test_no_case_is_contradicted(case, target):
    program, _ = build(case["code"], target, case.get("data", ""))
    assert disputed(confirm(program, prove(program))) == []


@pytest.mark.parametrize(
    ("target", "wave_size", "level"),
    few(
        [
            ("gfx942", 64, "-O2"),
            ("gfx803", 64, "-O0"),
            ("gfx1030", 32, "-O2"),
            ("gfx1250", 32, "-O0"),
        ]
    ),
)
def test_every_direct_call_and_return_of_the_compiler_is_confirmed(target, wave_size, level):
    program, expected = compiled(SOURCES / "calls.c", target, wave_size, level)
    indirect = sum(callees.count(None) for callees in expected.values())
    doubtful = [site for site in confirm(program, prove(program)).sites if not site.confirmed]
    assert [site.kind for site in doubtful] == ["call"] * indirect


SHAPES = {
    **BOUNDED,
    "returns": lambda n: (
        "kernel main\ns_call_b64 s[30:31], f\ns_endpgm\nf: s_mov_b64 s[30:31], s[30:31]\n"
        + each(n, "s_cbranch_scc0 j{n}\ns_setpc_b64 s[30:31]\nj{n}:")
        + "s_endpgm"
    ),
    "unresolved jumps": lambda n: (
        "kernel main\ns_brev_b32 s0, s0\n"
        + each(n, "s_cbranch_scc0 j{n}\ns_setpc_b64 s[0:1]\nj{n}:")
        + "s_endpgm"
    ),
    "functions": lambda n: (
        f"kernel main\n{each(n, call('f{n}'))}s_endpgm\n" + each(n, "f{n}: s_setpc_b64 s[30:31]")
    ),
}


@pytest.mark.parametrize("shape", few(SHAPES, 2))
def test_four_times_the_code_is_four_times_the_work(shape, monkeypatch):
    steps = Counter()
    for count in (100, 400):
        monkeypatch.setattr(budget.StepBudget, "spend", lambda _, n, c=count: steps.update({c: n}))
        program, _ = build(SHAPES[shape](count))
        result = confirm(program, prove(program))
        assert all(site.confirmed or site.reason for site in result.sites)
    assert steps[400] < 5 * steps[100]


def test_past_the_limit_of_work_nothing_is_confirmed(monkeypatch):
    monkeypatch.setattr(budget.StepBudget, "allowed", lambda *_: budget.StepBudget(5))
    _, result, _, _ = planted(CALLS.format(clobber=""))
    assert {(site.verdict, site.confirmed) for site in result.sites} == {("proven", False)}
