"""A load arrives when a wait proves that it has, and no sooner."""

import numpy as np
import pytest

from tests.emulate.launches import kernels

START = "s_load_dwordx2 s[2:3], s[0:1], 0; v_mov_b32 v0, 0; v_mov_b32 v9, 7; {wait};"
GLOBAL = "global_load_dword v1, v0, s[2:3];"
OTHER = "global_load_dword v2, v0, s[2:3];"
STORE = "global_store_dword v0, v9, s[2:3] offset:8;"
LDS = "ds_write_b32 v0, v9; ds_read_b32 v1, v0;"
SCALAR = "s_load_dword s4, s[2:3], 0;"
FLAT = "v_mov_b32 v4, s2; v_mov_b32 v5, s3; flat_load_dword v1, v[4:5];"
COPY = "v_mov_b32 v1, s4"
INTO_LDS = "s_mov_b32 m0, 0; global_load_lds_dword v0, s[2:3];"
HALVES = "global_load_short_d16 v1, v0, s[2:3]; global_load_short_d16_hi v1, v0, s[2:3] offset:2;"

# Each leaves 7 in v1, if it waits for long enough.
ENOUGH = {
    "gfx942": [
        (GLOBAL + "s_waitcnt vmcnt(0)", True),
        (GLOBAL + "s_nop 0", False),
        (GLOBAL + "s_waitcnt lgkmcnt(0)", False),
        (GLOBAL + OTHER + "s_waitcnt vmcnt(1)", True),
        (OTHER + GLOBAL + "s_waitcnt vmcnt(1)", False),
        (GLOBAL + STORE + "s_waitcnt vmcnt(1)", True),
        (GLOBAL + OTHER * 63, True),
        (GLOBAL + OTHER * 62, False),
        (LDS + "ds_read_b32 v2, v0; s_waitcnt lgkmcnt(1)", True),
        (LDS + SCALAR + "s_waitcnt lgkmcnt(1)", False),
        (SCALAR + "s_load_dword s5, s[2:3], 0; s_waitcnt lgkmcnt(1);" + COPY, False),
        (SCALAR + "s_waitcnt lgkmcnt(0);" + COPY, True),
        (FLAT + "s_waitcnt lgkmcnt(0)", False),
        (FLAT + "s_waitcnt vmcnt(0) lgkmcnt(0)", True),
        ("global_load_dword v1, v0, s[2:3] offset:12; v_mov_b32 v1, 7; s_waitcnt vmcnt(0)", False),
        (INTO_LDS + "ds_read_b32 v1, v0; s_waitcnt 0", False),
        (INTO_LDS + "s_waitcnt 0; ds_read_b32 v1, v0; s_waitcnt 0", True),
    ],
    "gfx1030": [
        (GLOBAL + STORE + "s_waitcnt vmcnt(1)", False),
        (GLOBAL + "global_atomic_add v0, v9, s[2:3] offset:8; s_waitcnt vmcnt(1)", False),
        (GLOBAL + "global_atomic_add v2, v0, v9, s[2:3] offset:8 glc; s_waitcnt vmcnt(1)", True),
        (HALVES + "s_waitcnt vmcnt(0)", True),
    ],
    "gfx1201": [
        (GLOBAL + "s_wait_loadcnt 0", True),
        (GLOBAL + "s_wait_storecnt 0; s_wait_dscnt 0; s_wait_kmcnt 0", False),
        (GLOBAL + "global_inv; s_wait_loadcnt 1", True),
        (LDS + "s_wait_loadcnt_dscnt 0x100", True),
        (SCALAR + "s_wait_dscnt 0;" + COPY, False),
        (SCALAR + "s_wait_idle;" + COPY, True),
    ],
}


@pytest.mark.parametrize("target", ENOUGH)
def test_a_missing_wait_changes_the_answer(target):
    start = START.format(wait="s_wait_kmcnt 0" if target == "gfx1201" else "s_waitcnt lgkmcnt(0)")
    end = ";global_store_dword v0, v1, s[2:3] offset:4; s_endpgm"
    bodies = {f"k{n}": start + body + end for n, (body, _) in enumerate(ENOUGH[target])}
    obj = kernels(target, ".amdhsa_group_segment_fixed_size 256", **bodies)
    for name, (body, is_enough) in zip(bodies, ENOUGH[target], strict=True):
        found = {}
        for loads in ("early", "late"):
            data = np.array([7, 0, 0, 0], np.int32)
            obj.function(name).run(1, 1, (data,), loads=loads)
            found[loads] = data[1] == 7
        assert found == {"early": True, "late": is_enough}, body


def test_waves_that_part_keep_their_own_counts():
    """Only the second wave issues a younger load, which makes the wait enough for it."""
    body = "s_load_dwordx2 s[2:3], s[0:1], 0; v_lshlrev_b32 v3, 2, v0; s_waitcnt lgkmcnt(0);"
    body += "global_load_dword v1, v3, s[2:3]; v_cmp_gt_u32 vcc, 64, v0; s_cbranch_vccnz .Lmet;"
    body += "global_load_dword v2, v3, s[2:3]; .Lmet: s_waitcnt vmcnt(1);"
    body += "v_add_u32 v4, 1, v1; global_store_dword v3, v4, s[2:3]; s_endpgm"
    data = np.full(128, 7, np.int32)
    kernels("gfx942", k=body).function("k").run(1, 128, (data,), loads="late")
    assert data.tolist() == [1] * 64 + [8] * 64
