import pytest

import gfxflow
from gfxflow.checks.occupancy import Demand, occupancy
from gfxflow.isa.tables.loading import load_tables, supported_processors
from gfxflow.machine.operations import Lanes, Space, Unit, operation
from gfxflow.machine.targets import TargetId


@pytest.mark.parametrize(
    ("op", "unit", "space", "direction", "counters", "crosses_lanes"),
    [
        ("s_add_u32", "salu", None, "", "", False),
        ("v_readlane_b32", "valu", None, "", "", True),
        ("v_mfma_f32_16x16x4_f32", "matrix", None, "", "", True),
        ("s_buffer_load_dwordx4", "smem", "scalar", "load", "scalar", False),
        ("global_store_dword", "vmem", "global", "store", "store", False),
        ("flat_atomic_add", "vmem", "flat", "load store", "load lds", False),
        ("scratch_load_dword", "scratch", "scratch", "load", "load", False),
        ("buffer_wbl2", "vmem", "buffer", "", "store", False),
        ("image_sample", "vmem", "image", "load", "sample", False),
        ("ds_read2_b32", "lds", "lds", "load", "lds", False),
        ("ds_add_rtn_u32", "lds", "lds", "load store", "lds", False),
        ("ds_bpermute_b32", "lds", None, "", "lds", True),
        ("ds_read_b64_tr_b16", "lds", "lds", "load", "lds", True),
        ("lds_param_load", "lds", "lds", "load", "export", True),
        ("global_load_async_to_lds_b32", "vmem", "global", "load", "async", False),
        ("tensor_load_to_lds", "vmem", "global", "load", "tensor", False),
    ],
)
def test_facts_of_an_operation(op, unit, space, direction, counters, crosses_lanes):
    assert any(op in load_tables(name).op_names for name in ("gfx950", "gfx1100", "gfx1250"))
    facts = operation(op)
    assert (facts.unit, facts.space, facts.crosses_lanes) == (unit, space, crosses_lanes)
    assert (facts.loads, facts.stores) == ("load" in direction, "store" in direction)
    assert " ".join(facts.counters) == counters


def test_every_access_to_memory_has_a_space_and_a_counter():
    ops = {op for name in supported_processors() for op in load_tables(name).op_names}
    accesses = [op for op in ops if any(f"_{w}" in op for w in ("load_", "store_", "atomic_"))]
    facts = [operation(op) for op in accesses if not op.startswith("s_wait")]
    assert len(facts) > 300
    assert all(isinstance(each.space, Space) and each.counters for each in facts)
    matrices = [operation(op) for op in ops if operation(op).unit is Unit.MATRIX]
    assert {(each.reads_lanes, each.writes_lanes) for each in matrices} == {(Lanes.ANY, Lanes.ANY)}


@pytest.mark.parametrize("name", ["gfx1310", "gfx1259", "gfx13-generic", "unknown-0x70"])
def test_an_unknown_generation_is_not_taken_for_the_last(name):
    assert (TargetId(name).traits, TargetId(name).only_wave_size) == (None, None)
    with pytest.raises(gfxflow.UnsupportedError, match=name):
        load_tables(name)


@pytest.mark.parametrize(
    ("target", "fits", "block"), [("gfx942", 21504, 512), ("gfx950", 53760, 1280)]
)
def test_lds_is_allocated_in_blocks(target, fits, block):
    """Three workgroups of four waves fit a compute unit's LDS, until a byte takes another block."""

    def waves(lds):
        return occupancy(TargetId(target).traits, Demand(16, 8, lds, 64, (256, 256), False))[0]

    assert fits % block == 0
    assert (waves(fits), waves(fits + 1)) == (3, 2)
