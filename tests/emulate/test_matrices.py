"""Compiled matrix products against NumPy, with the layouts of AMD's manuals written out in C."""

import ml_dtypes
import numpy as np
import pytest

from tests.emulate.compiling import code_object

SOURCE = """
typedef {factor} Factor __attribute__((ext_vector_type({items})));
typedef {result} Result __attribute__((ext_vector_type({size} * {size} / {lanes})));
typedef {passed} Passed __attribute__((ext_vector_type(sizeof(Factor) / sizeof({passed}))));
#define PASS(x) ((union {{ Factor given; Passed vector; {passed} one; }}){{x}}).{form}

__attribute__((amdgpu_kernel, visibility("protected")))
void product({factor} *a, {factor} *b, {result} *d) {{
    int lane = __builtin_amdgcn_workitem_id_x(), line = lane % {size}, group = lane / {size};
    Factor x, y;
    Result c;
    for (int n = 0; n < {items}; n++) {{
        int k = ({items} * group + n) % {depth};
        x[n] = a[line * {depth} + k], y[n] = b[k * {size} + line];
    }}
    for (int n = 0; n < {size} * {size} / {lanes}; n++) c[n] = d[({row}) * {size} + line];
    c = __builtin_amdgcn_{builtin}({arguments});
    for (int n = 0; n < {size} * {size} / {lanes}; n++) d[({row}) * {size} + line] = c[n];
}}
"""
TYPES = {
    "f16": ("_Float16", np.float16),
    "bf16": ("short", ml_dtypes.bfloat16),
    "f32": ("float", np.float32),
    "f64": ("double", np.float64),
    "i8": ("signed char", np.int8),
    "i32": ("int", np.int32),
    "fnuz": ("char", ml_dtypes.float8_e4m3fnuz),
    "fp8": ("char", ml_dtypes.float8_e4m3fn),
}
ROWS = {
    "fours": "4 * group + n",
    "wide": "n % 4 + 4 * group + n / 4 * 8",
    "by-2": "2 * n + group",
    "by-4": "4 * n + group",
    "eights": "8 * group + n",
    "halves": "group % 2 * 8 + group / 2 * 4 + n",
}
ARGUMENTS = {
    "mfma": "X, Y, c, 0, 0, 0",
    "wmma": "X, Y, c",
    "signed": "1, X, 1, Y, c, 0",
    "gfx1250": "0, X, 0, Y, 0, c, 0, 0",
}
# Target, lanes, builtin, size, depth, the types of factor, result and argument, arguments, rows.
CASES = """
gfx908  64 mfma_f32_16x16x16f16                16 16 f16  f32 _Float16 mfma    fours
gfx90a  64 mfma_f32_32x32x8f16                 32  8 f16  f32 _Float16 mfma    wide
gfx90a  64 mfma_f32_16x16x16bf16_1k            16 16 bf16 f32 short    mfma    fours
gfx90a  64 mfma_f64_16x16x4f64                 16  4 f64  f64 double   mfma    by-4
gfx942  64 mfma_f32_32x32x2f32                 32  2 f32  f32 float    mfma    wide
gfx942  64 mfma_i32_16x16x32_i8                16 32 i8   i32 long     mfma    fours
gfx942  64 mfma_f32_32x32x16_fp8_fp8           32 16 fnuz f32 long     mfma    wide
gfx950  64 mfma_f32_16x16x32_fp8_fp8           16 32 fp8  f32 long     mfma    fours
gfx950  64 mfma_f32_32x32x16_f16               32 16 f16  f32 _Float16 mfma    wide
gfx1100 32 wmma_f32_16x16x16_f16_w32           16 16 f16  f32 _Float16 wmma    by-2
gfx1100 64 wmma_f32_16x16x16_bf16_w64          16 16 bf16 f32 short    wmma    by-4
gfx1100 32 wmma_i32_16x16x16_iu8_w32           16 16 i8   i32 int      signed  by-2
gfx1201 32 wmma_f16_16x16x16_f16_w32_gfx12     16 16 f16  f16 _Float16 wmma    eights
gfx1201 32 wmma_f32_16x16x16_fp8_fp8_w32_gfx12 16 16 fp8  f32 int      wmma    eights
gfx1201 64 wmma_f32_16x16x16_f16_w64_gfx12     16 16 f16  f32 _Float16 wmma    halves
gfx1250 32 wmma_f32_16x16x32_f16               16 32 f16  f32 _Float16 gfx1250 eights
"""


@pytest.mark.parametrize("case", [" ".join(row.split()) for row in CASES.strip().splitlines()])
def test_a_product(case):
    target, lanes, builtin, size, depth, *names, passed, arguments, row = case.split()
    lanes, size, depth = map(int, (lanes, size, depth))
    arguments, row = ARGUMENTS[arguments], ROWS[row]
    (factor, narrow), (result, wide) = map(TYPES.get, names)
    items = depth if target == "gfx1100" else size * depth // lanes
    form = "one" if items == 1 or passed == "long" else "vector"
    arguments = arguments.replace("X", "PASS(x)").replace("Y", "PASS(y)")
    obj = code_object(SOURCE.format(**locals()), target, lanes, ["-O2"])
    rng = np.random.default_rng(0)
    a, b, d = (rng.integers(-8, 8, shape) for shape in ((size, depth), (depth, size), (size, size)))
    found = d.astype(wide)
    obj.function("product").run(1, lanes, (a.astype(narrow), b.astype(narrow), found))
    assert np.array_equal(found, a @ b + d)
