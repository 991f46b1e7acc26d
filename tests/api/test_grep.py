import json
import re
from functools import cache

import pytest

import gfxflow
from gfxflow.machine.registers import members, register_name
from gfxflow.semantics.footprint import footprint
from tests.programs import HOSTILE_NAMES, hostile_bytes

NESTED = """
.globl main
.type main,@function
main:
.file 1 "a.c"
.loc 1 7
v_mul_f32 v0, v1, v2
outer: v_mul_f32 v3, v1, v2
.loc 1 9
inner: v_mul_f64 v[4:5], v[6:7], v[6:7]
s_cbranch_scc0 inner
s_call_b64 s[30:31], helper
.loc 1 7
s_cbranch_vccz outer
s_swappc_b64 s[30:31], s[8:9]
s_endpgm
.size main, .-main
.p2align 6
.type helper,@function
helper: s_nop 1
s_setpc_b64 s[30:31]
.size helper, .-helper
"""


@cache
def nested():
    obj = gfxflow.assemble(NESTED, "gfx942")
    at = obj.symbols().drop_duplicates("name").set_index("name").address
    return gfxflow.open(obj.data), at


def test_a_row_has_its_function_and_innermost_loop():
    binary, at = nested()
    assert binary.grep("V_MUL_*")[["function", "address", "loop", "depth"]].values.tolist() == [
        ["main", at["main"], None, 0],
        ["main", at["outer"], at["outer"], 1],
        ["main", at["inner"], at["inner"], 2],
    ]
    assert binary.grep("v_mul_f32_e32", in_loop=True).address.tolist() == [at["outer"]]
    assert binary.grep("s_nop").function.tolist() == ["helper"]  # and not the padding before it
    assert list(binary.grep("v_mul").columns) == list(binary.grep("v_mul*").columns)


def test_calls_are_found_by_their_callee():
    binary, _ = nested()
    assert binary.grep(calls="help*").op.tolist() == ["s_call_b64"]
    assert binary.grep(calls="<unknown>").op.tolist() == ["s_swappc_b64"]
    tour = gfxflow.open("sample:tour", "gfx1100")
    assert tour.grep(calls="square").function.tolist() == ["_ZL6lengthff"] * 2
    assert tour.grep(calls="report_fault").callees.tolist() == [("report_fault",)]


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_an_op_is_found_wherever_the_listing_has_it(run, target):
    listing = run("disasm", "sample:tour", "-t", target).out
    lines = re.findall(r"^\t((?:.* :: )?v_\w*mov_b32.*?) *// (\w+):", listing, re.MULTILINE)
    found = json.loads(run("grep", "sample:tour", "-t", target, "--op", "v_*mov_b32", "--json").out)
    assert [(row["text"], row["address"]) for row in found] == [(t, int(a, 16)) for t, a in lines]
    assert any("::" in text for text, _ in lines) == (target == "gfx1100")


def test_the_command_counts_by_function(run, tour):
    command = ["grep", tour.source, "--category", "lds", "--in-loop", "--count", "--json"]
    loops = tour.function("matmul").loops().query("depth == 1")
    assert [row["count"] for row in json.loads(run(*command).out)] == [loops["lds"].sum()]
    status, out, err = run("grep", tour.source, "--op", "mov")
    assert status == 0 and out.startswith("0 instructions") and "'*mov*'" in err
    assert run("grep", tour.source).status == 2
    with pytest.raises(gfxflow.SelectionError, match="choose from salu"):
        gfxflow.open(tour.source).grep(category="alu")


def test_names_stay_text(run, tmp_path):
    (path := tmp_path / "a.co").write_bytes(hostile_bytes())
    for options in ([], ["--wide"], ["--csv"]):
        lines = run("grep", path, "--op", "s_call*", *options).out.splitlines()
        assert len(lines) == len(HOSTILE_NAMES) + 2 - ("--csv" in options)
        assert all(line.isprintable() for line in lines)


def test_an_instruction_has_its_place_target_and_registers():
    binary, at = nested()
    table = binary[0].instructions()
    assert table.function.tolist()[7:9] == ["main", None]
    assert table.block.tolist()[:4] == [at["main"], at["outer"], at["inner"], at["inner"]]
    assert table.target.dropna().tolist() == [at["inner"], at["helper"], at["outer"]]
    assert table.reads[2] == ("exec_lo", "exec_hi", "mode", "v6", "v7")
    assert table.writes[2] == ("v4", "v5")


def test_the_quick_way_to_the_registers_agrees_with_the_model():
    text = "s_set_vgpr_msb 0x41\nv_mov_b32 v0, v1\nv_movrels_b32 v2, v3\nv_writelane_b32 v4, s0, 1"
    for obj in (*gfxflow.open("sample:tour"), gfxflow.assemble(text, "gfx1250")):
        table, layout = obj.instructions(), obj._layout
        for index, setting in enumerate(layout.settings(0, len(table))):
            sides = footprint(layout.code.at(index), setting)[:2]
            expected = [tuple(map(register_name, members(side))) for side in sides]
            assert [table.reads[index], table.writes[index]] == expected
    assert table.writes[1] == ("v256",)


def test_disasm_shows_each_change_of_source_line(run, tmp_path, monkeypatch):
    monkeypatch.setattr("gfxflow.view.listing._CHUNK", 2)
    nested()[0][0].save(path := tmp_path / "a.co")
    found = re.findall(r"^; .*a\.c:(\d+)\n\t(\w+)", run("disasm", path, "-l").out, re.MULTILINE)
    assert found == [("7", "v_mul_f32_e32"), ("9", "v_mul_f64"), ("7", "s_cbranch_vccz")]
    assert "no source lines" in run("disasm", "sample:spilling", "-l").err
