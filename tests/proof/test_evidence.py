import networkx as nx
import pytest

from gfxflow.errors import SelectionError
from gfxflow.proof.explain.constants import known_values
from gfxflow.proof.explain.evidence import explain
from gfxflow.proof.prove import prove
from tests.proof.programs import build

PARKED = """
kernel main
get: s_getpc_b64 s[0:1]
low: s_add_u32 s0, s0, leaf-low
high: s_addc_u32 s1, s1, 0
park: v_writelane_b32 v9, s0, 6
  v_writelane_b32 v9, s1, 7
other: s_mov_b32 s7, 40
  s_cbranch_vccz fetch
{between}
fetch: v_readlane_b32 s20, v9, 6
  v_readlane_b32 s21, v9, 7
call: s_swappc_b64 s[30:31], s[20:21]
sum: s_add_i32 s8, s7, 2
  s_endpgm
function leaf
ret: s_setpc_b64 s[30:31]
"""


def proved(between=""):
    program, labels = build(PARKED.format(between=between))
    return program, prove(program), labels


def test_values_lead_from_the_get_pc_to_the_call():
    program, result, labels = proved()
    graph = explain(program, result, labels["call"]).graph
    path = nx.shortest_path(graph, labels["get"], labels["call"])
    assert [labels[name] for name in ("get", "low", "high", "park")] == path[:4]
    assert labels["fetch"] in path
    assert labels["other"] not in graph
    assert graph.nodes[labels["get"]]["role"] == "source"
    assert graph.nodes[labels["high"]]["values"] == f"{labels['leaf']:#x}"


def test_a_link_comes_from_its_call():
    program, result, labels = proved()
    graph = explain(program, result, labels["ret"]).graph
    assert nx.has_path(graph, labels["call"], labels["ret"])


def test_the_path_from_the_blocker_is_marked():
    program, result, labels = proved("clobber: v_not_b32 v9, v1")
    evidence = explain(program, result, labels["call"])
    blamed = nx.DiGraph(edge[:2] for edge in evidence.graph.edges(data="blamed") if edge[2])
    assert evidence.graph.nodes[labels["clobber"]]["role"] == "blocker"
    assert nx.has_path(blamed, labels["clobber"], labels["call"])
    assert labels["get"] not in blamed
    assert f"v_not_b32_e32 at {labels['clobber']:#x}" in evidence.sentences[1]


def test_an_address_that_is_no_site_gets_the_nearest():
    program, result, labels = proved()
    with pytest.raises(SelectionError, match=f"{labels['call']:#x}"):
        explain(program, result, labels["get"])


def test_known_values_cross_a_call_and_leave_no_trace():
    program, result, labels = proved()
    with result.equations.borrowed() as analysis:
        equations = len(analysis.solver.nodes)
    known = known_values(program, result, program.instructions.address.tolist())
    assert known[labels["sum"], 8] == "42"
    assert known[labels["fetch"], 20] == f"lo({labels['leaf']:#x})"
    assert len(analysis.solver.nodes) == equations
