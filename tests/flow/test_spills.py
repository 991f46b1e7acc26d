"""Which accesses are of the stack, and which of those and of lanes are spills."""

import pytest

from gfxflow.flow.registers.dataflow import dataflow_graph
from gfxflow.flow.registers.spills import Spill, find_spills
from gfxflow.flow.registers.stack import StackSlot, stack_accesses
from gfxflow.flow.registers.summaries import segments_with_calls
from tests.flow.programs import build, function
from tools.spill_comments import sweep

STORE, RELOAD = Spill(True, False, 4), Spill(False, False, 4)
CROWDED = "\n".join(f"v_add_u32 v{n}, v0, v1" for n in range(2, 64))


def analysed(code, target="gfx942"):
    layout = build(f"function f\n{code}\nret", target)
    f = function(layout, "f")
    segments = segments_with_calls(layout, f)
    accesses = stack_accesses(layout, f, segments)
    return accesses, find_spills(layout, f, segments, accesses)


def spills(code, target="gfx942"):
    return list(analysed(code, target)[1].values())


def test_a_buffer_is_the_stack_only_through_its_resource_or_a_copy():
    code = """
        buffer_store_dword v0, off, s[0:3], s32 offset:4
        buffer_load_ubyte v0, off, s[0:3], 0 offset:9
        buffer_load_dword v0, v1, s[0:3], 0 offen
        buffer_load_dword v0, off, s[4:7], 0
        s_mov_b64 s[4:5], s[0:1]
        s_mov_b64 s[6:7], s[2:3]
        s_load_dwordx4 s[0:3], s[8:9], 0
        buffer_load_dwordx2 v[0:1], off, s[4:7], s32
        buffer_load_dword v0, off, s[0:3], s32
    """
    assert analysed(code, "gfx900")[0] == {
        0: StackSlot(32, 4, 4),
        1: StackSlot(None, 9, 1),
        2: None,
        7: StackSlot(32, 0, 8),
    }


def test_the_save_of_a_callee_saved_register_is_a_spill():
    code = "scratch_store_dword off, v40, s32\nv_mov_b32 v40, 0\nscratch_load_dword v40, off, s32"
    assert spills(code) == [STORE, RELOAD]


@pytest.mark.parametrize(
    ("before", "between", "flags", "expected"),
    [
        (CROWDED, "", "", [STORE, RELOAD]),
        ("", "", "", [None, None]),
        (CROWDED, "", "sc0 sc1", []),
        (CROWDED, "v_add_u32 v3, s32, v3\nscratch_store_dword v3, v4, off", "", [None, None]),
    ],
    ids=["short of registers", "with registers to spare", "volatile", "perhaps in an array"],
)
def test_a_slot_that_is_stored_and_loaded(before, between, flags, expected):
    code = f"""{before}
        scratch_store_dword off, v2, s32 offset:8
        {between}
        scratch_load_dword v2, off, s32 offset:8 {flags}
    """
    assert spills(code) == expected


def test_a_lane_of_a_vgpr_that_is_computed_with_is_no_spill():
    code = "v_writelane_b32 v1, s4, 3\n{}\nv_readlane_b32 s4, v1, 3"
    assert spills(code.format("")) == [Spill(True, True, 4), Spill(False, True, 4)]
    assert spills(code.format("v_add_u32 v1, v1, v2")) == []


def test_a_reload_leads_back_to_the_last_spill_of_its_words():
    code = f"""function f
        {CROWDED}
        s_add_i32 s4, s32, 0x2000
        scratch_store_dwordx2 off, v[2:3], s4
        scratch_store_dword off, v6, s4
        s_add_i32 s5, s32, 0x1ffc
        scratch_load_dwordx2 v[8:9], off, s5 offset:4
        ret
    """
    layout = build(code)
    graph = dataflow_graph(layout, function(layout, "f"))
    texts = dict(graph.nodes(data="text"))
    (reload,) = (node for node, text in texts.items() if text.startswith("scratch_load"))
    edges = graph.pred[reload].items()
    assert {texts[node]: edge["label"] for node, edge in edges if isinstance(node, int)} == {
        "scratch_store_dwordx2 off, v[2:3], s4": "v3",
        "scratch_store_dword off, v6, s4": "v6",
        "s_add_i32 s5, s32, 0x1ffc": "s5",
    }


def test_spills_agree_with_the_comments_of_clang():
    total = sweep(range(3))
    assert total["memory spills", "agreed"]
    assert not [kind for kind, outcome in total if outcome == "wrong"]
