import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from tests.binary import builders as b
from tests.programs import kernel_source, one_kernel


def findings(obj, **options):
    return obj.check(**options)[["code", "severity"]].values.tolist()


def occupancy(obj, **options):
    return obj.kernels(**options)[["occupancy", "occupancy_limit"]].values.tolist()[0]


# 1,024 work-items are 4 waves on each SIMD, which has 512 VGPRs for them.
@pytest.mark.parametrize(
    ("granted", "required", "waves", "expected"),
    [
        (128, (1024, 1, 1), 4, []),
        (136, (16, 16, 4), 0, [["cannot-launch", "error"]]),
        (136, None, 3, [["cannot-launch", "warning"]]),
    ],
)
def test_a_workgroup_must_fit_in_the_vgprs(granted, required, waves, expected):
    obj = one_kernel(granted=granted, max_flat_workgroup_size=1024, reqd_workgroup_size=required)
    assert (findings(obj), occupancy(obj)[0]) == (expected, waves)


def test_the_lds_of_a_launch_counts_in_whole_blocks():
    obj = one_kernel(lds=1024)
    # A third of 64 KiB is 21,845 bytes, and the last whole block of 512 ends at 21,504.
    assert occupancy(obj, lds=21504 - 1024) == [3, "lds"]
    assert occupancy(obj, lds=21505 - 1024) == [2, "lds"]
    assert findings(obj, lds=63 << 10) == []
    assert findings(obj, lds=(63 << 10) + 1) == [["cannot-launch", "error"]]
    assert occupancy(obj, lds=(63 << 10) + 1) == [0, "lds"]
    with pytest.raises(gfxflow.Error, match="whole number of bytes"):
        obj.kernels(lds=-1)


def test_what_a_runtime_does_not_load():
    assert findings(gfxflow.load(b.code_object())) == [["no-metadata", "warning"]]
    unlinked = gfxflow.load(assemble(kernel_source(), link=False))
    assert findings(unlinked) == [["unlinked", "warning"]]


def test_the_grant_is_named_where_it_binds():
    obj = one_kernel(body="v_mov_b32 v80, s9", granted=169, vgpr_count=89)
    columns = ["vgprs", "vgprs_used", "vgprs_granted", "sgprs_used"]
    assert obj.kernels()[columns].values.tolist() == [[89, 81, 176, 10]]
    assert occupancy(obj) == [2, "descriptor"]
    assert occupancy(one_kernel(granted=169)) == [2, "vgprs"]
    assert occupancy(obj, lds=32 << 10) == [2, "lds"]


def test_the_vgprs_used_are_those_that_the_compiler_counted():
    table = gfxflow.open("sample:tour").kernels()
    calls_outside = table.demangled.str.startswith("validate")
    assert table.vgprs_used[calls_outside].isna().all()
    assert table.vgprs_used[~calls_outside].tolist() == table.vgprs[~calls_outside].tolist()


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("gfx1030", "v_movrels_b32 v0, v1"),
        ("gfx942", "s_set_gpr_idx_on s0, gpr_idx(SRC0)\nv_mov_b32 v0, v1\ns_set_gpr_idx_off"),
        ("gfx942", "s_swappc_b64 s[4:5], s[0:1]"),
        ("gfx942", ".long 0xffffffff"),
    ],
)
def test_the_registers_used_are_null_where_the_code_does_not_name_them_all(target, body):
    assert one_kernel(body=body, target=target).kernels().vgprs_used.isna().all()
