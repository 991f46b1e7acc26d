"""Sites that a branch cannot take to the pool."""

import pytest

import gfxflow
from tests.patch.programs import edited, filler, kernel, label, results

TEXT = "v_add_u32 v1, 10, v1"
OUT_OF_REACH = 40_000  # words
CRAMPED = """
v_mov_b32 v1, v0
s_cmp_eq_u32 s2, 1
s_cbranch_scc1 over
s_cbranch_scc1 site
site: v_add_u32 v1, 1, v1
over:
"""
RIGHT = [n + 11 for n in range(32)]


def far_kernel(body, padding="", sgprs=16):
    """The code after it keeps the pool out of reach, and never runs."""
    rest = f"{padding}\n{filler(OUT_OF_REACH // 2)}\ns_endpgm\n" * 3
    return kernel(body, more=rest, sgprs=sgprs)


def taken(patched):
    assert results(patched) == RIGHT and patched.proof().verdict == "proven"
    assert patched.proof().sites.confirmed.all()
    (row,) = patched.patches.itertuples()
    return row.route, row.via


def detours(patched):
    return [name.split(".")[1] for name in patched.symbols().name if name.startswith("gfxflow.")]


def test_neighbours_make_room():
    patched = edited(
        far_kernel(f"v_mov_b32 v1, v0\nsite: v_add_u32 v1, 1, v1\n{filler(5)}"), before=TEXT
    )
    assert taken(patched) == ("far", "neighbours")


def test_sites_are_merged():
    obj = far_kernel("v_mov_b32 v1, v0\nsite:\n" + "v_add_u32 v1, 1, v1\n" * 6)
    edit = obj.edit()
    for number in range(6):
        edit.replace(label(obj) + 4 * number, "s_nop 0\nv_add_u32 v1, 2, v1")
    patched = edit.apply()
    assert set(patched.patches.via) == {"merged"} and patched.patches.trampoline.nunique() == 1
    assert results(patched) == [n + 12 for n in range(32)]


def test_a_gateway_lies_in_padding():
    patched = edited(far_kernel(CRAMPED, ".rept 8\ns_nop 0\n.endr"), before=TEXT)
    assert taken(patched) == ("far", "gateway")
    assert sorted(detours(patched)) == ["gateway", "trampoline"]


def test_without_padding_other_code_makes_room_for_a_gateway():
    patched = edited(far_kernel(CRAMPED + filler(20)), before=TEXT)
    assert taken(patched) == ("far", "gateway")
    assert sorted(detours(patched)) == ["gateway", "trampoline", "trampoline"]


def all_sgprs_live(padding):
    numbers = [0, 1, *range(4, 102)]
    sets = "".join(f"s_mov_b32 s{n}, 0\n" for n in numbers) + "s_mov_b64 vcc, 0\n"
    uses = "".join(f"v_add_u32 v1, s{n}, v1\n" for n in numbers)
    uses = filler(40) + "\nv_add_u32 v1, vcc_lo, v1\n" + uses
    body = f"v_mov_b32 v1, v0\n{sets}{filler(40)}\nsite: v_add_u32 v1, 1, v1\n{uses}"
    return far_kernel(body, padding, sgprs=102)


def test_islands_need_no_register():
    patched = edited(all_sgprs_live("s_nop 0\ns_nop 0"), before=TEXT)
    assert taken(patched)[0] == "island" and detours(patched).count("island") >= 2
    assert patched.patches.registers[0] == () and patched.raised_kernels.empty


@pytest.mark.parametrize(
    ("route", "reason", "cause"),
    [
        (None, "no-route", "no free word for an island"),
        ("near", "no-route", "out of a branch's reach"),
        ("far", "no-register", "no SGPR pair is free"),
    ],
)
def test_a_site_with_no_route_is_named(route, reason, cause):
    obj = all_sgprs_live("")
    with pytest.raises(gfxflow.PatchError, match=f"at {label(obj):#x} in k .*{cause}") as refusal:
        edited(obj, route, before=TEXT)
    assert refusal.value.reason == reason


def test_the_padding_at_the_end_of_the_code_stays():
    obj = kernel(CRAMPED, more=".rept 64\ns_nop 0\n.endr")
    old, new = (
        each._image.code_sections[0].data for each in (obj, edited(obj, "far", before=TEXT))
    )
    assert old[-256:] == new[-256:] and old != new


def test_gfx1010_never_branches_over_63_words():
    from gfxflow.isa.emitting.words import emitter

    assert [emitter(t).reaches(0, 0x100) for t in ("gfx1010", "gfx1030")] == [False, True]


def test_a_direct_call_reaches_its_callee_by_islands():
    callee = "f: v_add_u32 v1, 1, v0\ns_setpc_b64 s[4:5]\ns_nop 0\ns_nop 0"
    body = f"s_branch on\n{callee}\non: {filler(20_000)}\nsite: s_call_b64 s[4:5], f"
    obj = kernel(body, more="s_nop 0\ns_nop 0\n" + filler(20_000) + "\ns_endpgm")
    assert results(edited(obj, "island", after=TEXT)) == RIGHT
