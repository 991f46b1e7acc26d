"""Flow and proof agree with each other, and with clang, on what a call preserves."""

import re
import subprocess

import networkx as nx
import pytest

import gfxflow
from gfxflow.binary.assembler import TRIPLE, zig
from gfxflow.machine.abi import calling_convention
from gfxflow.machine.register_names import parse_registers
from gfxflow.machine.traits import PROCESSORS
from tests.proof.programs import source_of

TARGETS = ("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1201")
SGPRS = [f"s{n}" for n in (0, 3, 4, 29, 33, 39, 40, 47, 48, 55, 56, 64, 72, 87, 88, 96)]
VGPRS = [f"v{n}" for n in (0, 31, 39, 40, 47, 48, 56, 240, 255)]
AGPRS = ["a0", "a31", "a32", "a40", "a255"]


def registers_of(target):
    return SGPRS + VGPRS + AGPRS * PROCESSORS[target].traits.agprs


def across_a_call(register, name):
    """A kernel that keeps a constant in a register while outside code runs, then jumps by it."""
    keep, fetch = {
        "s": ("s_mov_b32 {}, 0", "s_mov_b32 s20, {}"),
        "v": ("v_mov_b32 {}, 0", "v_readfirstlane_b32 s20, {}"),
        "a": (
            "v_accvgpr_write_b32 {}, 0",
            "v_accvgpr_read_b32 v1, {}\nv_readfirstlane_b32 s20, v1",
        ),
    }[register[0]]
    return f"""
        kernel {name}
        address s[10:11], outside
        {name}_set: {keep.format(register)}
        s_swappc_b64 s[30:31], s[10:11]
        {name}_get: {fetch.format(register)}
        s_mov_b32 s21, 0x100
        {name}_jump: s_setpc_b64 s[20:21]
    """


@pytest.mark.parametrize("target", TARGETS)
def test_flow_and_proof_agree_on_what_a_call_preserves(target):
    registers = registers_of(target)
    code = "".join(across_a_call(register, f"k_{register}") for register in registers)
    obj = gfxflow.assemble(source_of(code, target), target)
    at = obj.symbols().set_index("name").address
    verdicts = obj.proof().sites.set_index("address").verdict
    by_proof = {r for r in registers if verdicts[at[f"k_{r}_jump"]] != "unresolved"}
    by_flow = set()
    for register in registers:
        graph = obj.function(f"k_{register}").dataflow()
        if set(nx.DiGraph(graph).pred[at[f"k_{register}_get"]]) == {at[f"k_{register}_set"]}:
            by_flow.add(register)
    assert by_flow == by_proof
    assert ("a40" in by_proof) == (target in ("gfx90a", "gfx942"))
    assert {"s33", "v40"} <= by_proof and not {"s0", "s4", "v39"} & by_proof


@pytest.mark.parametrize("target", TARGETS)
def test_clang_saves_the_registers_that_are_preserved(target):
    """A function that clobbers a register mentions it only to save it."""
    registers = [name for name in registers_of(target) if name not in ("s0", "s3", "s33")]
    text = "".join(f'void f_{r}(void) {{ __asm volatile("" ::: "{r}"); }}\n' for r in registers)
    command = [zig(), "clang", "-target", TRIPLE, f"-mcpu={target}", "-nogpulib", "-O1", "-S"]
    listing = subprocess.check_output([*command, "-xc", "-", "-o", "-"], input=text, text=True)
    bodies = dict(re.findall(r"(?ms)^f_(\w+):.*?$(.*?)s_setpc", listing))
    saved = {register for register in registers if re.search(rf"\b{register}\b", bodies[register])}
    clobbered = calling_convention(PROCESSORS[target].traits).clobbered
    assert saved == {r for r in registers if not clobbered >> parse_registers(r)[0] & 1}
