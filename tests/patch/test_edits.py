"""What a patch does, seen by running it."""

import warnings

import numpy as np
import pytest

import gfxflow
from tests.patch import loader
from tests.patch.counting import counts_and_profile
from tests.patch.programs import ROUTES, edited, function, kernel, label, listing, results

IDS = list(range(32))
LOOP = """
v_mov_b32 v1, 0
s_mov_b32 s4, 3
site: v_add_u32 v1, 1, v1
s_sub_u32 s4, s4, 1
s_cmp_lg_u32 s4, 0
back: s_cbranch_scc1 site
v_add_u32 v1, 0, v1
"""


@pytest.mark.parametrize("route", ROUTES)
def test_the_three_positions(route):
    obj = kernel(LOOP)
    ten, hundred = "v_add_u32 v1, 10, v1", "v_add_u32 v1, 100, v1"
    assert results(edited(obj, route, before=ten)) == [33] * 32  # the branch reaches it too
    assert results(edited(obj, route, replace=ten, after=hundred)) == [330] * 32
    assert results(edited(obj, route, replace="")) == [0] * 32
    assert results(edited(obj, route, "back", before=ten, after=hundred)) == [133] * 32
    assert results(obj) == [3] * 32


def test_a_text_that_fits_stays_in_place():
    obj = kernel(LOOP)
    patched = edited(obj, replace="v_sub_u32 {dst}, {src0}, {src1}")
    (row,) = patched.patches.itertuples()
    assert (row.address, row.route, row.function) == (label(obj), "in-place", "k")
    assert len(patched._image.code_sections) == 1 and results(patched) == [1] * 32


@pytest.mark.parametrize("route", ROUTES)
def test_a_replaced_branch_keeps_its_target(route):
    text = "s_cmp_gt_u32 s4, 1\ns_cbranch_scc1 {target}"
    assert results(edited(kernel(LOOP), route, "back", replace=text)) == [2] * 32


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("site", ["get", "low", "high", "call"])
def test_an_address_survives_a_patch_anywhere_in_its_making(route, site):
    obj = kernel(
        """
get: s_getpc_b64 s[4:5]
low: s_add_u32 s4, s4, callee@rel32@lo+4
high: s_addc_u32 s5, s5, callee@rel32@hi+12
call: s_swappc_b64 s[6:7], s[4:5]
""",
        more="callee: v_add_u32 v1, 5, v0\ns_setpc_b64 s[6:7]",
    )
    spoiling = "s_cmp_eq_u32 0, 0\ns_mov_b64 {pair0}, -1"
    patched = edited(obj, route, site, before=spoiling, after=spoiling)
    assert results(patched) == [n + 5 for n in IDS]
    assert patched.proof().verdict == "proven"


@pytest.mark.parametrize("route", ROUTES)
def test_a_call_that_only_takes_its_own_address(route):
    body = """
site: s_call_b64 s[4:5], next
.long 77
next: s_load_dword s6, s[4:5], 0
s_waitcnt lgkmcnt(0)
v_mov_b32 v1, s6
"""
    assert results(edited(kernel(body), route, before="s_nop 0")) == [77] * 32


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("flag", [0, 1])
def test_unnamed_state_comes_through(route, flag):
    body = f"""
s_cmp_eq_u32 1, {flag}
site: s_cselect_b32 s4, 10, 20
v_add_u32 v1, s4, v0
"""
    text = f"s_cmp_lg_u32 1, {flag}\ns_and_saveexec_b64 {{pair0}}, 0"
    assert results(edited(kernel(body), route, before=text)) == [n + 20 - 10 * flag for n in IDS]


def test_a_register_that_the_text_names_is_meant():
    obj = kernel("v_mov_b32 v1, 7\nsite: v_mov_b32 v1, v0")
    patched = edited(obj, before="s_mov_b64 exec, 3", after="s_mov_b64 exec, 15")
    assert results(patched)[:5] == [0, 1, 7, 7, 0]


def test_the_texts_of_one_site_share_their_scratch():
    obj = kernel("v_mov_b32 v1, v0\nsite: v_mov_b32 v1, 100")
    patched = edited(obj, before="v_mov_b32 {v0}, {dst}", after="v_add_u32 {dst}, {dst}, {v0}")
    assert results(patched) == [n + 100 for n in IDS]


LOADING = """
v_add_u32 v3, 40, v0
ds_write_b32 v2, v3
ds_read_b32 v1, v2
site: ds_read_b32 v3, v2
s_waitcnt lgkmcnt(1)
v_add_u32 v1, 1, v1
s_waitcnt lgkmcnt(0)
"""


@pytest.mark.parametrize("route", ROUTES)
def test_waits_still_hold(route):
    obj = kernel(LOADING, vgprs=4)
    assert results(edited(obj, route, replace="")) == [n + 41 for n in IDS]
    assert results(edited(obj, route, after="v_add_u32 v1, v1, v3")) == [2 * n + 81 for n in IDS]
    own_load = "ds_read_b32 {v0}, v2"
    assert results(edited(obj, route, after=own_load)) == [n + 41 for n in IDS]


def test_a_register_that_a_load_will_write_is_no_scratch():
    body = "ds_read_b32 v3, v2\nv_mov_b32 v1, v0\nsite: s_nop 0\ns_waitcnt lgkmcnt(0)"
    body += "\nv_add_u32 v1, v1, v0"
    patched = edited(kernel(body, vgprs=4), before="v_mov_b32 {v0}, 0")
    assert patched.patches.registers[0] == ("v4",)


def test_idle_lanes_are_live():
    body = """
v_mov_b32 v3, 9
s_mov_b64 s[4:5], exec
s_mov_b64 exec, 1
site: v_mov_b32 v1, 0
v_mov_b32 v3, 1
s_mov_b64 exec, s[4:5]
v_add_u32 v1, v3, v0
"""
    text = "s_or_saveexec_b64 {pair0}, -1\nv_mov_b32 {v0}, -1"
    assert results(edited(kernel(body, vgprs=4), before=text)) == [1, *(n + 9 for n in IDS[1:])]


def test_a_function_keeps_what_the_convention_promises():
    text = "\n".join(f"s_mov_b32 {{s{n}}}, -1\nv_mov_b32 {{v{n}}}, -1" for n in range(14))
    patched = edited(function("site: v_mov_b32 v0, 1"), before=text)
    kept = [*(f"s{n}" for n in (*range(16), *range(32, 49), 72)), "v1", "v31", "v40", "v47"]
    after = patched.function("snippet").call(**dict.fromkeys(set(kept) - {"s32", "s33"}, 5))
    assert all(np.all(after[name] == 5) for name in set(kept) - {"s32", "s33"})
    assert {"s30", "s31", *kept}.isdisjoint(patched.patches.registers[0])
    assert "caller-registers" in patched.patches.assumptions[0]


@pytest.mark.parametrize(
    ("target", "text", "cure"),
    [
        ("gfx942", "v_mov_b32 {v0}, 1\nv_readfirstlane_b32 {s0}, {v0}", "s_nop 0"),
        ("gfx942", "v_cmp_eq_u32 {mask0}, 0, v0\nv_cndmask_b32 {v0}, 0, 1, {mask0}", "s_nop 1"),
        (
            "gfx1100",
            "v_rcp_f32 {v0}, v0\nv_add_f32 {v0}, {v0}, {v0}",
            "v0\ns_waitcnt_depctr 0x1fc\nv_add",
        ),
        (
            "gfx1201",
            "v_mov_b32 {v0}, s2\ns_mov_b32 s2, s2\nv_mov_b32 {v0}, s2",
            "s2\ns_wait_alu 0xf1fc\nv_mov",
        ),
        ("gfx1010", "ds_write_b32 v2, v0", "s_waitcnt_vscnt null, 0"),
        ("gfx1250", "v_mov_b32 {v0}, v2\nglobal_store_b32 {v0}, v0, s[2:3]", "s_wait_xcnt"),
    ],
)
def test_hazards_are_padded(target, text, cure):
    patched = edited(kernel("site: v_mov_b32 v1, v0", target), before=text)
    assert cure in listing(patched) and results(patched) == IDS


def test_a_text_moves_if_it_would_make_a_hazard_in_place():
    obj = kernel("v_mov_b32 v3, v0\nsite: v_mov_b32 v1, v3\nv_add_u32 v1, 0, v1")
    assert edited(obj, replace="v_not_b32 v1, v3").patches.route[0] == "in-place"
    assert edited(obj, replace="v_rcp_f32 v1, v3").patches.route[0] == "near"


@pytest.mark.parametrize("route", ROUTES)
def test_a_clause_or_a_delay_that_is_cut_becomes_a_nop(route):
    body = """
s_clause 1
global_load_b32 v3, v2, s[2:3]
site: global_load_b32 v4, v2, s[2:3]
s_waitcnt vmcnt(0)
v_add_nc_u32 v1, v3, v0
s_delay_alu instid0(VALU_DEP_1)
second: v_add_nc_u32 v1, v4, v1
"""
    obj = kernel(body, "gfx1100")
    for site, hint in (("site", "s_clause"), ("second", "s_delay_alu")):
        patched = edited(obj, route, site, before="v_nop")
        assert hint not in set(patched.instructions().op) and results(patched) == IDS


BANKED = """
s_set_vgpr_msb 0x40
v_add_nc_u32 v1, 9, v0
site: v_mov_b32 v3, v0
s_set_vgpr_msb 0x4005
v_add_nc_u32 v1, v1, v3
s_set_vgpr_msb 0x500
"""


@pytest.mark.parametrize("route", ROUTES)
def test_a_text_gets_the_banks_of_its_own_registers(route):
    obj = kernel(BANKED, "gfx1250", vgprs=272)
    text = "v_mov_b32 {v0}, v257\nv_add_nc_u32 {dst}, {dst}, {v0}"
    assert results(edited(obj, route, after=text)) == [3 * n + 18 for n in IDS]


def test_a_text_is_not_indexed_with_its_site():
    body = """
v_mov_b32 v3, 30
v_mov_b32 v4, 40
s_mov_b32 s4, 1
s_set_gpr_idx_on s4, gpr_idx(SRC0)
site: v_mov_b32 v1, v3
s_set_gpr_idx_off
v_add_u32 v1, v1, v5
"""
    obj = kernel("v_mov_b32 v5, 0\n" + body, "gfx90a", directives=".amdhsa_accum_offset 8")
    assert results(edited(obj, before="v_mov_b32 v5, v3")) == [70] * 32


def test_kernels_are_raised_with_their_metadata_and_say_what_it_costs(tour):
    edit, before = tour.edit(), tour.kernels().set_index("name")
    edit.before(tour.function("square").address, "v_mov_b32 v99, 0")
    with pytest.warns(UserWarning, match="cost 1 kernel occupancy.* from 8 waves per SIMD to 4"):
        patched = edit.apply()
    (row,) = patched.raised_kernels.itertuples()
    assert "lengths" in row.kernel and (row.vgprs_after, row.occupancy_after) == (100, 4)
    after = patched.kernels().set_index("name")
    assert list(after.index[after.vgprs != before.vgprs]) == [row.kernel]
    assert after.vgprs_granted[row.kernel] == 104 and patched.check().empty


def test_a_note_that_outgrows_its_section_moves(tour):
    edit = tour.edit()
    for address in tour.kernels().address:
        edit.before(address, "v_mov_b32 v127, 0")
    with pytest.warns(UserWarning, match="occupancy"):
        patched = edit.apply()
    loader.load(patched.data)
    loader.same_places(tour.data, patched.data)
    assert patched.kernels().vgprs.max() == 128 and ".gfxflow.retired" in set(
        patched.sections().name
    )


def test_agprs_move_up_for_new_vgprs():
    body = "v_accvgpr_write_b32 a3, v0\nsite: s_nop 1\nv_accvgpr_read_b32 v1, a3"
    obj = kernel(body, vgprs=8, directives=".amdhsa_accum_offset 4")
    patched = edited(obj, before="v_mov_b32 v7, -1")
    descriptor = patched._image.kernels[0].descriptor
    assert (descriptor.first_agpr, descriptor.vgprs) == (8, 16) and results(patched) == IDS


@pytest.mark.parametrize("route", ROUTES)
def test_the_result_opens_with_its_trampolines_in_their_function(route, tour, tmp_path):
    tour.patch("split-ds-pairs", route).save(tmp_path / "p.co")
    patched = gfxflow.load(tmp_path / "p.co")
    (row,) = patched.patches.itertuples()
    assert list(patched.functions().name) == list(tour.functions().name)
    graph = patched.function("matmul").cfg()
    assert graph.nodes[row.trampoline]["label"].startswith("gfxflow.trampoline.")
    assert graph.nodes[row.trampoline]["reachable"] and "gfxflow.trampoline" in graph.draw().svg
    assert len(graph.graph["loops"]) == len(tour.function("matmul").cfg().graph["loops"])


def test_a_patched_object_can_be_patched_again():
    once = edited(kernel(LOOP), "far", before="v_add_u32 v1, 10, v1")
    twice = once.edit().before(once.patches.trampoline[0], "v_add_u32 v1, 100, v1").apply("far")
    assert results(twice) == [333] * 32 and list(twice.patches.function) == ["k", "k"]


def test_a_counter_leaves_scc_to_its_text():
    obj = kernel("s_cmp_eq_u32 0, 0\nsite: s_cselect_b32 s4, 7, 9\nv_mov_b32 v1, s4")
    text = "s_mov_b64 {pair0}, {counter}\ns_cselect_b32 {dst}, {src0}, {src1}"
    assert results(edited(obj, replace=text)) == [7] * 32


def test_reading_an_operand_that_is_exec_does_not_name_it():
    obj = kernel("site: s_mov_b64 s[4:5], exec\nv_mov_b32 v1, v0")
    text = "s_mov_b64 {pair0}, {src0}\ns_and_saveexec_b64 {pair1}, 1"
    assert results(edited(obj, before=text)) == IDS


def test_a_replaced_get_pc_gives_the_address_of_its_site():
    body = "site: s_getpc_b64 s[4:5]\ns_load_dword s6, s[4:5], 0\ns_waitcnt 0\nv_mov_b32 v1, s6"
    obj = kernel(body)
    assert results(edited(obj, replace="s_nop 0\ns_getpc_b64 {dst}")) == results(obj)


def test_expert_scheduling_gets_a_wait_at_every_step():
    body = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2\nsite: v_mov_b32 v1, v0"
    text = "v_mov_b32 {v0}, v2\nglobal_store_b32 {v0}, v0, s[2:3]"
    assert "v2\ns_wait_alu 0x1e0\nglobal_store" in listing(
        edited(kernel(body, "gfx1201"), before=text)
    )


def test_a_text_waits_for_what_an_outside_caller_may_be_loading():
    obj = function("site: s_waitcnt 0\nlater: s_nop 0")
    assert (
        "s_waitcnt vmcnt(0)" in listing(edited(obj, before="v_mov_b32 {v0}, v40")).split("v40")[0]
    )
    assert "s_waitcnt" not in listing(edited(obj, None, "later", before="v_mov_b32 {v0}, v40"))


def test_a_kernel_that_calls_outside_code_keeps_its_agprs(tour):
    before = next(k for k in tour._image.kernels if "validate" in k.name)
    with warnings.catch_warnings(action="ignore"):
        patched = tour.edit().before(before.entry, "v_mov_b32 v40, 0").apply()
    old, new = (
        before.descriptor,
        next(k for k in patched._image.kernels if k.name == before.name).descriptor,
    )
    assert (
        new.first_agpr > old.first_agpr and new.vgprs - new.first_agpr >= old.vgprs - old.first_agpr
    )


def test_an_agpr_or_vcc_that_a_text_names_is_granted():
    obj = kernel(
        "site: v_mov_b32 v1, v0\ns_mov_b32 s7, 0",
        "gfx908",
        sgprs=8,
        directives=".amdhsa_reserve_vcc 0\n.amdhsa_reserve_flat_scratch 0",
    )
    patched = edited(obj, before="v_accvgpr_write_b32 a20, 0\ns_mov_b64 vcc, 0")
    descriptor = patched._image.kernels[0].descriptor
    assert (descriptor.vgprs, descriptor.sgprs) == (24, 16)


def crowded(target, vgprs=8, sgprs=102, directives=""):
    """Every SGPR and VGPR above the first few is live at the site. v1 becomes their sum."""
    scalars, vectors = range(4, sgprs), range(3, vgprs)
    add = "v_add_u32" if target.startswith("gfx9") else "v_add_nc_u32"
    lines = [f"s_mov_b32 s{n}, {n}" for n in (0, 1, *scalars)]
    lines += [f"v_mov_b32 v{n}, {n}" for n in (1, *vectors)]
    lines += ["s_cmp_eq_u32 s4, 4", "s_cbranch_execz site", "site: s_addc_u32 s0, s0, s1"]
    lines += [f"{add} v1, s{n}, v1" for n in (0, 1, *scalars)]
    lines += [f"{add} v1, v{n}, v1" for n in (0, *vectors)]
    return kernel("\n".join(lines), target, vgprs, sgprs, directives)


@pytest.mark.parametrize(("target", "sgprs"), [("gfx942", 102), ("gfx1100", 106), ("gfx1250", 106)])
def test_live_sgprs_are_lent_when_none_is_free(target, sgprs):
    obj = crowded(target, sgprs=sgprs)
    patched = edited(obj, before="s_mov_b64 {pair0}, -1\ns_add_u32 {s0}, {pair0.lo}, -5")
    assert results(patched) == results(obj)
    assert "v_writelane" in listing(patched)
    counted, ran = counts_and_profile(obj, "k", 1, 32, (np.zeros(32, np.uint32),))
    assert counted == ran


def test_live_sgprs_are_not_lent_across_an_instruction():
    with pytest.raises(gfxflow.PatchError, match="no SGPR is free"):
        edited(crowded("gfx942"), before="s_mov_b32 {s0}, 1", after="s_mov_b32 m0, {s0}")


def test_a_first_lane_is_lent_when_no_vgpr_is_free_and_saved_only_if_it_is_set():
    obj = crowded("gfx900", vgprs=256, sgprs=16)
    counted, ran = counts_and_profile(obj, "k", 1, 32, (np.zeros(32, np.uint32),))
    patched = obj.patch("count-blocks")
    assert counted == ran and len(counted) == 2
    counters = {"gfxflow_counters": np.zeros(2, np.uint64)}
    patched.function("k").run(1, 32, (out := np.zeros(32, np.uint32),), variables=counters)
    assert out.tolist() == results(obj)
    # At the entry, only v0 of the two holds something.
    assert listing(patched).count("v_readlane") == 3
