"""Live registers, waits, spills and divergent branches, wherever they are shown."""

import json
import pickle

import pytest

import gfxflow
from gfxflow.view.annotations import CostMark
from gfxflow.view.margins import MOST_TRACKS
from gfxflow.view.pressure_plot import _near_steps
from tests.programs import address_of, svg_texts


@pytest.fixture(scope="module")
def matmul():
    return gfxflow.load("sample:spilling").function("matmul")


def assembled(*lines):
    return gfxflow.assemble("\n".join([*lines, "s_endpgm"]), "gfx942")


def only_function(obj):
    return obj.function(int(obj.functions().address[0]))


def loop(*body):
    return assembled("top:", *body, "s_cmp_eq_u32 s0, s1", "s_cbranch_scc1 top")


def test_annotations_agree_with_the_tables(matmul):
    found = matmul.cfg()._annotations.by_address
    pressure, memory = matmul.pressure(), matmul.memory()
    live = dict(zip(pressure.address, pressure.vgprs + pressure.agprs, strict=True))
    assert {at: each.live for at, each in found.items()} == live
    spills = memory[memory.spill.fillna(False)]
    for access, mark in (("store", CostMark.SPILL), ("load", CostMark.RELOAD)):
        marked = [at for at, each in found.items() if each.mark is mark]
        assert marked == list(spills[spills.access == access].address) != []
    for wait in matmul.waits().itertuples():
        assert set(wait.waits_for or ()) <= dict(found[wait.address].awaited).keys()


@pytest.mark.parametrize("chunk", [7, 1 << 14])
def test_the_listing_only_gains_a_column_and_comments(run, monkeypatch, chunk):
    monkeypatch.setattr("gfxflow.view.listing._CHUNK", chunk)
    arguments = "disasm", "sample:tour", "-t", "gfx942"
    plain, annotated = (run(*arguments, *flag)[1].splitlines() for flag in ([], ["--annotate"]))
    assert annotated.pop(2).startswith("; The first column")
    for before, after in zip(plain, annotated, strict=True):
        assert after.lstrip(" 0123456789").startswith(before.lstrip(" 0123456789"))
    text = "\n".join(annotated)
    assert "; waits for 0x2900 (distance 1)" in text
    assert "; divergent branch" in text
    assert "    1\ts_load_dwordx2 s[8:9], s[0:1], 0x18" in text
    assert run(*arguments, "--annotate", "--json")[0] == 2


def test_the_legend_has_only_what_occurs(tour, matmul):
    spilling, saxpy = (set(svg_texts(f.cfg().draw().svg)) for f in (matmul, tour.function("saxpy")))
    assert {"spill", "reload", "live vector registers", "from a wait to its loads"} <= spilling
    assert "divergent branch" in saxpy
    assert not {"spill", "reload"} & saxpy


def test_a_wait_without_room_for_an_arrow_names_its_load():
    size = MOST_TRACKS + 1
    loads = [f"global_load_dword v{2 + n}, v[0:1], off" for n in range(size)]
    waits = [f"s_waitcnt vmcnt({n})" for n in reversed(range(size))]
    (box,) = only_function(assembled(*loads, *waits)).cfg()._scene(False).boxes
    assert [(tie.tail, tie.heads) for tie in box.ties] == [
        (size + n, (n,)) for n in range(size - 1)
    ]
    assert box.rows[2 * size - 1].note == f"← {box.rows[size - 1].address:x}"


def test_nothing_is_worked_out_until_it_is_drawn():
    obj = gfxflow.load("sample:spilling")
    graph = obj.function("matmul").cfg()
    parts = graph.loop(), graph.copy(), graph.subgraph(graph).copy(), graph.around(min(graph))
    obj.function("matmul").pressure()
    assert obj._last_cost is None
    assert all(part._annotations is graph._annotations for part in parts)
    assert graph._annotations.by_address
    assert b"CodeObject" not in pickle.dumps(graph)


def test_a_long_function_says_what_is_left_out(matmul, monkeypatch):
    monkeypatch.setattr("gfxflow.api.annotations.MOST_ANNOTATED", 100)
    monkeypatch.setattr("gfxflow.api.pressure.MOST_MARKED", 100)
    scene = matmul.cfg()._scene(False)
    assert not scene.symbols
    assert "left out past 100 instructions" in scene.notes[-1]
    assert "too long to mark loops and spills" in svg_texts(matmul.pressure().draw().svg)


def test_folds_count_the_spills_that_they_hide(matmul, monkeypatch):
    monkeypatch.setattr("gfxflow.view.cfg.MOST_BLOCKS", 2)
    monkeypatch.setattr("gfxflow.view.cfg.OVERVIEW_BOXES", 4)
    graph = matmul.cfg()
    rows = [row for box in graph._scene(False).boxes for row in box.rows]
    hidden = sum(int(word[1:]) for row in rows for word in row.note.split() if word[0] == "▼")
    shown = sum(row.symbol == CostMark.SPILL.value for row in rows)
    assert hidden
    assert hidden + shown == sum(
        a.mark is CostMark.SPILL for a in graph._annotations.by_address.values()
    )


def test_the_explorer_is_told_of_waits_and_marks(tour):
    saxpy = tour.function("saxpy")
    facts = json.loads(json.dumps(saxpy.explore()._facts))
    sent = {address: rest for address, *rest in facts["annotations"]}
    assert sent[address_of(saxpy, "s_waitcnt")][2] == [[saxpy.address, 1]]
    assert sent[address_of(saxpy, "s_cbranch_execz")][1] == ["◆", "divergent branch", "purple"]


def test_the_pressure_plot_has_loops_spills_and_steps(matmul):
    texts = svg_texts(matmul.pressure().draw().svg)
    assert "in a loop" in texts
    assert any(text.endswith(" spills") for text in texts)
    assert pickle.loads(pickle.dumps(matmul.pressure())).draw().svg
    steps = {8: 64, 7: 72, 6: 80, 5: 96, 4: 128, 3: 168, 2: 256, 1: 512}
    assert _near_steps(steps, 130, 130) == {3: 168, 4: 128, 5: 96}
    assert _near_steps(steps, 6, 9) == {}


def test_a_diff_says_what_changed_in_the_hottest_loop():
    add, read = "v_add_f32 v0, v0, v1", "ds_read_b64 v[2:3], v4"

    def said(before, after):
        diff = gfxflow.diff(before, after)
        one = diff.function(diff.functions.name[0])
        assert ("Hottest loop" in str(one)) == ("Hottest loop" in one._repr_html_())
        return "".join(line for line in str(one).splitlines() if "Hottest loop" in line)

    changed = said(loop(add), loop(add, read))
    assert "instructions 3 → 4" in changed
    assert "LDS bytes 0 → 8" in changed
    assert "spills" not in changed
    assert "only before, with instructions 3" in said(loop(add), assembled("top:", add))
    assert not said(loop(add), loop("v_add_f32 v0, v0, v2"))
    assert not said(assembled(add), assembled(add, add))
