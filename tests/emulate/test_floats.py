"""What the pseudocode cannot witness: whole divisions, and the descriptor's modes."""

import random

import numpy as np
import pytest

import gfxflow
from tests.emulate.compiling import code_object
from tests.emulate.launches import kernels
from tests.emulate.random_c.values import Type, number

DIVISION = """
#define DIVIDE(type) __attribute__((amdgpu_kernel, visibility("protected"))) \\
    void divide_##type(type *a, const type *b) { \\
        int n = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x(); \\
        a[n] /= b[n]; }
DIVIDE(_Float16) DIVIDE(float) DIVIDE(double)
"""


@pytest.mark.parametrize("target", ["gfx900", "gfx1201"])
def test_division_is_exact_at_every_exponent(target):
    obj, rng = code_object(DIVISION, target, 64, ["-O2"]), random.Random(0)
    for name, bits in ("_Float16", 16), ("float", 32), ("double", 64):
        type = Type("f", bits)
        edges = np.array([[number(rng, type) for _ in range(4096)] for _ in range(2)])
        any_bits = np.frombuffer(rng.randbytes(4096 * bits), type.dtype).reshape(2, -1)
        a, b = np.hstack([edges, any_bits])
        with np.errstate(all="ignore"):
            wanted = a / b
        obj.function(f"divide_{name}").run(len(a) // 64, 64, (a, b))
        is_number = ~np.isnan(wanted)
        assert np.isnan(a[~is_number]).all()
        assert a[is_number].tobytes() == wanted[is_number].tobytes()


@pytest.mark.parametrize(
    ("setting", "a", "b", "wanted"),
    [
        ("denorm_mode_32 3", 0x00000001, 0x00000002, 0x00000003),
        ("denorm_mode_32 0", 0x00000001, 0x00000002, 0x00000000),
        ("round_mode_32 0", 0x3F800000, 0x30000000, 0x3F800000),
        ("round_mode_32 1", 0x3F800000, 0x30000000, 0x3F800001),
        ("round_mode_32 2", 0xBF800000, 0xB0000000, 0xBF800001),
        ("round_mode_32 3", 0x3F800000, 0xB0000000, 0x3F7FFFFF),
    ],
)
def test_the_descriptor_sets_the_mode(setting, a, b, wanted):
    body = f"""s_load_dwordx2 s[2:3], s[0:1], 0; v_mov_b32 v1, {a}; v_add_f32 v1, {b}, v1
        s_waitcnt lgkmcnt(0); global_store_dword v0, v1, s[2:3]; s_endpgm"""
    found = np.zeros(1, np.uint32)
    kernels("gfx900", f".amdhsa_float_{setting}", k=body).function("k").run(1, 1, (found,))
    assert found[0] == wanted


def test_the_bits_of_two_over_pi():
    """The sum of the first two segments is 2 / pi to twice a double's precision."""
    text = "v_trig_preop_f64 v[2:3], v[0:1], 0\nv_trig_preop_f64 v[4:5], v[0:1], 1"
    code = gfxflow.assemble(f"{text}\ns_setpc_b64 s[30:31]", "gfx900").function("snippet")
    after = code.call(v0=np.float64(10))
    high, low = (after[pair].view(np.float64)[0] for pair in ("v[2:3]", "v[4:5]"))
    # 2 / pi is 0x0.A2F9836E4E441529FC2757D1F534DDC0...
    assert int(high * 2**106) + int(low * 2**106) == 0xA2F9836E4E441529FC2757D1F534DDC0 >> 22
