"""Bad edits, and patchers that are broken on purpose."""

import pytest

import gfxflow
from gfxflow.binary.assembler import assemble
from gfxflow.binary.elf.growing import GrowingElf
from gfxflow.isa.emitting.words import Emitter
from gfxflow.patch.bodies import building, filling
from gfxflow.patch.registers.scratch import Allocator
from gfxflow.patch.verification import Patched
from tests.patch import loader, random_edits
from tests.patch.programs import edited, function, kernel, label, results
from tests.patch.test_edits import BANKED, LOADING, LOOP
from tests.programs import few


def refused(obj, site="site", **texts):
    data = obj.data
    with pytest.raises(gfxflow.PatchError) as refusal:
        edited(obj, None, site, **texts)
    assert obj.data == data and str(refusal.value).startswith(f"{obj.source}: at 0x")
    return refusal.value.reason, str(refusal.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s_nop 0\nv_bogus v1", "line 2: invalid instruction"),
        ("s_nop 0\n\ns_mov_b32 s0, sx", "line 3: sx is no register"),
        ("v_mov_b32 {dest}, 0", "line 1: {dest} is no scratch register"),
        ("s_branch 100", "leads to no label"),
        ("s_branch elsewhere", "elsewhere"),
        ('.incbin "/etc/passwd"', ".incbin is a directive"),
        (".rept 9000\ns_nop 0\n.endr", "over 32,768 bytes"),
        (".rept 2\ns_nop 0", "endr"),
        ("s_mov_b32 s[0+0], 1", "with no sums"),
        (".long 0xffffffff", "is no instruction"),
        ("s_setpc_b64 s[2:3]", "only the replacement of a branch"),
        ("s_set_gpr_idx_on s4, gpr_idx(DST)", "how VGPRs are numbered"),
        ("s_mov_b32 {s0}, 0\ns_movrels_b32 s9, s0", "could reach its scratch"),
        ("v_mvo_b32 v0, 0", "did you mean: v_mov_b32"),
        (" " * 70_000, "over 65,536 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_text(text, cause):
    reason, message = refused(obj := kernel(LOOP), before=text)
    assert reason == "bad-text" and cause in message and f"{label(obj):#x} in k" in message


def test_overlapping_edits():
    obj = kernel(LOOP)
    edit = obj.edit().replace(label(obj), "s_nop 0").replace(hex(label(obj)), "")
    with pytest.raises(gfxflow.PatchError, match="edits overlap"):
        edit.apply()


def test_bad_addresses_and_routes():
    obj = kernel(LOOP)
    with pytest.raises(gfxflow.PatchError, match="no instruction starts at"):
        obj.edit().before(label(obj) + 2, "s_nop 0")
    with pytest.raises(gfxflow.SelectionError, match="choose from near, far and island"):
        obj.edit().apply("in-place")
    assert obj.edit().apply() is obj and obj.patches.empty


def test_sites_that_cannot_be_patched():
    assert refused(function("site: s_endpgm"), after="s_nop 0")[0] == "bad-site"
    gws = kernel(
        "s_mov_b32 m0, 0\ns_nop 0\nds_gws_barrier v0 gds\nsite: s_waitcnt 0\nv_mov_b32 v1, 0"
    )
    assert "its wait must follow it at once" in refused(gws, before="s_nop 0")[1]
    text = "s_or_saveexec_b64 {pair0}, -1\nv_mov_b32 {v0}, 0"
    reason, message = refused(function("site: s_nop 0"), before=text)
    assert reason == "no-register" and "an outside caller's" in message


def test_objects_that_cannot_be_patched():
    reason, message = refused(function("site: s_nop 0\ns_swappc_b64 s[4:5], s[8:9]"), before="")
    assert reason == "unresolved" and "s_swappc_b64" in message
    unlinked = gfxflow.load(assemble("s_nop 0\ns_endpgm", "gfx942", link=False))
    with pytest.raises(gfxflow.PatchError, match="not linked"):
        unlinked.edit().before(0, "s_nop 0").apply()


@pytest.mark.parametrize(
    ("body", "texts", "cause"),
    [
        ("ds_read_b32 v1, v2\nsite: s_waitcnt lgkmcnt(0)", {"replace": ""}, "missing-wait"),
        ("site: v_mov_b32 v1, 0", {"after": "v_add_u32 v1, v1, {v0}"}, "unset-register"),
        (
            "site: v_mov_b32 v1, 0",
            {"after": "ds_read_b32 {v0}, v2\nv_mov_b32 v1, {v0}"},
            "missing-wait",
        ),
    ],
)
def test_a_new_error(body, texts, cause):
    reason, message = refused(kernel(body), **texts)
    assert reason == "failed-check" and cause in message


def test_an_error_that_was_there_before_is_no_refusal():
    obj = kernel("ds_read_b32 v3, v2\nsite: v_mov_b32 v1, v3")
    assert "missing-wait" in set(edited(obj, after="s_nop 0").check(code=True).code)


def test_a_weaker_proof():
    reason, message = refused(function("site: s_nop 0"), before="s_mov_b32 s30, s4")
    assert reason == "failed-check" and "its proof would be unresolved" in message


def test_a_moved_call_whose_callee_returns_past_it():
    callee = "skip: s_add_u32 s4, s4, 4\ns_addc_u32 s5, s5, 0\ns_setpc_b64 s[4:5]"
    obj = kernel("v_mov_b32 v1, 1\nsite: s_call_b64 s[4:5], skip\nv_mov_b32 v1, 2", more=callee)
    assert results(edited(obj, before="s_nop 0")) == results(obj) == [1] * 32
    assert "uses the return address as data" in refused(obj, after="s_nop 0")[1]


@pytest.mark.parametrize(
    "enabling",
    [
        "s_or_saveexec_b64 s[4:5], -1\ns_cbranch_scc0 site\ns_nop 0",
        "s_mov_b64 s[6:7], -1\ns_mov_b64 s[4:5], exec\ns_mov_b64 exec, s[6:7]",
        "s_mov_b64 s[4:5], exec\ns_or_b64 exec, exec, s[8:9]",
    ],
)
def test_an_outside_callers_idle_lanes_are_no_scratch(enabling):
    obj = function(f"{enabling}\nsite: s_mov_b64 exec, s[4:5]\nlater: s_nop 0")
    assert refused(obj, before="v_mov_b32 {v0}, 0")[0] == "no-register"
    assert edited(obj, None, "later", before="v_mov_b32 {v0}, 0").patches.registers[0] == ("v32",)


def test_broken_a_wait_that_is_weakened_as_comgr_did(monkeypatch):
    obj = kernel(LOADING.replace("s_waitcnt lgkmcnt(1)", "wait: s_waitcnt lgkmcnt(1)"))
    assert "missing-wait" in refused(obj, "wait", replace="s_waitcnt lgkmcnt(2)")[1]
    monkeypatch.setattr(building, "left_behind", lambda *_: set())
    assert "missing-wait" in refused(obj, replace="")[1]
    monkeypatch.setattr(Patched, "new_mistakes", lambda *_: [])
    assert results(edited(obj, replace="")) != results(obj)


def test_broken_a_section_that_moves(monkeypatch, tour):
    finish = GrowingElf.finish

    def moving(file):
        file.sections[[s.name for s in tour._image.elf.sections].index(".dynamic")].sh_addr -= 8
        return finish(file)

    monkeypatch.setattr(GrowingElf, "finish", moving)
    with pytest.raises(gfxflow.PatchError, match=r"section \.dynamic has moved"):
        tour.patch("split-ds-pairs")
    monkeypatch.setattr(Patched, "_check_file", lambda *_: None)
    monkeypatch.setattr(Patched, "_check_proof", lambda *_: None)
    with pytest.raises(loader.LoadError):
        loader.same_places(tour.data, tour.patch("split-ds-pairs").data)


def test_broken_a_wrong_bank(monkeypatch):
    obj, text = kernel(BANKED, "gfx1250", vgprs=272), "v_mov_b32 {v0}, 7"
    assert results(edited(obj, before=text)) == results(obj)
    monkeypatch.setattr(Emitter, "set_banks", lambda self, new, old: self.nop)
    monkeypatch.setattr(Allocator, "choose", lambda *_: 257)  # v1 is free, and v257 is not
    assert results(edited(obj, before=text)) != results(obj)


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (Allocator, "busy", lambda *_: 0),
        (filling, "keeping", lambda *_: ("", "")),
    ],
    ids=["a live scratch register", "a lost SCC"],
)
@pytest.mark.sweep
def test_broken_patchers_fail_the_random_programs(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    monkeypatch.setattr("gfxflow.patch.registers.scratch.Supply.choose", _lowest)
    monkeypatch.setattr(random_edits, "ROUTES", ["near"])
    assert random_edits.check([1], edits=120)[1]


def _lowest(supply, free, width):
    from gfxflow.patch.texts.drafts import lowest_free

    return lowest_free(free & supply.possible, width)


@pytest.mark.parametrize("seed", few([0, 1, 2, 3, 4, 14], 2))
def test_random_edits_change_no_answer(seed):
    tally, faults = random_edits.check([seed], edits=15)
    assert not faults and tally["patched objects run"] >= 3
