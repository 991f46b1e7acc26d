import json

import pytest

import gfxflow
from gfxflow.machine.descriptor_fields import fields_of
from gfxflow.machine.traits import Family
from tests.binary import builders as b
from tools import kernel_oracles as oracles

REJECTED = json.loads(oracles.VECTORS.read_text())


@pytest.mark.parametrize("family", Family, ids=lambda family: family.name)
def test_every_bit_is_in_one_field(family):
    bits = [bit for field in fields_of(family) for bit in range(field.low, field.high + 1)]
    assert bits == list(range(512))


@pytest.mark.parametrize("target", oracles.FLIP_TARGETS)
def test_the_flips_that_llvm_rejects_are_named_and_no_others(target):
    rejected = [bit for bit in range(512) if int(REJECTED[target], 16) >> bit & 1]
    expected = sorted([*rejected, *oracles.MISSED_BY_LLVM.get(target, ())])
    assert oracles.named_by_gfxflow(oracles.flipped(target)) == expected


@pytest.mark.parametrize("target", ["gfx700", "gfx802", *oracles.FLIP_TARGETS])
def test_directives_assemble_to_the_same_bytes(target):
    assert oracles.changed_by_round_trip(target, 25) == []


@pytest.mark.parametrize(
    "target", ["gfx803", "gfx908", "gfx90a", "gfx950", "gfx1010", "gfx1100", "gfx1102", "gfx1250"]
)
def test_occupancy_is_clangs(target):
    theirs, ours, _ = zip(*oracles.occupancies(target, 20), strict=True)
    assert ours == theirs
    assert len(set(theirs)) > 2


def test_the_table_and_the_comments():
    obj = gfxflow.assemble(b.kernel_text(vgprs=33) + b.kernel_text("other"), "gfx1100")
    table = obj.descriptors("k").set_index("field")
    row = table.loc["COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT"]
    assert (row.kernel, row.bits, row.value) == ("k", (389, 384), 4)
    assert row.directive == ".amdhsa_next_free_vgpr 40"
    assert "  ; COMPUTE_PGM_RSRC3_IMAGE_OP 0\n" in obj.directives("k")
    assert obj.directives().count(".end_amdhsa_kernel") == 2
    with pytest.raises(gfxflow.SelectionError, match="choose from k; other"):
        obj.descriptors("nothing")
