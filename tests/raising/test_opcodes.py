"""One instruction computes the same once it is retargeted. `tools.retarget_opcodes` tries all."""

import pytest

from gfxflow.raising.values import integers
from gfxflow.semantics.expressions import Op
from tests.raising.opcodes import WRONG, cases, check

SAMPLES = [
    (
        "gfx942",
        64,
        "gfx1100",
        "s_addc_u32|v_med3_f32|v_mul_hi_i32$|ds_dec_rtn_u32|buffer_load_dwordx2",
    ),
    (
        "gfx1201",
        32,
        "gfx1201",
        "v_ldexp_f64|v_permlanex16_b32|flat_load_i8|v_pk_add_f16|v_cmpx_lt_i16",
    ),
]


@pytest.mark.parametrize(("source", "lanes", "target", "only"), SAMPLES)
def test_a_sample_agrees(source, lanes, target, only):
    verdicts = list(check(source, lanes, [target], cases(source, lanes, 0, only=only)))
    assert len({each.case.opcode for each in verdicts}) >= len(only.split("|"))
    assert not [each for each in verdicts if each.fate != "agree"]


def test_a_wrong_operator_is_caught(monkeypatch):
    monkeypatch.setitem(integers._INTRINSICS, Op.SMIN, "umin")
    (verdict,) = check("gfx942", 64, ["gfx942"], cases("gfx942", 64, 0, only="v_min3_i32"))
    assert verdict.fate == WRONG
    assert " and was " in verdict.remark
