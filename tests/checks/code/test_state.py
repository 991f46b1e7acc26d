"""Unset registers, overflows, clobbered links, and what is not checked."""

import pytest

from tests.binary.builders import kernel_text
from tests.checks.code.marked import messages

UNSET = "; error unset-register"
ARGUMENTS = ".amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_kernarg_size 16"
SCRATCH = ".amdhsa_enable_private_segment 1\n.amdhsa_private_segment_fixed_size 32"


def kernel(body, directives=""):
    text = kernel_text("k", f"{body}\ns_endpgm", directives, target="gfx942")
    return messages(text, "gfx942")


def test_a_register_that_no_path_sets():
    assert "reads v3" in kernel(f"v_add_f32 v1, v0, v3 {UNSET}")[0]
    kernel("s_cmp_eq_u32 s0, 0\ns_cbranch_scc1 .Lend\nv_mov_b32 v3, 0\n.Lend: v_add_f32 v1, v0, v3")
    kernel(f"s_cbranch_scc1 .Lend {UNSET}\n.Lend:")


def test_the_descriptor_says_what_is_set_at_the_start():
    kernel(f"s_add_u32 s4, s2, 1 {UNSET}")
    kernel("s_add_u32 s4, s2, 1", ARGUMENTS)


def test_a_copy_of_an_unset_register_is_reported_where_it_matters():
    kernel("v_mov_b32 v1, v3")
    kernel(f"v_mov_b32 v1, v3\nv_add_f32 v2, v1, v1 {UNSET}")


def test_a_callee_may_set_a_register():
    kernel(
        "s_call_b64 s[4:5], .Lf\nv_add_f32 v1, v3, v3\ns_endpgm\n"
        ".Lf: v_mov_b32 v3, 0\ns_setpc_b64 s[4:5]"
    )


@pytest.mark.parametrize(("offset", "mark"), [(12, ""), (16, "; error kernarg-overflow")])
def test_a_load_past_the_arguments(offset, mark):
    kernel(f"s_load_dword s4, s[0:1], {offset} {mark}", ARGUMENTS)
    kernel(f"s_movk_i32 s5, {offset}\ns_load_dword s4, s[0:1], s5 {mark}", ARGUMENTS)


def test_a_pointer_that_has_been_replaced_is_not_the_arguments():
    load = "s_load_dwordx2 s[0:1], s[0:1], 0\ns_waitcnt 0\n"
    kernel(f"{load}s_load_dword s4, s[0:1], 64", ARGUMENTS)


@pytest.mark.parametrize(("offset", "mark"), [(24, ""), (28, "; error scratch-overflow")])
def test_a_store_past_the_scratch_memory(offset, mark):
    kernel(
        f"v_mov_b32 v1, 0\nscratch_store_dwordx2 off, v[0:1], off offset:{offset} {mark}", SCRATCH
    )


def test_scratch_memory_that_is_not_enabled():
    (message,) = kernel("scratch_store_dword off, v0, off ; error scratch-overflow")
    assert "does not enable" in message


def test_a_function_that_calls_without_saving_its_link():
    text = """
        s_call_b64 s[30:31], f
        s_endpgm
        .type f,@function
        f: {}
        s_call_b64 s[30:31], g
        {}
        s_setpc_b64 s[30:31] {}
        .type g,@function
        g: s_setpc_b64 s[30:31]
    """
    messages(text.format("", "", "; error link-clobbered"), "gfx942", ("link-clobbered",))
    saved = text.format("s_mov_b64 s[40:41], s[30:31]", "s_mov_b64 s[30:31], s[40:41]", "")
    messages(saved, "gfx942", ("link-clobbered",))


@pytest.mark.parametrize(
    ("target", "line", "why"),
    [
        ("gfx942", "global_load_lds_dword v[0:1], off", "writes LDS"),
        ("gfx1250", "global_store_async_from_lds_b32 v[0:1], v2, off", "reads LDS later"),
        ("gfx1030", "v_movrels_b32 v0, v1", "index"),
        (
            "gfx942",
            "s_load_dwordx2 s[4:5], s[0:1], 0\ns_waitcnt 0\ns_setpc_b64 s[4:5]",
            "unresolved",
        ),
    ],
)
def test_what_a_binary_does_not_show_is_no_silent_pass(target, line, why):
    assert why in messages(f"{line} ; warning not-checked", target, ("not-checked",))[0]
