"""Functions, control-flow graphs, call graphs, loops, wave sizes and VGPR banks."""

import random

import networkx as nx
import pytest

from gfxflow.binary.assembler import assemble
from gfxflow.errors import UnsupportedError
from gfxflow.flow.structure.calls import call_graph
from gfxflow.flow.structure.cfg import control_flow_graph
from gfxflow.flow.structure.layout import Layout
from gfxflow.flow.structure.loops import MAX_LOOP_DEPTH, dominator_tree, loops
from gfxflow.flow.structure.mix import instruction_mix
from tests.flow.programs import build, function, labels, lay_out, source

CALLS = """
kernel main
  call helper
back:
  s_cbranch_scc0 done
loop:
  s_add_u32 s0, s0, 1
  s_cbranch_scc1 loop
done:
  s_endpgm
dead:
  v_mov_b32 v0, 1
  s_endpgm
function helper
  s_cbranch_scc0 tail
leave:
  ret
function tail
  v_mov_b32 v0, 2
function last
  ret
"""


def edges(layout, name):
    names = {address: label for label, address in labels(layout).items()}
    graph = control_flow_graph(layout, function(layout, name))

    def label(node):
        return names.get(node) or graph.nodes[node]["label"]

    return {(label(a), label(b), e["kind"], e["back"]) for a, b, e in graph.edges(data=True)}


@pytest.mark.parametrize("target", ["gfx942", "gfx1030", "gfx1250"])
def test_edges_are_typed_and_labels_are_no_functions(target):
    layout = build(CALLS, target)
    assert [(f.name, f.kind, f.stop - f.start) for f in layout.functions] == [
        ("main", "kernel", 10),
        ("helper", "local", 2),
        ("tail", "local", 1),
        ("last", "local", 1),
    ]
    assert edges(layout, "main") == {
        ("main", "helper", "call", False),
        ("main", "back", "fall-through", False),
        ("back", "loop", "fall-through", False),
        ("back", "done", "taken", False),
        ("loop", "loop", "taken", True),
        ("loop", "done", "fall-through", False),
    }
    assert edges(layout, "helper") == {
        ("helper", "tail", "taken", False),
        ("helper", "leave", "fall-through", False),
        ("leave", "return", "return", False),
    }


def test_sites_and_unreachable_blocks_are_marked():
    layout = build(CALLS)
    at = labels(layout)
    main, helper = (control_flow_graph(layout, function(layout, n)) for n in ("main", "helper"))
    assert [node for node, reached in main.nodes(data="reachable") if reached is False] == [
        at["dead"]
    ]
    entry = main.nodes[at["main"]]
    assert (entry["site"], entry["site_kind"], entry["resolved"]) == (at["back"] - 4, "call", True)
    assert helper.edges[at["leave"], "return"]["targets"] == (at["back"],)


def test_a_branch_is_printed_with_a_label_but_not_with_a_function():
    layout = build(CALLS)
    branches = [text for text in layout.texts(0, len(layout.code)) if "cbranch" in text]
    assert branches == ["s_cbranch_scc0 done", "s_cbranch_scc1 loop", "s_cbranch_scc0 1"]


def test_call_graph_has_calls_branches_and_falls():
    layout = build(CALLS)
    assert [
        (a, b, e["kind"], e["indirect"]) for a, b, e in call_graph(layout).edges(data=True)
    ] == [
        ("main", "helper", "call", True),
        ("helper", "tail", "tail", False),
        ("tail", "last", "tail", False),
    ]


def test_without_a_proof_an_indirect_call_is_unknown():
    layout = Layout(build(CALLS).program)
    assert list(call_graph(layout).succ["main"]) == ["<unknown>"]


def test_a_stripped_helper_is_found_as_a_call_target():
    helper = labels(build(CALLS))["helper"]
    layout = build(CALLS, "gfx942", "--strip-all")
    assert [(f.name, f.kind) for f in layout.functions] == [
        ("main", "kernel"),
        (f"sub_{helper:x}", "unnamed"),
    ]


def test_flow_goes_on_past_a_symbols_size():
    layout = build("kernel main\ns_nop 0\n.size main, 4\ns_branch far\ns_endpgm\nfar:\ns_endpgm")
    assert function(layout, "main").size == 4
    assert edges(layout, "main") == {("main", "far", "taken", False)}


def test_a_shared_epilogue_is_in_both_graphs():
    layout = build("exported one\ns_branch shared\nexported two\ns_nop 1\nshared:\nret")
    for name in ("one", "two"):
        assert ("shared", "return", "return", False) in edges(layout, name)


def test_an_object_without_code_has_no_functions():
    layout = lay_out(assemble(".data\n.long 1\n", "gfx942"))
    assert (layout.functions, len(layout.blocks), len(call_graph(layout))) == ((), 0, 0)


def test_nested_loops_and_their_mix():
    layout = build("""
        kernel main
          s_nop 0
        outer:
          global_load_dword v1, v0, s[0:1]
        inner:
          v_add_u32 v1, v1, v1
          ds_write_b32 v0, v1
          s_cbranch_scc0 inner
        latch:
          s_waitcnt 0
          s_cbranch_vccz outer
          s_endpgm
    """)
    at = labels(layout)
    outer, inner = loops(layout, control_flow_graph(layout, layout.functions[0]))
    assert (outer.header, outer.depth, outer.latches) == (at["outer"], 1, (at["latch"],))
    assert (inner.blocks, inner.depth, inner.parent) == ((at["inner"],), 2, at["outer"])
    used = {name: number for name, number in outer.mix.items() if number}
    assert used == {"valu": 1, "vmem": 1, "lds": 1, "branch": 2, "wait": 1}
    assert sum(instruction_mix(layout.code, slice(0, 8)).values()) == 8


def test_loops_nested_past_the_limit_are_refused():
    depth = range(MAX_LOOP_DEPTH + 1)
    heads = [f"l{n}: s_nop 0" for n in depth]
    latches = [f"s_cbranch_scc0 l{n}" for n in reversed(depth)]
    layout = build("\n".join(["kernel main", *heads, *latches, "s_endpgm"]))
    with pytest.raises(UnsupportedError, match="nested more than"):
        loops(layout, control_flow_graph(layout, layout.functions[0]))


def test_dominators_and_loops_equal_their_definitions():
    rng, lines = random.Random(5), []
    for number in range(60):
        lines.append(f"kernel k{number}")
        for block in range(9):
            op = rng.choice(["s_cbranch_scc0"] * 4 + ["s_branch"])
            lines.append(f"b{number}_{block}: {op} b{number}_{rng.randrange(1, 10)}")
        lines.append(f"b{number}_9: s_endpgm")
    layout = build("\n".join(lines))
    kinds = set()
    for each in layout.functions:
        cfg = control_flow_graph(layout, each)
        reached = nx.descendants(cfg, each.address) | {each.address}
        tree = dominator_tree(cfg)
        assert set(tree) == reached
        for block in reached - {each.address}:
            cut_off = reached - nx.descendants(nx.restricted_view(cfg, [block], []), each.address)
            assert nx.descendants(tree, block) == cut_off - {block, each.address}
        forward = nx.DiGraph((a, b) for a, b, back in cfg.edges(reached, data="back") if not back)
        assert nx.is_directed_acyclic_graph(forward)
        found = loops(layout, cfg)
        cyclic = {block for cycle in nx.simple_cycles(cfg.subgraph(reached)) for block in cycle}
        assert {block for loop in found for block in loop.blocks} == cyclic
        for loop in (loop for loop in found if loop.depth == 1):
            dominated = nx.descendants(tree, loop.header) | {loop.header}
            assert loop.reducible == dominated.issuperset(loop.blocks)
            kinds.add(loop.reducible)
    assert kinds == {True, False}


def wave_sizes(layout):
    return {f.name: int(layout.code.wave_size[f.start]) for f in layout.functions}


def test_a_helper_takes_its_callers_wave_size():
    code = """
        kernel narrow
          call only_narrow
          call shared
          s_endpgm
        kernel wide
          call only_wide
          call shared
          s_endpgm
        function only_narrow
          s_branch deeper
        function only_wide
          ret
        function shared
          ret
        function deeper
          ret
        exported uncalled
          ret
    """
    # One run of the assembler has one wave size, so the second descriptor's bit 458 is cleared.
    data = bytearray(assemble(source(code, "gfx1030"), "gfx1030"))
    descriptor = lay_out(bytes(data)).program.image.kernels[1].descriptor.data
    data[data.index(descriptor) + 57] &= ~4
    assert wave_sizes(lay_out(bytes(data))) == {
        "narrow": 32,
        "wide": 64,
        "only_narrow": 32,
        "only_wide": 64,
        "shared": 0,
        "deeper": 32,
        "uncalled": 0,
    }


def test_an_exported_function_does_not_take_the_size_of_kernels_that_never_call_it():
    layout = build(
        "kernel main\ncall used\ns_endpgm\nexported used\nret\nexported other\nret", "gfx1100"
    )
    assert wave_sizes(layout) == {"main": 32, "used": 32, "other": 0}


def test_vgpr_banks_follow_the_control_flow():
    layout = build(
        """
        kernel main
          s_set_vgpr_msb 0x41
          s_branch far
        skipped:
          s_set_vgpr_msb 0
          s_endpgm
        far:
          s_cbranch_scc0 join
          s_set_vgpr_msb 0x42
        join:
          s_set_vgpr_msb 0x80
          call helper
        after_call:
          s_setreg_imm32_b32 hwreg(HW_REG_MODE, 25, 1), 1
        other_field:
          s_setreg_imm32_b32 hwreg(HW_REG_MODE, 12, 8), 1
        bank_field:
          s_endpgm
        function helper
          s_set_vgpr_msb 3
          ret
        """,
        "gfx1250",
    )
    at, modes = labels(layout), layout.modes
    found = {
        name: (modes.value[index], modes.unknown[index])
        for name in ("far", "skipped", "join", "helper", "after_call", "other_field", "bank_field")
        for index in [layout.code.index_of(at[name])]
    }
    assert found == {
        "far": (0x41, 0),
        "skipped": (0, 0),
        "join": (0x40, 3),
        "helper": (0x80, 0),
        "after_call": (3, 0),
        "other_field": (0, 0),  # any write of MODE takes the banks from its source
        "bank_field": (0, 0x40),
    }
