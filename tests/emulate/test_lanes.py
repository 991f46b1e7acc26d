"""Where each lane's value comes from, as the manuals' tables and prose have it."""

import numpy as np
import pytest

import gfxflow

KEPT, ZERO = 999, 0


def called(target, text, lanes=64, **registers):
    code = gfxflow.assemble(f"{text}\ns_setpc_b64 s[30:31]", target).function("snippet")
    return code.call(v0=KEPT, v1=[100 + n for n in range(lanes)], **registers)


def values(source, lanes):
    found = map(source, range(lanes))
    return [KEPT if lane is None else ZERO if lane == "zero" else 100 + lane for lane in found]


def in_row(n, column):
    return n - n % 16 + column if 0 <= column < 16 else None


GFX9 = {
    "quad_perm:[3,0,0,2]": lambda n: n - n % 4 + (3, 0, 0, 2)[n % 4],
    "row_shl:3": lambda n: in_row(n, n % 16 + 3),
    "row_shr:5": lambda n: in_row(n, n % 16 - 5),
    "row_shr:5 bound_ctrl:1": lambda n: n - 5 if n % 16 >= 5 else "zero",
    "row_ror:5": lambda n: in_row(n, (n - 5) % 16),
    "wave_shl:1": lambda n: n + 1 if n < 63 else None,
    "wave_shr:1": lambda n: n - 1 if n else None,
    "wave_rol:1": lambda n: (n + 1) % 64,
    "wave_ror:1": lambda n: (n - 1) % 64,
    "row_mirror": lambda n: in_row(n, 15 - n % 16),
    "row_half_mirror": lambda n: n - n % 8 + 7 - n % 8,
    "row_bcast:15 row_mask:0xa": lambda n: n - n % 16 - 1 if n // 16 % 2 else None,
    "row_bcast:31 row_mask:0xc": lambda n: 31 if n >= 32 else None,
    "row_newbcast:3 bank_mask:0x6": lambda n: in_row(n, 3) if 4 <= n % 16 < 12 else None,
}
GFX11 = {
    "v_mov_b32_dpp v0, v1 row_share:7": lambda n: in_row(n, 7),
    "v_mov_b32_dpp v0, v1 row_xmask:9": lambda n: n ^ 9,
    "v_mov_b32_dpp v0, v1 dpp8:[7,7,0,1,2,3,5,4]": lambda n: (
        n - n % 8 + (7, 7, 0, 1, 2, 3, 5, 4)[n % 8]
    ),
    "ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,4)": lambda n: n ^ 4,
    "ds_swizzle_b32 v0, v1 offset:swizzle(REVERSE,8)": lambda n: n - n % 8 + 7 - n % 8,
    "ds_swizzle_b32 v0, v1 offset:swizzle(BROADCAST,8,3)": lambda n: n - n % 8 + 3,
    "ds_swizzle_b32 v0, v1 offset:swizzle(QUAD_PERM,1,1,3,0)": lambda n: (
        n - n % 4 + (1, 1, 3, 0)[n % 4]
    ),
    "ds_swizzle_b32 v0, v1 offset:swizzle(ROTATE,0,3)": lambda n: (n + 3) % 32,
}
WITH_LANE_0_IDLE = {
    "v_mov_b32_dpp v0, v1 row_share:0": KEPT,
    "v_mov_b32_dpp v0, v1 row_share:0 bound_ctrl:1": ZERO,
    "v_mov_b32_dpp v0, v1 row_share:0 fi:1": 100,
    "v_permlane16_b32 v0, v1, 0, 0": KEPT,
    "v_permlane16_b32 v0, v1, 0, 0 op_sel:[0,1]": ZERO,
    "v_permlane16_b32 v0, v1, 0, 0 op_sel:[1,0]": 100,
    "ds_swizzle_b32 v0, v1 offset:swizzle(BROADCAST,16,0)": ZERO,
}


@pytest.mark.parametrize("control", GFX9)
def test_dpp_on_cdna(control):
    after = called("gfx942", f"v_mov_b32_dpp v0, v1 {control}")
    assert after.v0.tolist() == values(GFX9[control], 64)


@pytest.mark.parametrize("text", GFX11)
def test_shuffles_on_rdna(text):
    assert called("gfx1100", text, 32).v0.tolist() == values(GFX11[text], 32)


@pytest.mark.parametrize("text", WITH_LANE_0_IDLE)
def test_reading_an_idle_lane(text):
    after = called("gfx1100", f"s_bitset0_b32 exec_lo, 0\n{text}", 32)
    assert after.v0[:2].tolist() == [KEPT, WITH_LANE_0_IDLE[text]]


def test_sdwa_picks_and_places_parts_of_floats():
    text = "v_add_f16_sdwa v2, v3, -v3 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE"
    halves = np.array([0.5, 3], np.float16).tobytes()
    after = called("gfx942", f"{text} src0_sel:WORD_1 src1_sel:WORD_0", v2=halves, v3=halves)
    assert after.v2.view(np.float16)[:2].tolist() == [0.5, 2.5]


def test_a_buffer_reads_0_and_drops_writes_past_its_records():
    data = np.arange(1, 65, dtype=np.uint32)
    text = """v_subrev_u32 v1, 100, v1\nv_lshlrev_b32 v1, 2, v1
        buffer_load_dword v0, v1, s[4:7], 0 offen offset:4
        buffer_store_dword v1, v1, s[4:7], 0 offen"""
    after = called("gfx942", text, s4=(data,), s6=40, s7=0x20000)
    assert after.v0.tolist() == [*range(2, 11), *[0] * 55]
    assert data.tolist() == [*range(0, 40, 4), *range(11, 65)]
